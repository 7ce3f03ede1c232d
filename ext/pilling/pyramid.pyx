"""The steps of an image pyramid (Burt and Adelson, 1983). A plane holds grey levels times 16.

A `grey` picture may be a crop of a larger one, but each of its rows is contiguous.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from rows cimport hot, in_u8, in_u16, in_u32, out_u8, out_u16, out_u32


cdef inline Py_ssize_t clamp(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    return min(max(index, 0), size - 1)


cdef hot mean_2x2(in_u8 upper, in_u8 lower, out_u8 out, Py_ssize_t width) noexcept nogil:
    # Two pixels are read as one uint16, which spares the shuffles that a stride of two would need.
    cdef Py_ssize_t x
    cdef uint16_t a, b, total
    for x in range(width):
        memcpy(&a, upper + 2 * x, 2)
        memcpy(&b, lower + 2 * x, 2)
        total = (a & 255) + (a >> 8) + (b & 255) + (b >> 8) + 2
        out[x] = total >> 2


def pool(const uint8_t[:, :] grey, uint8_t[:, ::1] out):
    """The mean of each 2x2 pixels."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(out.shape[0]):
            mean_2x2(&grey[2 * y, 0], &grey[2 * y + 1, 0], &out[y, 0], out.shape[1])


cdef hot weigh_colours(in_u8 upper, in_u8 lower, in_u16 weights, out_u16 out, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t both
    for x in range(length):
        both = (upper[x] + lower[x]) << 6
        out[x] = (<uint32_t>both * weights[x]) >> 16


cdef hot sum_of_six(in_u32 pairs, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint32_t total
    for x in range(width):
        total = pairs[3 * x] + pairs[3 * x + 1] + pairs[3 * x + 2]
        out[x] = ((total & 65535) + (total >> 16) + 134) >> 8  # 128 rounds; 6 makes up for the products' rounding


def pool_colour(const uint8_t[:, :, :] bgr, uint8_t[:, ::1] out):
    """The mean grey (eq. 1) of each 2x2 pixels. Equal channels give just what `pool` gives."""
    cdef Py_ssize_t x, y, length = 6 * out.shape[1]
    cdef uint16_t[::1] weights = np.empty(length, np.uint16)
    cdef uint32_t[::1] weighted = np.empty(length // 2, np.uint32)
    with nogil:
        for x in range(0, length, 3):
            weights[x], weights[x + 1], weights[x + 2] = 7471, 38470, 19595  # 0.114, 0.587 and 0.299 in Q16
        for y in range(out.shape[0]):
            weigh_colours(&bgr[2 * y, 0, 0], &bgr[2 * y + 1, 0, 0], &weights[0], <uint16_t*>&weighted[0], length)
            sum_of_six(&weighted[0], &out[y, 0], out.shape[1])


cdef hot down_1331(in_u8 a, in_u8 b, in_u8 c, in_u8 d, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = a[x] + d[x] + 3 * <uint16_t>(b[x] + c[x])


cdef hot across_1331(in_u16 row, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint32_t a, b
    for x in range(width):
        memcpy(&a, row + 2 * x, 4)
        memcpy(&b, row + 2 * x + 2, 4)
        out[x] = ((a & 65535) + (b >> 16) + 3 * ((a >> 16) + (b & 65535)) + 2) >> 2


def downsample(const uint8_t[:, :] grey, uint16_t[:, ::1] out):
    """Half the size, through the filter 1 3 3 1, which keeps a fine weave from aliasing into false pills."""
    cdef Py_ssize_t y, height = grey.shape[0], width = grey.shape[1]
    cdef uint16_t[::1] row = np.empty(width + 2, np.uint16)
    with nogil:
        for y in range(out.shape[0]):
            down_1331(
                &grey[clamp(2 * y - 1, height), 0], &grey[2 * y, 0], &grey[2 * y + 1, 0],
                &grey[clamp(2 * y + 2, height), 0], &row[1], width,
            )
            row[0], row[width + 1] = row[1], row[width]
            across_1331(&row[0], &out[y, 0], out.shape[1])


cdef hot taps_14641(in_u16 a, in_u16 b, in_u16 c, in_u16 d, in_u16 e, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t total
    for x in range(width):
        total = a[x] + e[x] + 4 * <uint16_t>(b[x] + d[x]) + 6 * c[x] + 8
        out[x] = total >> 4


def blur(const uint16_t[:, ::1] plane, uint16_t[:, ::1] out):
    """The binomial form of a Gaussian of sigma 1. Values are at most 4095."""
    cdef Py_ssize_t y, height = plane.shape[0], width = plane.shape[1]
    cdef uint16_t[::1] row = np.empty(width + 4, np.uint16)
    with nogil:
        for y in range(height):
            taps_14641(
                &plane[clamp(y - 2, height), 0], &plane[clamp(y - 1, height), 0], &plane[y, 0],
                &plane[clamp(y + 1, height), 0], &plane[clamp(y + 2, height), 0], &row[2], width,
            )
            row[0] = row[1] = row[2]
            row[width + 3] = row[width + 2] = row[width + 1]
            taps_14641(&row[0], &row[1], &row[2], &row[3], &row[4], &out[y, 0], width)


cdef inline uint16_t abs_diff(uint16_t a, uint16_t b) noexcept nogil:
    return max(a, b) - min(a, b)


cdef hot roughness_row(in_u8 upper, in_u8 lower, in_u16 smooth, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t a, b, total
    for x in range(width):
        memcpy(&a, upper + 2 * x, 2)
        memcpy(&b, lower + 2 * x, 2)
        total = abs_diff((a & 255) << 4, smooth[x]) + abs_diff((a >> 8) << 4, smooth[x])
        total += abs_diff((b & 255) << 4, smooth[x]) + abs_diff((b >> 8) << 4, smooth[x])
        out[x] = total >> 2


def roughness(const uint8_t[:, :] grey, const uint16_t[:, ::1] smooth, uint16_t[:, ::1] out):
    """The mean absolute difference of each 2x2 pixels from their cell of the half-size plane `smooth`."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(out.shape[0]):
            roughness_row(&grey[2 * y, 0], &grey[2 * y + 1, 0], &smooth[y, 0], &out[y, 0], out.shape[1])


cdef hot texture_row(in_u16 fine, in_u16 sharp, in_u16 smooth, out_u32 sums, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint32_t level = 0, yarn = 0, stitch = 0
    for x in range(width):
        level += smooth[x]
        yarn += fine[x]
        stitch += abs_diff(sharp[x], smooth[x])
    sums[0], sums[1], sums[2] = level, yarn, stitch


def texture_sums(
    const uint8_t[:, :] grey, const uint16_t[:, ::1] sharp, const uint16_t[:, ::1] smooth, const int[:, ::1] spans
):
    """Over about 32 rows of the cloth: the number of cells, and the sums of grey and of roughness at two scales."""
    cdef Py_ssize_t y, start, width, rows = sharp.shape[0], step = (rows // 32) | 1
    cdef long long cells = 0, level = 0, yarn = 0, stitch = 0
    cdef uint32_t sums[3]
    cdef uint16_t[::1] fine = np.empty(sharp.shape[1], np.uint16)
    with nogil:
        y = step // 2
        while y < rows:
            start, width = spans[y, 0], spans[y, 1] - spans[y, 0]
            roughness_row(&grey[2 * y, 2 * start], &grey[2 * y + 1, 2 * start], &sharp[y, start], &fine[0], width)
            texture_row(&fine[0], &sharp[y, start], &smooth[y, start], sums, width)
            cells += width
            level += sums[0]
            yarn += sums[1]
            stitch += sums[2]
            y += step
    return cells, level, yarn, stitch
