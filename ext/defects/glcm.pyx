"""Grey-level co-occurrence matrices (Haralick et al., 1973) at the four offsets of MATLAB's graycomatrix.

Each 2x2 block of pixels holds a pair at every offset. So one histogram of the blocks, folded afterwards, gives all four
matrices for a quarter of the counting.
"""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from rows cimport hot, in_u8, out_u16

cdef enum:
    RUN = 256
    WAYS = 4  # neighbouring blocks are often alike: separate counters keep their increments independent


cdef hot block_codes(in_u8 above, in_u8 below, out_u16 codes, uint16_t levels, Py_ssize_t count) noexcept nogil:
    cdef uint16_t code
    cdef Py_ssize_t x
    for x in range(count):
        code = quantise(above[x], levels) * levels + quantise(above[x + 1], levels)
        code = (code * levels + quantise(below[x], levels)) * levels + quantise(below[x + 1], levels)
        codes[x] = code * WAYS


cdef inline uint16_t quantise(uint8_t grey, uint16_t levels) noexcept nogil:
    cdef uint16_t scaled = grey * levels
    return scaled >> 8


def cooccurrences(const uint8_t[:, ::1] grey, int64_t[:, :, ::1] counts):
    """Adds to counts[offset, level, neighbour's level], for the offsets (row, column) 0 1, -1 1, -1 0 and -1 -1.

    The greys 0 to 255 are divided evenly among the levels, of which there are at most 8.
    """
    cdef Py_ssize_t height = grey.shape[0], width = grey.shape[1], levels = counts.shape[1], x, y, start, count, code
    cdef Py_ssize_t piece, a, b, c, d
    cdef int64_t total, diagonal
    cdef uint32_t blocks[8 * 8 * 8 * 8 * WAYS]
    cdef uint16_t codes[RUN]
    if counts.shape[0] != 4 or counts.shape[2] != levels or not 1 <= levels <= 8 or height * width == 0:
        raise ValueError("the counts or the picture have the wrong shape")
    with nogil:
        memset(blocks, 0, levels * levels * levels * levels * WAYS * sizeof(uint32_t))
        for y in range(1, height):
            for piece in range((width + RUN - 2) // RUN):
                start = piece * RUN
                count = min(RUN, width - 1 - start)
                block_codes(&grey[y - 1, start], &grey[y, start], codes, levels, count)
                for x in range(0, count - 3, 4):
                    blocks[codes[x]] += 1
                    blocks[codes[x + 1] + 1] += 1
                    blocks[codes[x + 2] + 2] += 1
                    blocks[codes[x + 3] + 3] += 1
                for x in range(count & ~3, count):
                    blocks[codes[x]] += 1
        code = 0
        for a in range(levels):  # a b
            for b in range(levels):  # c d
                for c in range(levels):
                    diagonal = 0
                    for d in range(levels):
                        total = <int64_t>blocks[code] + blocks[code + 1] + blocks[code + 2] + blocks[code + 3]
                        if total:
                            counts[0, c, d] += total
                            counts[2, d, b] += total
                            counts[3, d, a] += total
                            diagonal += total
                        code += WAYS
                    counts[1, c, b] += diagonal
        # The blocks counted their bottom and right pairs, which leaves the top row and the first column.
        for x in range(1, width):
            counts[0, quantise(grey[0, x - 1], levels), quantise(grey[0, x], levels)] += 1
        for y in range(1, height):
            counts[2, quantise(grey[y, 0], levels), quantise(grey[y - 1, 0], levels)] += 1


def properties(const int64_t[:, :, ::1] counts, double[:, ::1] out):
    """out[contrast, correlation, energy or homogeneity; offset], as MATLAB's graycoprops defines them.

    The correlation of a flat picture is 0/0. It is taken as 1, since each pixel equals its neighbour.
    """
    cdef Py_ssize_t offset, i, j
    cdef double count, total, contrast, energy, homogeneity, sum_i, sum_j, sum_ii, sum_jj, sum_ij, spread
    if out.shape[0] != 4 or out.shape[1] != counts.shape[0]:
        raise ValueError("the counts and the properties do not match")
    for offset in range(counts.shape[0]):
        total = contrast = energy = homogeneity = sum_i = sum_j = sum_ii = sum_jj = sum_ij = 0
        for i in range(counts.shape[1]):
            for j in range(counts.shape[2]):
                count = counts[offset, i, j]
                total += count
                contrast += count * (i - j) * (i - j)
                energy += count * count
                homogeneity += count / (1 + fabs(i - j))
                sum_i += count * i
                sum_j += count * j
                sum_ii += count * i * i
                sum_jj += count * j * j
                sum_ij += count * i * j
        spread = (total * sum_ii - sum_i * sum_i) * (total * sum_jj - sum_j * sum_j)
        out[1, offset] = (total * sum_ij - sum_i * sum_j) / sqrt(spread) if spread > 0 else 1
        total = max(total, 1)
        out[0, offset], out[2, offset], out[3, offset] = contrast / total, energy / (total * total), homogeneity / total
