"""The steps of an image pyramid (Burt and Adelson, 1983). A plane holds grey levels times 16.

A `grey` picture may be a crop of a larger one, but each of its rows is contiguous.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from memory cimport prefetch, scratch
from rows cimport hot, in_u8, in_u16, out_u8, out_u16, out_u32

cdef enum:
    STRETCH = 64  # pixels that a loop over the frame writes between two prefetches

# Equation 1's 0.114, 0.587 and 0.299 in Q16, for each byte of a stretch.
cdef uint16_t[6 * STRETCH] COLOUR_WEIGHTS
COLOUR_WEIGHTS[:] = np.tile([7471, 38470, 19595], 2 * STRETCH).tolist()

cdef struct Picture:
    const uint8_t* pixels
    Py_ssize_t stride
    bint is_colour


cdef inline Py_ssize_t clamp(Py_ssize_t index, Py_ssize_t size) noexcept nogil:
    return min(max(index, 0), size - 1)


cdef inline void grey_means(in_u8 upper, in_u8 lower, out_u8 out, Py_ssize_t width) noexcept nogil:
    # Two pixels are read as one uint16, which spares the shuffles that a stride of two would need.
    cdef Py_ssize_t x
    cdef uint16_t a, b, total
    for x in range(width):
        memcpy(&a, upper + 2 * x, 2)
        memcpy(&b, lower + 2 * x, 2)
        total = (a & 255) + (a >> 8) + (b & 255) + (b >> 8) + 2
        out[x] = total >> 2


cdef hot pool_grey(in_u8 upper, Py_ssize_t stride, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x = 0
    while x + STRETCH <= width:
        prefetch(upper + 4 * stride + 2 * x, 2 * STRETCH)
        prefetch(upper + 5 * stride + 2 * x, 2 * STRETCH)
        grey_means(upper + 2 * x, upper + stride + 2 * x, out + x, STRETCH)
        x += STRETCH
    grey_means(upper + 2 * x, upper + stride + 2 * x, out + x, width - x)


cdef hot pool_colour(in_u8 upper, Py_ssize_t stride, out_u8 out, Py_ssize_t width) noexcept nogil:
    # Equal channels give just what `pool_grey` gives.
    cdef Py_ssize_t x, count
    cdef uint16_t both
    cdef uint32_t total
    cdef uint32_t pairs[3 * STRETCH]
    while width > 0:
        count = min(width, STRETCH)
        prefetch(upper + 2 * stride, 6 * STRETCH)
        prefetch(upper + 3 * stride, 6 * STRETCH)
        for x in range(6 * count):
            both = (upper[x] + upper[x + stride]) << 6
            both = (<uint32_t>both * COLOUR_WEIGHTS[x]) >> 16
            memcpy(<uint8_t*>pairs + 2 * x, &both, 2)
        for x in range(count):
            total = pairs[3 * x] + pairs[3 * x + 1] + pairs[3 * x + 2]
            out[x] = ((total & 65535) + (total >> 16) + 134) >> 8  # 128 rounds; 6 makes up for the products' rounding
        upper, out, width = upper + 6 * STRETCH, out + STRETCH, width - STRETCH


cdef void pooled_row(
    Picture picture, Py_ssize_t times, Py_ssize_t y, Py_ssize_t width, uint8_t* spare, uint8_t* out
) noexcept nogil:
    """Row y of the picture after so many poolings. The finer rows that it comes from last only until it is made."""
    if times > 1:
        pooled_row(picture, times - 1, 2 * y, 2 * width, spare + 4 * width, spare)
        pooled_row(picture, times - 1, 2 * y + 1, 2 * width, spare + 4 * width, spare + 2 * width)
        pool_grey(spare, 2 * width, out, width)
    elif picture.is_colour:
        pool_colour(picture.pixels + 2 * y * picture.stride, picture.stride, out, width)
    else:
        pool_grey(picture.pixels + 2 * y * picture.stride, picture.stride, out, width)


def pool(const uint8_t[:, :, :] picture, Py_ssize_t times):
    """The mean grey (eq. 1) of each 2x2 pixels, of each 2x2 of those, and so on. `picture` has one channel or three."""
    cdef Py_ssize_t y, height = picture.shape[0] >> times, width = picture.shape[1] >> times
    result, memory = np.empty((height, width), np.uint8), scratch(2 * picture.shape[1])
    cdef uint8_t[:, ::1] out = result
    cdef uint8_t* spare = memory
    cdef Picture source = Picture(&picture[0, 0, 0], picture.strides[0], picture.shape[2] == 3)
    with nogil:
        for y in range(height):
            pooled_row(source, times, y, width, spare, &out[y, 0])
    return result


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


cdef hot taps_14641(in_u16 a, in_u16 b, in_u16 c, in_u16 d, in_u16 e, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t total
    for x in range(width):
        total = a[x] + e[x] + 4 * <uint16_t>(b[x] + d[x]) + 6 * c[x] + 8
        out[x] = total >> 4


cdef inline void blur_row(
    const uint16_t* plane, Py_ssize_t height, Py_ssize_t width, Py_ssize_t y, uint16_t* row, uint16_t* out
) noexcept nogil:
    taps_14641(
        plane + clamp(y - 2, height) * width, plane + clamp(y - 1, height) * width, plane + y * width,
        plane + clamp(y + 1, height) * width, plane + clamp(y + 2, height) * width, row + 2, width,
    )
    row[0] = row[1] = row[2]
    row[width + 3] = row[width + 2] = row[width + 1]
    taps_14641(row, row + 1, row + 2, row + 3, row + 4, out + y * width, width)


def downsample(const uint8_t[:, :] grey):
    """A plane of half the size, and its `blur`. The filter 1 3 3 1 keeps a fine weave from aliasing into pills."""
    cdef Py_ssize_t y, height = grey.shape[0], width = grey.shape[1], rows = height // 2, columns = width // 2
    planes, memory = np.empty((2, rows, columns), np.uint16), scratch(2 * (width + 4))
    cdef uint16_t[:, :, ::1] out = planes
    cdef uint16_t* row = <uint16_t*><char*>memory
    with nogil:
        for y in range(rows + 2):
            if y < rows:
                down_1331(
                    &grey[clamp(2 * y - 1, height), 0], &grey[2 * y, 0], &grey[2 * y + 1, 0],
                    &grey[clamp(2 * y + 2, height), 0], &row[1], width,
                )
                row[0], row[width + 1] = row[1], row[width]
                prefetch(&grey[2 * y + 3, 0], width)
                across_1331(row, &out[0, y, 0], columns)
                prefetch(&grey[2 * y + 4, 0], width)
            if y >= 2:
                blur_row(&out[0, 0, 0], rows, columns, y - 2, row, &out[1, 0, 0])
    return planes[0], planes[1]


def blur(const uint16_t[:, ::1] plane):
    """The binomial form of a Gaussian of sigma 1. Values are at most 4095."""
    cdef Py_ssize_t y, height = plane.shape[0], width = plane.shape[1]
    result, memory = np.empty((height, width), np.uint16), scratch(2 * (width + 4))
    cdef uint16_t[:, ::1] out = result
    cdef uint16_t* row = <uint16_t*><char*>memory
    with nogil:
        for y in range(height):
            blur_row(&plane[0, 0], height, width, y, row, &out[0, 0])
    return result


def cell_spans(const int[:, ::1] spans, int per_block, Py_ssize_t rows, int columns):
    """The start and stop cell in each of `rows`, from the start and stop block in each row of blocks."""
    cdef Py_ssize_t y
    result = np.empty((rows, 2), np.int32)
    cdef int[:, ::1] out = result
    for y in range(rows):
        out[y, 0] = min(spans[<int>y // per_block, 0] * per_block, columns)
        out[y, 1] = min(spans[<int>y // per_block, 1] * per_block, columns)
    return result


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


def roughness(const uint8_t[:, :] grey, const uint16_t[:, ::1] smooth):
    """The mean absolute difference of each 2x2 pixels from their cell of the half-size plane `smooth`."""
    cdef Py_ssize_t y
    result = np.empty((smooth.shape[0], smooth.shape[1]), np.uint16)
    cdef uint16_t[:, ::1] out = result
    with nogil:
        for y in range(out.shape[0]):
            roughness_row(&grey[2 * y, 0], &grey[2 * y + 1, 0], &smooth[y, 0], &out[y, 0], out.shape[1])
    return result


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
    memory = scratch(2 * sharp.shape[1])
    cdef uint16_t* fine = <uint16_t*><char*>memory
    with nogil:
        y = step // 2
        while y < rows:
            start, width = spans[y, 0], spans[y, 1] - spans[y, 0]
            roughness_row(&grey[2 * y, 2 * start], &grey[2 * y + 1, 2 * start], &sharp[y, start], fine, width)
            texture_row(fine, &sharp[y, start], &smooth[y, start], sums, width)
            cells += width
            level += sums[0]
            yarn += sums[1]
            stitch += sums[2]
            y += step
    return cells, level, yarn, stitch
