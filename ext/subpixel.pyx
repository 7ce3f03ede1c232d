"""Shifts by fractions of a pixel, and how well a shifted picture fits another."""

from libc.stdint cimport int16_t, int32_t, int64_t

import numpy as np

from rows cimport hot, in_i16, out_i16, out_i64

cpdef enum:
    SUBPIXELS = 4  # steps of a shift to the pixel


cdef hot bilinear_row(
    in_i16 upper, in_i16 lower, int32_t right, int32_t down, out_i16 out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    cdef int16_t a = (SUBPIXELS - right) * (SUBPIXELS - down), b = right * (SUBPIXELS - down)
    cdef int16_t c = (SUBPIXELS - right) * down, d = right * down
    for x in range(width):
        out[x] = (a * upper[x] + b * upper[x + 1] + c * lower[x] + d * lower[x + 1] + 8) >> 4


cdef inline void sample_row(
    const int16_t[:, ::1] padded, Py_ssize_t y, Py_ssize_t x, int16_t* out, Py_ssize_t width
) noexcept nogil:
    # A row that starts at (x, y), which are in steps of 1 / SUBPIXELS.
    cdef const int16_t* upper = &padded[y // SUBPIXELS, x // SUBPIXELS]
    bilinear_row(upper, upper + padded.shape[1], x % SUBPIXELS, y % SUBPIXELS, out, width)


def shifted(const int16_t[:, ::1] padded, Py_ssize_t top, Py_ssize_t left, int16_t[:, ::1] out):
    """The part of `padded` that starts at `top` and `left`, in steps of 1 / SUBPIXELS, by bilinear interpolation."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(out.shape[0]):
            sample_row(padded, top + SUBPIXELS * y, left, &out[y, 0], out.shape[1])


cdef hot change_row(
    in_i16 a, in_i16 b, in_i16 a_below, in_i16 b_below, Py_ssize_t lag, out_i64 out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    cdef int32_t here, across, down
    cdef int64_t total = 0
    for x in range(width):
        here = a[x] - b[x]
        across, down = a[x + lag] - b[x + lag] - here, a_below[x] - b_below[x] - here
        total += across * across + down * down
    out[0] += total


def misfit(
    const int16_t[:, ::1] padded, Py_ssize_t top, Py_ssize_t left, const int16_t[:, ::1] fixed, Py_ssize_t lag,
    Py_ssize_t step,
):
    """The squared change, over `lag` px, of the difference between `shifted` and `fixed`, on every `step`-th row."""
    cdef Py_ssize_t y = 0, width = fixed.shape[1]
    cdef int16_t[:, ::1] rows = np.empty((2, width), np.int16)
    cdef int64_t total = 0
    with nogil:
        while y + lag < fixed.shape[0]:
            sample_row(padded, top + SUBPIXELS * y, left, &rows[0, 0], width)
            sample_row(padded, top + SUBPIXELS * (y + lag), left, &rows[1, 0], width)
            change_row(&rows[0, 0], &fixed[y, 0], &rows[1, 0], &fixed[y + lag, 0], lag, &total, width - lag)
            y += step
    return total
