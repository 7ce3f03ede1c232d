# distutils: define_macros=PG_LONG_ROWS
"""One step of a Gaussian pyramid. It gives the pixels of OpenCV's pyrDown, which is slow on three channels."""

from libc.stdint cimport uint8_t, uint16_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from rows cimport hot, in_u8, in_u16, out_u8, out_u16

cdef enum:
    REACH = 2  # px
    COLOURS = 3


cdef inline uint16_t binomial(uint16_t a, uint16_t b, uint16_t c, uint16_t d, uint16_t e) noexcept nogil:
    return a + 4 * (b + d) + 6 * c + e


cdef hot blur_down(in_u8 a, in_u8 b, in_u8 c, in_u8 d, in_u8 e, out_u16 sums, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[i] = binomial(a[i], b[i], c[i], d[i], e[i])


cdef hot blur_across(in_u16 sums, Py_ssize_t step, out_u8 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint16_t total
    for i in range(count):
        total = binomial(sums[i - 2 * step], sums[i - step], sums[i], sums[i + step], sums[i + 2 * step]) + 128
        out[i] = total >> 8


cdef void even_greys(in_u8 row, out_u8 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(count):
        out[x] = row[2 * x]


cdef void even_colours(in_u8 row, out_u8 out, Py_ssize_t count) noexcept nogil:
    """Each but the last is copied with one more byte, which makes it one move."""
    cdef Py_ssize_t x, last = COLOURS * (count - 1)
    for x in range(count - 1):
        memcpy(out + COLOURS * x, row + 2 * COLOURS * x, COLOURS + 1)
    memcpy(out + last, row + 2 * last, COLOURS)


cdef inline Py_ssize_t mirrored(Py_ssize_t index, Py_ssize_t count) noexcept nogil:
    while count > 1 and not 0 <= index < count:
        index = -index if index < 0 else 2 * count - 2 - index
    return index if count > 1 else 0


def halve(const uint8_t[:, :] rows, Py_ssize_t channels, uint8_t[:, ::1] out):
    """Each of the `rows` is contiguous, and holds pixels of one channel or three."""
    if channels not in (1, COLOURS) or not rows.shape[0] or not rows.shape[1] or rows.shape[1] % channels:
        raise ValueError("the picture is empty, or neither grey nor BGR")
    cdef Py_ssize_t height = rows.shape[0], count = rows.shape[1], width = count // channels, y, x, k
    cdef const uint8_t* near[2 * REACH + 1]
    if (out.shape[0], out.shape[1]) != ((height + 1) // 2, (width + 1) // 2 * channels):
        raise ValueError("the picture and its half do not match")
    if count > 1 and rows.strides[1] != 1:
        raise ValueError("the rows are not contiguous")
    cdef uint16_t* room = <uint16_t*>malloc((count + 2 * REACH * channels) * sizeof(uint16_t) + count)
    if room == NULL:
        raise MemoryError
    cdef uint16_t* sums = room + REACH * channels
    cdef uint8_t* blurred = <uint8_t*>(sums + count + REACH * channels)
    with nogil:
        for y in range(out.shape[0]):
            for k in range(2 * REACH + 1):
                near[k] = &rows[mirrored(2 * y + k - REACH, height), 0]
            blur_down(near[0], near[1], near[2], near[3], near[4], sums, count)
            for k in range(2 * REACH):
                x = k - REACH if k < REACH else width + k - REACH
                memcpy(sums + x * channels, sums + mirrored(x, width) * channels, channels * sizeof(uint16_t))
            blur_across(sums, channels, blurred, count)
            if channels == 1:
                even_greys(blurred, &out[y, 0], (width + 1) // 2)
            else:
                even_colours(blurred, &out[y, 0], (width + 1) // 2)
    free(room)
