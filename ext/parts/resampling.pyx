"""Resamples a small window of a frame of any size, with a separable box filter in fixed point."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from rows cimport hot, in_u8, in_u16, out_u8, out_u16

cdef enum:
    TAPS = 4
    WHOLE = 16  # the sum of a pixel's weights along one axis
    ONE = 256  # a pixel, in the units of `left`, `top` and `step`

cdef struct Taps:
    int32_t at[TAPS]
    uint16_t weight[TAPS]


cdef void place_taps(Taps* taps, int64_t start, int64_t step, int64_t length) noexcept nogil:
    """The mean over [start, start + step): exact up to three pixels, and from four even samples beyond."""
    cdef int64_t width = max(step, <int64_t>ONE), first, at, covered, before = 0
    cdef int k
    start -= (width - step) // 2  # a box one pixel wide interpolates linearly
    first = start >> 8
    for k in range(TAPS):
        if width > (TAPS - 1) * ONE:
            at = (start + (2 * k + 1) * width // (2 * TAPS)) >> 8
            covered = (k + 1) * WHOLE // TAPS
        else:
            at = first + k
            covered = (min((at + 1) * ONE - start, width) * WHOLE + width // 2) // width
        taps.at[k] = <int32_t>min(max(at, 0), length - 1)
        taps.weight[k] = <uint16_t>(covered - before)
        before = covered


cdef hot blend_rows(in_u8 a, in_u8 b, in_u8 c, in_u8 d, in_u16 weight, out_u16 sums, Py_ssize_t count) noexcept nogil:
    cdef uint16_t wa = weight[0], wb = weight[1], wc = weight[2], wd = weight[3]
    cdef Py_ssize_t x
    for x in range(count):
        sums[x] = <uint16_t>(a[x] * wa + b[x] * wb + c[x] * wc + d[x] * wd)


cdef inline void gather(in_u16 sums, const Taps* across, out_u8 out, Py_ssize_t count, int taps) noexcept nogil:
    cdef Py_ssize_t x
    cdef int k, total
    for x in range(count):
        total = WHOLE * WHOLE // 2
        for k in range(taps):
            total += sums[across[x].at[k]] * across[x].weight[k]
        out[x] = <uint8_t>(total >> 8)


cdef inline void gather_colour(
    in_u16 sums, const Taps* across, out_u8 blue, out_u8 green, out_u8 red, Py_ssize_t count, int taps
) noexcept nogil:
    """No sum passes 16 bits, so one 64-bit product weighs all three channels. The fourth lane is spare."""
    cdef Py_ssize_t x
    cdef int k
    cdef uint64_t pixel, total
    cdef uint16_t lanes[4]
    for x in range(count):
        total = 0x0080008000800080ULL
        for k in range(taps):
            memcpy(&pixel, sums + across[x].at[k], 8)
            total += pixel * across[x].weight[k]
        memcpy(lanes, &total, 8)
        blue[x], green[x], red[x] = lanes[0] >> 8, lanes[1] >> 8, lanes[2] >> 8


def resample(const uint8_t[:, :, ::1] image, int64_t left, int64_t top, int64_t step, uint8_t[:, :, ::1] planes):
    cdef Py_ssize_t channels = image.shape[2], width = planes.shape[2], x, y, first, span
    if channels not in (1, 3) or planes.shape[0] != channels or min(image.shape[0], image.shape[1], width) < 1:
        raise ValueError("the window and the picture do not match")
    if not (0 < step < 1 << 32 and -(1 << 40) < min(left, top) and max(left, top) < 1 << 40):
        raise ValueError("the window is out of range")
    cdef Taps down
    cdef Taps* across = <Taps*>malloc(width * sizeof(Taps) + (image.shape[1] * channels + 1) * sizeof(uint16_t))
    if across == NULL:
        raise MemoryError
    cdef uint16_t* sums = <uint16_t*>(across + width)
    cdef int k
    with nogil:
        for x in range(width):
            place_taps(&across[x], left + x * step, step, image.shape[1])
        first = across[0].at[0]
        span = (across[width - 1].at[TAPS - 1] + 1 - first) * channels
        sums[span] = 0
        for x in range(width):
            for k in range(TAPS):
                across[x].at[k] = (across[x].at[k] - first) * channels
        for y in range(planes.shape[1]):
            place_taps(&down, top + y * step, step, image.shape[0])
            blend_rows(
                &image[down.at[0], first, 0], &image[down.at[1], first, 0], &image[down.at[2], first, 0],
                &image[down.at[3], first, 0], down.weight, sums, span,
            )
            # Constant counts, so that the compiler unrolls. Enlarging gives weight to two taps only.
            if channels == 1 and step <= ONE:
                gather(sums, across, &planes[0, y, 0], width, 2)
            elif channels == 1:
                gather(sums, across, &planes[0, y, 0], width, TAPS)
            else:
                gather_colour(sums, across, &planes[0, y, 0], &planes[1, y, 0], &planes[2, y, 0], width, TAPS)
    free(across)
