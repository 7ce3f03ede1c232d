"""From sums over the cloth to pilling features: logarithms to base 2, in Q10."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

import numpy as np

cpdef enum:
    UNIT = 20000  # cells. Features are sums over this much cloth, so the size of the picture does not matter


cpdef int32_t log2(uint64_t number) noexcept nogil:
    """Of a number from 1 up, a bit at a time."""
    cdef int32_t result = 31, _
    while number >> 32:
        number >>= 1
        result += 1
    while number and not number >> 31:
        number <<= 1
        result -= 1
    for _ in range(10):
        number = number * number >> 31
        result = 2 * result + (number >> 32)
        number >>= number >> 32
    return result


def of_ramps(const int64_t[::1] sums, const int16_t[:, ::1] ramps, int64_t cells, int64_t sampled):
    """A row for each six ramps of `relief.tally`: the four features, then the pills and the cells that they cover."""
    cdef Py_ssize_t k, first
    cdef int64_t level, rise
    out = np.empty((sums.shape[0] // 6, 6), np.int32)
    cdef int32_t[:, ::1] rows = out
    for k in range(rows.shape[0]):
        first = 6 * k
        level = ramps[first, 1]
        rise = ramps[first, 2] - level
        # The constants (half a pill, and so on) are where the logarithm stops telling few from fewer.
        rows[k, 0] = log2(sums[first] * 256 * UNIT // (rise * cells) + 128)
        rows[k, 1] = log2(sums[first + 1] * 256 * UNIT // (rise * cells) + 512)
        rows[k, 2] = log2(sums[first + 2] * 256 * UNIT // (level * cells) + 64)
        rows[k, 3] = log2(sums[first + 3] * 256 // sampled + 16)
        rows[k, 4], rows[k, 5] = sums[first + 4], sums[first + 5]
    return out


def of_spots(const int64_t[:, ::1] spots, int64_t cells):
    """The same for each (pills, area), with the paper's five features (equations 29-31). No pills have no mean area."""
    cdef Py_ssize_t k
    cdef int64_t pills, area
    out = np.empty((spots.shape[0], 7), np.int32)
    cdef int32_t[:, ::1] rows = out
    for k in range(rows.shape[0]):
        pills, area = spots[k, 0], spots[k, 1]
        rows[k, 0] = log2(256 * pills + 128)
        rows[k, 1] = log2(256 * area + 512)
        rows[k, 2] = log2(256 * area // max(pills, 1) + 512)
        rows[k, 3] = log2(area * 256 * UNIT // cells + 512)
        rows[k, 4] = log2(pills * 256 * UNIT // cells + 128)
        rows[k, 5], rows[k, 6] = pills, area
    return out
