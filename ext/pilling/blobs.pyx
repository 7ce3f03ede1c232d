"""The paper's segmentation: threshold (eq. 5), opening (eq. 6) and 8-connected labelling."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from rows cimport hot, in_u8, in_u16, out_u8

cdef extern from *:
    int __builtin_ctzll(uint64_t) nogil


cdef hot erode_row(in_u16 upper, in_u16 lower, uint16_t flip, uint16_t level, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t a, b, c, d
    for x in range(width):
        a, b, c, d = upper[x] ^ flip, upper[x + 1] ^ flip, lower[x] ^ flip, lower[x + 1] ^ flip
        out[x] = min(min(a, b), min(c, d)) >= level


cdef hot dilate_row(in_u8 upper, in_u8 lower, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = upper[x] | upper[x + 1] | lower[x] | lower[x + 1]


def opened(const uint16_t[:, ::1] plane, const int[:, ::1] spans, int level, bint dark, uint8_t[:, ::1] out):
    """1 where the cloth is at least `level` (or below it, if `dark`), opened by a square of 2x2 cells."""
    cdef Py_ssize_t y, start, end, height = plane.shape[0], width = plane.shape[1]
    cdef uint8_t[:, ::1] eroded = np.zeros((2, width + 1), np.uint8)
    cdef uint16_t flip = 4095 if dark else 0, least = 4096 - level if dark else level
    with nogil:
        for y in range(height):
            memset(&eroded[y & 1, 0], 0, width + 1)
            if y + 1 < height:
                start, end = max(spans[y, 0], spans[y + 1, 0]), min(spans[y, 1], spans[y + 1, 1])
                erode_row(&plane[y, start], &plane[y + 1, start], flip, least, &eroded[y & 1, start + 1], end - start - 1)
            dilate_row(&eroded[0, 0], &eroded[1, 0], &out[y, 0], width)


cdef hot edges_row(in_u8 row, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = row[x] ^ row[x + 1]


cdef inline int32_t root(int32_t* parent, int32_t run) noexcept nogil:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


def count(const uint8_t[:, ::1] mask):
    """The number of 8-connected spots in a mask of 0 and 1, and their area. It joins runs, not pixels."""
    cdef Py_ssize_t x, y, i, j, width = mask.shape[1], found, before = 0, spots = 0, area = 0
    cdef uint8_t[::1] edges = np.zeros(width + 16, np.uint8)
    cdef int32_t[:, ::1] ends = np.empty((2, width + 2), np.int32)
    cdef int32_t[::1] parent = np.empty(mask.shape[0] * (width // 2 + 1), np.int32)
    cdef int32_t* here
    cdef int32_t* above
    cdef int32_t runs = 0, mine, theirs
    cdef uint64_t word
    with nogil:
        for y in range(mask.shape[0]):
            here, above = &ends[y & 1, 0], &ends[~y & 1, 0]
            edges[0], edges[width] = mask[y, 0], mask[y, width - 1]
            edges_row(&mask[y, 0], &edges[1], width - 1)
            found = 0
            for x in range(0, width + 1, 8):
                memcpy(&word, &edges[x], 8)
                while word:
                    here[found] = x + (__builtin_ctzll(word) >> 3)
                    found += 1
                    word &= word - 1
            found //= 2
            for i in range(found):
                parent[runs + i] = runs + i
                area += here[2 * i + 1] - here[2 * i]
            spots += found
            i = j = 0
            while i < found and j < before:
                if here[2 * i] <= above[2 * j + 1] and above[2 * j] <= here[2 * i + 1]:
                    mine, theirs = root(&parent[0], runs + i), root(&parent[0], runs - before + j)
                    parent[mine] = theirs
                    spots -= mine != theirs
                if here[2 * i + 1] < above[2 * j + 1]:
                    i += 1
                else:
                    j += 1
            runs += found
            before = found
    return spots, area
