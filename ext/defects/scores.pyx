"""From a window's statistics to its features, z-scores and distances. NumPy would take forty calls for each window."""

from libc.math cimport INFINITY, isnan, log, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

# Added before logarithms are taken, to keep flat cloth finite. The first two are 0.2% and 0.05% of the brightness.
cpdef enum Floor:
    PEAK = 32
    MEAN = 8
    DIFFERENCE = 64

cpdef enum Signature:  # where each of its parts starts
    ACROSS = 0
    DOWN = 12
    COLOUR = 24
    TEXTURE = 26  # the diagonal differences, then the spreads of the finest maps
    LENGTH = 47

cdef enum:
    SHIFTS = 12  # across, down and diagonally
    FINE_MAPS = 9
    PARTS = 4
    TOP_MAPS = 3  # a defect shows in several maps, and noise usually in one

# Set by trial, as are the floors and TOP_MAPS.
cdef double TEXTURE_WEIGHT = 0.5  # in the signature, against 1 for the differences across and down
cdef int[PARTS + 1] PART_STARTS = [<int>ACROSS, <int>DOWN, <int>COLOUR, <int>TEXTURE, <int>LENGTH]


cdef void centred_logs(const int32_t* values, const Py_ssize_t* places, double weight, double* out) noexcept nogil:
    cdef double total = 0
    cdef int i
    for i in range(SHIFTS):
        out[i] = log(values[places[i]] + <double>DIFFERENCE)
        total += out[i]
    for i in range(SHIFTS):
        out[i] = (out[i] - total / SHIFTS) * weight


cdef void check_indices(const Py_ssize_t[::1] indices, Py_ssize_t count, Py_ssize_t stop) except *:
    cdef Py_ssize_t i
    for i in range(count):
        if indices.shape[0] != count or not 0 <= indices[i] < stop:
            raise ValueError("the indices are out of range")


def describe(
    const int64_t[:, ::1] statistics,
    const int32_t[:, ::1] differences,
    const Py_ssize_t[::1] shifts,
    const Py_ssize_t[::1] fine_maps,
    double[:, ::1] logs,
    double[::1] signature,
):
    """Fills the logarithms of the statistics, and the signature but for its colour.

    `shifts` are flat indices in `differences`: across, down and diagonal. If None, those parts are left as they are.
    """
    cdef Py_ssize_t i, k, maps = statistics.shape[0]
    if statistics.shape[1] != 4 or logs.shape[0] != maps or logs.shape[1] != 4 or signature.shape[0] != LENGTH:
        raise ValueError("the statistics and the features do not match")
    check_indices(fine_maps, FINE_MAPS, maps)
    for i in range(maps):
        for k in range(4):
            logs[i, k] = log(statistics[i, k] + <double>(PEAK if k < 2 else MEAN))
    for i in range(FINE_MAPS):
        signature[LENGTH - FINE_MAPS + i] = logs[fine_maps[i], 3] * TEXTURE_WEIGHT
    if shifts is not None:
        check_indices(shifts, 3 * SHIFTS, differences.shape[0] * differences.shape[1])
        centred_logs(&differences[0, 0], &shifts[0], 1, &signature[<int>ACROSS])
        centred_logs(&differences[0, 0], &shifts[SHIFTS], 1, &signature[<int>DOWN])
        centred_logs(&differences[0, 0], &shifts[2 * SHIFTS], TEXTURE_WEIGHT, &signature[<int>TEXTURE])


def z_scores(
    const double[:, :, :] peaks,
    const double[:, :] spreads,
    const double[:, ::1] norms,
    double exponent,
    double[:, :, ::1] out,
):
    """[window, map, bright or dark]. A map's `norms` are its least and most spread, two centres and two scales."""
    cdef Py_ssize_t window, i, k, maps = norms.shape[0]
    cdef double spread
    for k in range(3):
        if peaks.shape[k] != out.shape[k] or (k < 2 and spreads.shape[k] != out.shape[k]):
            raise ValueError("the features and the z-scores do not match")
    if out.shape[1] != maps or out.shape[2] != 2 or norms.shape[1] != 6:
        raise ValueError("the features and the norms do not match")
    for window in range(out.shape[0]):
        for i in range(maps):
            spread = min(max(spreads[window, i], norms[i, 0]), norms[i, 1])
            for k in range(2):
                out[window, i, k] = (peaks[window, i, k] - exponent * spread - norms[i, 2 + k]) / norms[i, 4 + k]


def top_mean(const double[:, ::1] z_scores):
    """The mean of the TOP_MAPS highest."""
    cdef double top[TOP_MAPS]  # rising
    cdef double value, total = 0
    cdef Py_ssize_t i, k
    for k in range(TOP_MAPS):
        top[k] = -INFINITY
    for i in range(z_scores.shape[0] * z_scores.shape[1]):
        value, k = (&z_scores[0, 0])[i], 0
        if value > top[0]:
            while k < TOP_MAPS - 1 and value > top[k + 1]:
                top[k] = top[k + 1]
                k += 1
            top[k] = value
    for k in range(TOP_MAPS):
        total += top[k]
    return total / TOP_MAPS


def distances(const double[::1] signature, const double[::1] mean, const double[:, ::1] whitening):
    """The Mahalanobis distance of each part of the signature. NaN terms count as no difference."""
    cdef double whitened[LENGTH]
    cdef double found[PARTS]
    cdef double difference, total
    cdef Py_ssize_t i, k
    if not signature.shape[0] == mean.shape[0] == whitening.shape[0] == whitening.shape[1] == LENGTH:
        raise ValueError("the signature and the norms do not match")
    memset(whitened, 0, sizeof(whitened))
    for i in range(<Py_ssize_t>LENGTH):
        difference = signature[i] - mean[i]
        if not isnan(difference):
            for k in range(<Py_ssize_t>LENGTH):
                whitened[k] += difference * whitening[i, k]
    for k in range(PARTS):
        total = 0
        for i in range(PART_STARTS[k], PART_STARTS[k + 1]):
            total += whitened[i] * whitened[i]
        found[k] = sqrt(total)
    return found
