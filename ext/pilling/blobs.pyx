"""The paper's segmentation: threshold (eq. 5), opening (eq. 6) and 8-connected labelling."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from rows cimport hot, in_u8, in_u16, out_u8

cdef extern from *:
    int __builtin_ctzll(uint64_t) nogil


cdef hot erode_row(
    in_u16 upper, in_u16 lower, uint16_t flip, uint16_t threshold, out_u8 out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t a, b, c, d
    for x in range(width):
        a, b, c, d = upper[x] ^ flip, upper[x + 1] ^ flip, lower[x] ^ flip, lower[x + 1] ^ flip
        out[x] = min(min(a, b), min(c, d)) >= threshold


cdef hot dilate_row(in_u8 upper, in_u8 lower, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = upper[x] | upper[x + 1] | lower[x] | lower[x + 1]


def threshold_and_open(
    const uint16_t[:, ::1] plane, const int[:, ::1] spans, int threshold, bint dark, uint8_t[:, ::1] out
):
    """1 where the cloth is at least `threshold` (or below it, if `dark`), opened by a square of 2x2 cells."""
    cdef Py_ssize_t y, start, end, height = plane.shape[0], width = plane.shape[1]
    cdef uint8_t[:, ::1] eroded = np.zeros((2, width + 1), np.uint8)
    # XOR with 4095 inverts a plane, so that one loop serves dark and bright pills.
    cdef uint16_t flip = 4095 if dark else 0, least = 4096 - threshold if dark else threshold
    with nogil:
        for y in range(height):
            memset(&eroded[y & 1, 0], 0, width + 1)
            if y + 1 < height:
                start, end = max(spans[y, 0], spans[y + 1, 0]), min(spans[y, 1], spans[y + 1, 1])
                erode_row(
                    &plane[y, start], &plane[y + 1, start], flip, least, &eroded[y & 1, start + 1], end - start - 1
                )
            dilate_row(&eroded[0, 0], &eroded[1, 0], &out[y, 0], width)


cdef hot edges_row(in_u8 row, out_u8 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = row[x] ^ row[x + 1]


cdef inline int32_t find_root(int32_t* parent, int32_t run) noexcept nogil:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


def count_components(const uint8_t[:, ::1] mask):
    """The number of 8-connected components in a mask of 0 and 1, and their area, by union-find over runs."""
    cdef Py_ssize_t x, y, i, j, width = mask.shape[1], found, found_above = 0, components = 0, area = 0
    cdef uint8_t[::1] edges = np.zeros(width + 16, np.uint8)
    cdef int32_t[:, ::1] ends = np.empty((2, width + 2), np.int32)
    cdef int32_t[::1] parent = np.empty(mask.shape[0] * (width // 2 + 1), np.int32)
    cdef int32_t* here
    cdef int32_t* above
    cdef int32_t runs = 0, root, root_above
    cdef uint64_t word
    with nogil:
        for y in range(mask.shape[0]):
            here, above = &ends[y & 1, 0], &ends[~y & 1, 0]
            edges[0], edges[width] = mask[y, 0], mask[y, width - 1]
            edges_row(&mask[y, 0], &edges[1], width - 1)
            # Each edge starts or ends a run. Eight are tested at a time.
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
            components += found
            # Merge the runs that touch one in the row above.
            i = j = 0
            while i < found and j < found_above:
                if here[2 * i] <= above[2 * j + 1] and above[2 * j] <= here[2 * i + 1]:
                    root = find_root(&parent[0], runs + i)
                    root_above = find_root(&parent[0], runs - found_above + j)
                    parent[root] = root_above
                    components -= root != root_above
                if here[2 * i + 1] < above[2 * j + 1]:
                    i += 1
                else:
                    j += 1
            runs += found
            found_above = found
    return components, area
