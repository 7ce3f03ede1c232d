"""Gradient magnitudes of brightness and chroma, by central differences, and their response above a threshold."""

from libc.stdint cimport int16_t, uint8_t
from libc.stdlib cimport abs, free, malloc
from libc.string cimport memcpy, memset

from rows cimport hot, in_u8, out_u8

cdef enum:
    DARK = 8  # grey levels added before a ratio is taken, so that noise on black stays small
    RADIUS = 2  # pixels that a difference reads to each side


cdef hot split_pixels(
    in_u8 blue, in_u8 green, in_u8 red, const int* shares,
    out_u8 grey, out_u8 blueness, out_u8 redness, Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t x
    cdef int total, blue_share = shares[0], red_share = shares[1]
    for x in range(count):
        total = blue[x] + green[x] + red[x]
        grey[x] = <uint8_t>(total // 3)
        blueness[x] = <uint8_t>min(max(128 + 2 * blue[x] - (total * blue_share >> 7), 0), 255)
        redness[x] = <uint8_t>min(max(128 + 2 * red[x] - (total * red_share >> 7), 0), 255)


def split_chroma(const uint8_t[:, :, ::1] planes, const uint8_t[::1] belt, uint8_t[:, :, ::1] out):
    if planes.shape[0] != 3 or belt.shape[0] != 3 or out.shape[0] != 3:
        raise ValueError("the window is not in colour")
    if out.shape[1] != planes.shape[1] or out.shape[2] != planes.shape[2]:
        raise ValueError("the output and the window do not match")
    cdef int total = belt[0] + belt[1] + belt[2] + 3 * DARK
    cdef int shares[2]  # in 256ths
    shares[0], shares[1] = 256 * (belt[0] + DARK) // total, 256 * (belt[2] + DARK) // total
    with nogil:
        split_pixels(
            &planes[0, 0, 0], &planes[1, 0, 0], &planes[2, 0, 0], shares,
            &out[0, 0, 0], &out[1, 0, 0], &out[2, 0, 0], planes.shape[1] * planes.shape[2],
        )


cdef int line_median(const uint8_t* line, Py_ssize_t along, Py_ssize_t count) noexcept nogil:
    cdef int counts[256]
    cdef Py_ssize_t i, left = count // 2
    cdef int level = 0
    memset(counts, 0, sizeof(counts))
    for i in range(count):
        counts[line[i * along]] += 1
    while left >= counts[level]:
        left -= counts[level]
        level += 1
    return level


cdef void flatten_side(uint8_t* line, Py_ssize_t along, Py_ssize_t inward, Py_ssize_t count, int depth) noexcept nogil:
    cdef Py_ssize_t i
    cdef int k, own, wanted = line_median(line + depth * inward, along, count)
    cdef uint8_t* pixel
    for k in range(depth - 1, -1, -1):
        own = line_median(line + k * inward, along, count)
        for i in range(count if own != wanted else 0):
            pixel = line + k * inward + i * along
            if abs(pixel[0] - pixel[inward]) < 2 * abs(own - wanted):
                pixel[0] = pixel[inward]


def flatten_border(uint8_t[:, :, ::1] planes, int depth):
    cdef Py_ssize_t height = planes.shape[1], width = planes.shape[2], c
    if not 0 <= depth < min(height, width):
        return
    with nogil:
        for c in range(planes.shape[0]):
            flatten_side(&planes[c, 0, 0], 1, width, width, depth)
            flatten_side(&planes[c, height - 1, 0], 1, -width, width, depth)
            flatten_side(&planes[c, 0, 0], width, 1, height, depth)
            flatten_side(&planes[c, 0, width - 1], width, -1, height, depth)


cdef hot gradient_row(
    in_u8 far_before, in_u8 before, in_u8 after, in_u8 far_after, int16_t sharp, out_u8 out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    cdef int16_t near, beyond
    for x in range(width):
        near = <int16_t>abs(after[x] - before[x])
        beyond = max(<int16_t>(abs(far_after[x] - far_before[x]) - near), <int16_t>0)
        out[x] = <uint8_t>max(<int16_t>out[x], <int16_t>(near - sharp * beyond))


def gradient_magnitude(const uint8_t[:, :, ::1] planes, bint sharp, uint8_t[:, ::1] out):
    cdef Py_ssize_t height = planes.shape[1], width = planes.shape[2], c, y, k
    if out.shape[0] != height or out.shape[1] != width or min(height, width) < 1:
        raise ValueError("the output and the window do not match")
    cdef uint8_t* row = <uint8_t*>malloc(width + 2 * RADIUS)
    if row == NULL:
        raise MemoryError
    with nogil:
        memset(&out[0, 0], 0, height * width)
        for c in range(planes.shape[0]):
            for y in range(height):
                memcpy(row + RADIUS, &planes[c, y, 0], width)
                for k in range(RADIUS):
                    row[k], row[RADIUS + width + k] = planes[c, y, 0], planes[c, y, width - 1]
                gradient_row(row, row + 1, row + 3, row + 4, sharp, &out[y, 0], width)
                gradient_row(
                    &planes[c, max(y - 2, 0), 0], &planes[c, max(y - 1, 0), 0],
                    &planes[c, min(y + 1, height - 1), 0], &planes[c, min(y + 2, height - 1), 0],
                    sharp, &out[y, 0], width,
                )
    free(row)


cdef hot response_pixels(
    in_u8 magnitude, in_u8 belt, int gain, int unit, int cap, out_u8 response, out_u8 largest, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(count):
        response[x] = <uint8_t>max(<int>response[x], min((magnitude[x] * gain >> 8) - unit, cap)) & belt[x]
        largest[x] = max(largest[x], magnitude[x])


def accumulate_response(
    const uint8_t[:, ::1] magnitude, const uint8_t[:, ::1] belt, double threshold, uint8_t unit, uint8_t cap,
    uint8_t[:, ::1] response, uint8_t[:, ::1] largest,
):
    for axis in range(2):
        if not magnitude.shape[axis] == belt.shape[axis] == response.shape[axis] == largest.shape[axis] > 0:
            raise ValueError("the outputs and the window do not match")
    cdef int gain = <int>(256 * unit / max(threshold, 1))
    with nogil:
        response_pixels(
            &magnitude[0, 0], &belt[0, 0], gain, unit, cap, &response[0, 0], &largest[0, 0],
            magnitude.shape[0] * magnitude.shape[1],
        )
