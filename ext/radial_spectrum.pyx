"""The loops around a patch's Fourier transform: windowing it, summing its power in bands, and comparing spectra.

Every sum of floats is taken in one order, so that all CPUs agree.
"""

from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

import numpy as np

from rows cimport hot, in_u8, out_i32

cdef enum:
    MOST_SIDE = 128
    MOST_RINGS = 256
    MOST_BANDS = 32


cdef hot add_grey(in_u8 row, out_i32 total, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        total[0] += row[x]


cdef hot taper_row(
    in_u8 row, float mean, const float* window, float weight, float* out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = (row[x] - mean) * window[x] * weight


def taper(const uint8_t[:, :] grey, const float[::1] window):
    """A square patch less its mean, times the window both ways."""
    cdef Py_ssize_t y, side = window.shape[0]
    cdef int32_t total = 0
    result = np.empty((side, side), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for y in range(side):
            add_grey(&grey[y, 0], &total, side)
        for y in range(side):
            taper_row(&grey[y, 0], total / <float>(side * side), &window[0], window[y], &out[y, 0], side)
    return result


cdef hot pair_powers(const float* upper, const float* lower, float share, float* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(count):
        out[x] = share * (
            upper[2 * x] * upper[2 * x] + upper[2 * x + 1] * upper[2 * x + 1]
            + (lower[2 * x] * lower[2 * x] + lower[2 * x + 1] * lower[2 * x + 1])
        )


cdef hot weigh_rows(
    const float* rows, const float* factors, Py_ssize_t count, Py_ssize_t width, float* sums
) noexcept nogil:
    cdef Py_ssize_t x, k
    for k in range(count):
        for x in range(width):
            sums[x] += factors[k] * rows[k * width + x]


def log_powers(const float[:, ::1] terms, const uint8_t[:, ::1] radii, const float[:, ::1] bands, int unit):
    """The logarithm of each band's power, times `unit`, from OpenCV's packed (CCS) transform.

    `radii` has each term's ring, and `bands` is shaped (ring, band).
    """
    cdef Py_ssize_t x, y, side = terms.shape[0], pairs = side // 2 - 1, count = bands.shape[1]
    cdef float[MOST_SIDE] powers
    cdef float[MOST_RINGS] rings
    cdef float[MOST_BANDS] sums
    if side > MOST_SIDE or count > MOST_BANDS or bands.shape[0] > MOST_RINGS:
        raise ValueError("the patch is too large")
    with nogil:
        memset(rings, 0, sizeof(rings))
        memset(sums, 0, sizeof(sums))
        # Between the first and the last column lie complex terms, and rows y and -y have the same rings.
        for y in range(side // 2 + 1):
            pair_powers(&terms[y, 1], &terms[(side - y) % side, 1], 1 if y % (side // 2) else 0.5, powers, pairs)
            for x in range(pairs):
                rings[radii[y, 2 * x + 1]] += powers[x]
        for y in range(side):
            rings[radii[y, 0]] += terms[y, 0] * terms[y, 0]
            rings[radii[y, side - 1]] += terms[y, side - 1] * terms[y, side - 1]
        weigh_rows(&bands[0, 0], rings, bands.shape[0], count, sums)
    return tuple([<int>(unit * log(sums[x] + 1.0)) for x in range(count)])


def distances(
    own, int unit, const float[:, ::1] exemplars, const float[:, :, ::1] squares, const int32_t[::1] shifts
):
    """The mean squared difference of a spectrum from each exemplar, shaped (unshifted or shifted, shift, exemplar).

    Both are compared over the bands that the shift leaves, less their straight line there. `exemplars` is shaped
    (band, exemplar), and `squares` is what a spectrum of zeros would give.
    """
    cdef Py_ssize_t k, x, first, kept, moved, bands = min(exemplars.shape[0], MOST_BANDS), count = exemplars.shape[1]
    cdef double[MOST_BANDS] values
    cdef float[MOST_BANDS] factors
    cdef double middle, mean, slope, rest, square
    result = np.empty((2, shifts.shape[0], count), np.float32)
    cdef float[:, :, ::1] out = result
    for x in range(bands):
        values[x] = <int>own[x] / <double>unit
    for k in range(shifts.shape[0]):
        first, kept = max(shifts[k], 0), bands - abs(shifts[k])
        middle, mean, slope, square = (kept - 1) / 2.0, 0, 0, 0
        for x in range(kept):
            mean, slope = mean + values[first + x], slope + (x - middle) * values[first + x]
        mean, slope = mean / kept, 12 * slope / (kept * (kept * kept - 1))
        for x in range(kept):
            rest = values[first + x] - mean - slope * (x - middle)
            factors[x], square = rest * (-2.0 / kept), square + rest * rest
        # What is left has no line in it, so its product with an exemplar takes none from that.
        for moved in range(2):
            for x in range(count):
                out[moved, k, x] = squares[moved, k, x] + <float>(square / kept)
            weigh_rows(&exemplars[first - moved * shifts[k], 0], factors, kept, count, &out[moved, k, 0])
    return result


def mismatch(const float[:, :, :] distances, double floor):
    """The greatest ratio, over the shifts, of the least unshifted to the least shifted distance, each plus `floor`.

    Then each shift's least unshifted distance, and the least of all shifted ones.
    """
    cdef Py_ssize_t k, x
    cdef float unshifted, shifted, least = distances[1, 0, 0]
    cdef double ratio = 0
    each = []
    for k in range(distances.shape[1]):
        unshifted, shifted = distances[0, k, 0], distances[1, k, 0]
        for x in range(1, distances.shape[2]):
            unshifted, shifted = min(unshifted, distances[0, k, x]), min(shifted, distances[1, k, x])
        ratio, least = max(ratio, (unshifted + floor) / (shifted + floor)), min(least, shifted)
        each.append(unshifted)
    return ratio, each, least
