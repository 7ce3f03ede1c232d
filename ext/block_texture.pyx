"""A quick survey of a picture, block by block, for finding the cloth in it."""

from libc.math cimport sqrt
from libc.stdint cimport uint8_t, uint16_t, uint32_t

import numpy as np

from rows cimport hot, in_u8, in_u16, out_u16, out_u32


cdef hot sum_2x2(in_u8 upper, in_u8 lower, Py_ssize_t step, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = upper[x] + upper[x + step] + lower[x] + lower[x + step]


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


def survey(const uint8_t[:, ::1] rows, Py_ssize_t channels, Py_ssize_t block, uint8_t[:, ::1] level, uint8_t[:, ::1] rough):
    """Each block's grey level, and its texture over the root of that level, which is how sensor noise grows.

    It reads two pairs of rows a block. `block` is at most the shorter side of the picture.
    """
    cdef Py_ssize_t x, y, top, lag = block // 8 + 1, width = rows.shape[1] - channels
    cdef Py_ssize_t length = width - lag * channels, count = min(block * channels, length)
    cdef Py_ssize_t last = (length + count - 1) // count - 1
    cdef uint16_t[:, ::1] sums = np.empty((2, width), np.uint16)
    cdef uint32_t[:, ::1] blocks = np.empty((2, last + 1), np.uint32)
    cdef uint32_t roots[256]
    cdef uint32_t grey, scale = (1 << 16) * channels // count
    with nogil:
        for x in range(256):
            roots[x] = <uint32_t>(1024 / sqrt(x + 8))
        for y in range(level.shape[0]):
            top = min(y * block + (block - lag) // 2, rows.shape[0] - lag - 2)
            sum_2x2(&rows[top, 0], &rows[top + 1, 0], channels, &sums[0, 0], width)
            sum_2x2(&rows[top + lag, 0], &rows[top + lag + 1, 0], channels, &sums[1, 0], width)
            survey_row(&sums[0, 0], &sums[0, lag * channels], &sums[1, 0], length, count, &blocks[0, 0], &blocks[1, 0])
            if channels == 3:
                for x in range(last + 1):
                    blocks[0, x] //= 3
                    blocks[1, x] //= 3
            for x in range(level.shape[1]):
                grey = blocks[0, min(x, last)] * scale >> 19
                level[y, x] = grey
                rough[y, x] = min((blocks[1, min(x, last)] * scale >> 14) * roots[grey] >> 9, 255)


def first_runs(const uint8_t[:, :] mask):
    """Where each row's first run starts and ends. A second run would lie beyond a notch."""
    cdef Py_ssize_t x, y
    out = np.zeros((mask.shape[0], 2), np.int32)
    cdef int[:, ::1] spans = out
    for y in range(mask.shape[0]):
        x = 0
        while x < mask.shape[1] and not mask[y, x]:
            x += 1
        if x < mask.shape[1]:
            spans[y, 0] = x
            while x < mask.shape[1] and mask[y, x]:
                x += 1
            spans[y, 1] = x
    return out
