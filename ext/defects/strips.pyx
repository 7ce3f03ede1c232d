"""The sums behind the profile of a picture's strips, from which background and selvedge are told."""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport abs, calloc, free

from rows cimport hot, in_u8, out_i32

cdef enum:
    STRIP = 8
    REACH = 2  # px, of the longest shift


cdef hot add_differences(in_u8 row, in_u8 other, out_i32 sums, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        sums[x] += <uint8_t>(max(row[x], other[x]) - min(row[x], other[x]))


def strip_sums(const uint8_t[:, :] grey, const int32_t[:, ::1] shifts, double[:, ::1] out):
    """For each strip: the sum of its greys, then of their absolute differences at each shift (dx, dy).

    The strips begin REACH px from the left, and end as far above the bottom. The picture may have any strides.
    """
    cdef Py_ssize_t layers = out.shape[0], width = STRIP * out.shape[1], framed = width + 2 * REACH, x, y, k
    cdef Py_ssize_t step = grey.strides[1]
    cdef const uint8_t* rows[REACH + 1]
    cdef const uint8_t* source
    cdef uint8_t* copy
    if framed > grey.shape[1] or not 0 < layers <= shifts.shape[0] + 1 or shifts.shape[1] != 2:
        raise ValueError("the picture, the shifts and the sums do not match")
    for k in range(layers - 1):
        if not (abs(shifts[k, 0]) <= REACH and 0 <= shifts[k, 1] <= REACH):
            raise ValueError("a shift is too long")
    cdef int32_t* columns = <int32_t*>calloc(layers * width * sizeof(int32_t) + (REACH + 2) * framed, 1)
    if columns == NULL:
        raise MemoryError
    cdef uint8_t* black = <uint8_t*>(columns + layers * width)
    with nogil:
        rows[1] = rows[2] = black
        for y in range(grey.shape[0]):
            source = &grey[y, 0]
            if step != 1:
                copy = black + (1 + y % (REACH + 1)) * framed
                for x in range(framed):
                    copy[x] = source[x * step]
                source = copy
            rows[0], rows[1], rows[2] = rows[1], rows[2], source + REACH
            if y >= REACH:
                add_differences(rows[0], black, columns, width)
                for k in range(1, layers):
                    add_differences(rows[0], rows[shifts[k - 1, 1]] + shifts[k - 1, 0], columns + k * width, width)
        for k in range(layers):
            for x in range(out.shape[1]):
                out[k, x] = 0
                for y in range(STRIP):
                    out[k, x] += columns[k * width + STRIP * x + y]
    free(columns)
