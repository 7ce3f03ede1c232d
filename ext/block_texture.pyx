"""A quick survey of a picture, block by block, for finding the cloth in it."""

from libc.math cimport sqrt
from libc.stdint cimport uint8_t, uint16_t, uint32_t

import numpy as np

from memory cimport prefetch, scratch
from rows cimport hot, in_u8, in_u16, out_u16, out_u32

cdef enum:
    STRETCH = 128  # bytes between two prefetches

cdef uint32_t[256] INVERSE_ROOTS
for _grey in range(256):
    INVERSE_ROOTS[_grey] = <uint32_t>(1024 / sqrt(_grey + 8))


cdef hot sum_2x2(
    in_u8 upper, Py_ssize_t stride, Py_ssize_t step, Py_ssize_t ahead, out_u16 out, Py_ssize_t width
) noexcept nogil:
    # The rows that are read next lie `ahead` bytes on, too far for the processor to foresee.
    cdef Py_ssize_t x
    while width > 0:
        prefetch(upper + ahead, STRETCH)
        prefetch(upper + ahead + stride, STRETCH)
        for x in range(min(width, STRETCH)):
            out[x] = upper[x] + upper[x + step] + upper[x + stride] + upper[x + stride + step]
        upper, out, width = upper + STRETCH, out + STRETCH, width - STRETCH


cdef hot survey_row(
    in_u16 here, in_u16 beside, in_u16 below, Py_ssize_t length, Py_ssize_t block, out_u32 level, out_u32 texture
) noexcept nogil:
    cdef Py_ssize_t x, start, column
    cdef uint32_t total, change
    cdef uint16_t both
    for column in range((length + block - 1) // block):
        start = min(column * block, length - block)
        total = change = 0
        for x in range(start, start + block):
            both = here[x] + below[x]
            total += both
            both = max(here[x], beside[x]) - min(here[x], beside[x]) + max(here[x], below[x]) - min(here[x], below[x])
            change += both
        level[column], texture[column] = total, change


def survey(const uint8_t[:, ::1] rows, Py_ssize_t channels, Py_ssize_t block):
    """Each block's grey level, and its texture over the root of that level, which is how sensor noise grows.

    It reads two pairs of rows a block. `block` is at most the shorter side of the picture.
    """
    cdef Py_ssize_t x, y, top, lag = block // 8 + 1, width = rows.shape[1] - channels, stride = rows.strides[0]
    cdef Py_ssize_t length = width - lag * channels, count = min(block * channels, length)
    cdef Py_ssize_t last = (length + count - 1) // count - 1
    cdef Py_ssize_t columns = (rows.shape[1] // channels + block - 1) // block
    maps = np.empty((2, (rows.shape[0] + block - 1) // block, columns), np.uint8)
    memory = scratch(8 * (last + 1) + 4 * width)
    cdef uint8_t[:, :, ::1] out = maps
    cdef uint32_t* levels = <uint32_t*><char*>memory
    cdef uint32_t* textures = levels + last + 1
    cdef uint16_t* sums = <uint16_t*>(textures + last + 1)
    cdef uint32_t grey, scale = (1 << 16) * channels // count
    with nogil:
        for y in range(out.shape[1]):
            top = min(y * block + (block - lag) // 2, rows.shape[0] - lag - 2)
            sum_2x2(&rows[top, 0], stride, channels, block * stride, sums, width)
            sum_2x2(&rows[top + lag, 0], stride, channels, block * stride, sums + width, width)
            survey_row(sums, sums + lag * channels, sums + width, length, count, levels, textures)
            if channels == 3:
                for x in range(last + 1):
                    levels[x] //= 3
                    textures[x] //= 3
            for x in range(out.shape[2]):
                grey = levels[min(x, last)] * scale >> 19
                out[0, y, x] = grey
                out[1, y, x] = min((textures[min(x, last)] * scale >> 14) * INVERSE_ROOTS[grey] >> 9, 255)
    return maps[0], maps[1]
