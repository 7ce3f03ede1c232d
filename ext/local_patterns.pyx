"""Histograms in a mask: of grey levels, and of local binary (Ojala, 2002) and ternary (Tan, 2010) patterns."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from rows cimport hot, in_u8, out_u8


cdef inline uint8_t above(in_u8 up, in_u8 row, in_u8 down, Py_ssize_t x, uint8_t level, uint8_t flip) noexcept nogil:
    """A bit for each neighbour that is above `level`, clockwise from the top left. flip=255 negates them first."""
    return (
        (<uint8_t>(up[x] ^ flip) > level) | (<uint8_t>(up[x + 1] ^ flip) > level) << 1
        | (<uint8_t>(up[x + 2] ^ flip) > level) << 2 | (<uint8_t>(row[x + 2] ^ flip) > level) << 3
        | (<uint8_t>(down[x + 2] ^ flip) > level) << 4 | (<uint8_t>(down[x + 1] ^ flip) > level) << 5
        | (<uint8_t>(down[x] ^ flip) > level) << 6 | (<uint8_t>(row[x] ^ flip) > level) << 7
    )


cdef hot code_row(
    in_u8 up, in_u8 row, in_u8 down, uint8_t margin, uint8_t flip, out_u8 codes, Py_ssize_t count
) noexcept nogil:
    cdef uint8_t room = 255 - margin, centre
    cdef Py_ssize_t x
    for x in range(count):
        centre = row[x + 1] ^ flip
        codes[x] = above(up, row, down, x, min(centre, room) + margin, flip)


def count_patterns(const uint8_t[:, ::1] grey, const uint8_t[:, ::1] mask, uint8_t margin, int32_t[:, ::1] counts):
    if (mask.shape[0], mask.shape[1], counts.shape[0], counts.shape[1]) != (grey.shape[0], grey.shape[1], 3, 256):
        raise ValueError("the picture, the mask and the counts do not match")
    cdef Py_ssize_t count = grey.shape[1] - 2, x, y
    if count < 1:
        return
    cdef uint8_t* codes = <uint8_t*>malloc(3 * count)
    if codes == NULL:
        raise MemoryError
    cdef int32_t* tally = &counts[0, 0]
    cdef const uint8_t* inside
    cdef int k
    with nogil:
        for y in range(1, grey.shape[0] - 1):
            for k in range(3):
                code_row(
                    &grey[y - 1, 0], &grey[y, 0], &grey[y + 1, 0],
                    margin if k else 0, 255 if k == 2 else 0, codes + k * count, count,
                )
            inside = &mask[y, 1]
            for x in range(count):
                if inside[x]:
                    tally[codes[x]] += 1
                    tally[256 + codes[count + x]] += 1
                    tally[512 + codes[2 * count + x]] += 1
    free(codes)


def levels_below(const uint8_t[:, ::1] grey, const uint8_t[:, ::1] mask, shares):
    if mask.shape[0] != grey.shape[0] or mask.shape[1] != grey.shape[1]:
        raise ValueError("the picture and the mask do not match")
    # Four interleaved histograms, so that equal neighbours do not stall on the same counter.
    cdef int32_t counts[4][256]
    cdef int64_t below[256]
    cdef int64_t total = 0
    cdef Py_ssize_t x, y, width = grey.shape[1]
    cdef const uint8_t* row
    cdef const uint8_t* inside
    cdef int level
    cdef double share
    with nogil:
        memset(counts, 0, sizeof(counts))
        for y in range(grey.shape[0] if width else 0):
            row, inside = &grey[y, 0], &mask[y, 0]
            for x in range(width):
                counts[x & 3][row[x]] += inside[x] != 0
        for level in range(256):
            total += counts[0][level] + counts[1][level] + counts[2][level] + counts[3][level]
            below[level] = total
    levels = []
    for share in shares:
        level = 0
        while level < 255 and below[level] < total * share:
            level += 1
        levels.append(level)
    return levels
