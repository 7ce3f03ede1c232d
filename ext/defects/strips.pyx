"""The sums behind the profile of a picture's strips, from which background and selvedge are told."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport abs, calloc, free
from libc.string cimport memcpy

from rows cimport hot, in_u8, out_i32

cdef enum:
    STRIP = 8
    REACH = 2  # px, of the longest shift
    RUN = 1024  # px: so many are laid end to end, so that a narrow picture is still one long loop


cdef hot add_differences(in_u8 row, in_u8 other, out_i32 sums, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        sums[x] += <uint8_t>(max(row[x], other[x]) - min(row[x], other[x]))


cdef inline int64_t strip_sum(const int32_t* sums, Py_ssize_t stride, Py_ssize_t rows) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t x, y
    for y in range(rows):
        for x in range(STRIP):
            total += sums[y * stride + x]
    return total


def strip_sums(const uint8_t[:, :] grey, const int32_t[:, ::1] shifts, double[:, ::1] out):
    """For each strip: the sum of its greys, then of their absolute differences at each shift (dx, dy).

    The strips begin REACH px from the left, and end as far above the bottom. The picture may have any strides.
    """
    cdef Py_ssize_t layers = out.shape[0], framed = STRIP * out.shape[1] + 2 * REACH, step = grey.strides[1]
    cdef Py_ssize_t batch = max(RUN // framed, 4), size = batch * framed, top = 0, rows, x, y, k
    cdef const uint8_t* source
    if framed > grey.shape[1] or not 0 < layers <= shifts.shape[0] + 1 or shifts.shape[1] != 2:
        raise ValueError("the picture, the shifts and the sums do not match")
    for k in range(layers - 1):
        if not (abs(shifts[k, 0]) <= REACH and 0 <= shifts[k, 1] <= REACH):
            raise ValueError("a shift is too long")
    cdef int32_t* sums = <int32_t*>calloc(layers * size * sizeof(int32_t) + 2 * size + (REACH + 1) * framed, 1)
    if sums == NULL:
        raise MemoryError
    cdef uint8_t* black = <uint8_t*>(sums + layers * size)
    cdef uint8_t* copy = black + size
    with nogil:
        while (rows := min(batch, grey.shape[0] - REACH - top)) > 0:
            for y in range(rows + REACH):
                source = &grey[top + y, 0]
                if step == 1:
                    memcpy(copy + y * framed, source, framed)
                else:
                    for x in range(framed):
                        copy[y * framed + x] = source[x * step]
            for k in range(layers):
                source = copy + REACH + shifts[k - 1, 1] * framed + shifts[k - 1, 0] if k else black
                add_differences(copy + REACH, source, sums + k * size, rows * framed)
            top += rows
        for k in range(layers):
            for x in range(out.shape[1]):
                out[k, x] = strip_sum(sums + k * size + STRIP * x, framed, batch)
    free(sums)
