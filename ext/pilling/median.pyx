"""The 3x3 median of a small map. OpenCV's gives the same, but its set-up costs more than the work."""

from libc.stdint cimport uint8_t

import numpy as np

from rows cimport hot, in_u8, out_u8


cdef inline uint8_t middle(uint8_t a, uint8_t b, uint8_t c) noexcept nogil:
    return max(min(a, b), min(max(a, b), c))


cdef hot sort_columns(in_u8 a, in_u8 b, in_u8 c, out_u8 low, out_u8 mid, out_u8 high, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        low[x], mid[x], high[x] = min(min(a[x], b[x]), c[x]), middle(a[x], b[x], c[x]), max(max(a[x], b[x]), c[x])


cdef hot median_row(in_u8 low, in_u8 mid, in_u8 high, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = middle(
            max(max(low[x], low[x + 1]), low[x + 2]), middle(mid[x], mid[x + 1], mid[x + 2]),
            min(min(high[x], high[x + 1]), high[x + 2]),
        )


def median(const uint8_t[:, ::1] values):
    """The edge is repeated beyond the map."""
    cdef Py_ssize_t y, k, height = values.shape[0], width = values.shape[1]
    result = np.empty((height, width), np.uint8)
    cdef uint8_t[:, ::1] out = result, ranks = np.empty((3, width + 2), np.uint8)
    with nogil:
        for y in range(height):
            sort_columns(
                &values[max(y - 1, 0), 0], &values[y, 0], &values[min(y + 1, height - 1), 0], &ranks[0, 1],
                &ranks[1, 1], &ranks[2, 1], width,
            )
            for k in range(3):
                ranks[k, 0], ranks[k, width + 1] = ranks[k, 1], ranks[k, width]
            median_row(&ranks[0, 0], &ranks[1, 0], &ranks[2, 0], &out[y, 0], width)
    return result
