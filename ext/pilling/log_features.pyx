"""From sums over the cloth to pilling features: logarithms to base 2, in Q10."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

import numpy as np

cpdef enum:
    REFERENCE_AREA = 20000  # cells. Sums are scaled to this much cloth, so the size of the picture does not matter

# Offsets in Q8, which keep the logarithm of clean cloth finite and damp the noise of small sums. Set by trial.
cpdef enum:
    COUNT_OFFSET = 128  # half a pill
    AREA_OFFSET = 512  # two cells
    DEPTH_OFFSET = 64
    FUZZ_OFFSET = 16


cpdef int32_t log2(uint64_t number) noexcept nogil:
    """The logarithm of a number from 1 up, in Q10. Repeated squaring gives one bit of the fraction at a time."""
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


def from_ramp_sums(const int64_t[::1] sums, const int16_t[:, ::1] ramps, int64_t cells, int64_t sampled):
    """A row for each six ramps of `pill_maps.ramp_sums`: the four features, the pills, and the cells they cover."""
    cdef Py_ssize_t k, first
    cdef int64_t threshold, ramp_width
    out = np.empty((sums.shape[0] // 6, 6), np.int32)
    cdef int32_t[:, ::1] rows = out
    for k in range(rows.shape[0]):
        first = 6 * k
        threshold = ramps[first, 1]
        ramp_width = ramps[first, 2] - threshold
        rows[k, 0] = log2(sums[first] * 256 * REFERENCE_AREA // (ramp_width * cells) + COUNT_OFFSET)
        rows[k, 1] = log2(sums[first + 1] * 256 * REFERENCE_AREA // (ramp_width * cells) + AREA_OFFSET)
        rows[k, 2] = log2(sums[first + 2] * 256 * REFERENCE_AREA // (threshold * cells) + DEPTH_OFFSET)
        rows[k, 3] = log2(sums[first + 3] * 256 // sampled + FUZZ_OFFSET)
        rows[k, 4], rows[k, 5] = sums[first + 4], sums[first + 5]
    return out


def from_components(const int64_t[:, ::1] components, int64_t cells):
    """A row for each (pills, area): the paper's five features (equations 29-31), then those two numbers."""
    cdef Py_ssize_t k
    cdef int64_t pills, area
    out = np.empty((components.shape[0], 7), np.int32)
    cdef int32_t[:, ::1] rows = out
    for k in range(rows.shape[0]):
        pills, area = components[k, 0], components[k, 1]
        rows[k, 0] = log2(256 * pills + COUNT_OFFSET)
        rows[k, 1] = log2(256 * area + AREA_OFFSET)
        rows[k, 2] = log2(256 * area // max(pills, 1) + AREA_OFFSET)
        rows[k, 3] = log2(area * 256 * REFERENCE_AREA // cells + AREA_OFFSET)
        rows[k, 4] = log2(pills * 256 * REFERENCE_AREA // cells + COUNT_OFFSET)
        rows[k, 5], rows[k, 6] = pills, area
    return out
