"""The two loops around a patch's Fourier transform: windowing it, and summing its power in rings."""

from libc.stdint cimport uint8_t


def taper(const uint8_t[:, :] grey, const float[::1] window, float[:, ::1] out):
    """A square patch less its mean, times the window both ways."""
    cdef Py_ssize_t x, y, side = window.shape[0]
    cdef int total = 0
    cdef float mean, weight
    cdef const uint8_t* row
    with nogil:
        for y in range(side):
            row = &grey[y, 0]
            for x in range(side):
                total += row[x]
        mean = total / <float>(side * side)
        for y in range(side):
            row, weight = &grey[y, 0], window[y]
            for x in range(side):
                out[y, x] = (row[x] - mean) * window[x] * weight


def sum_squares(const float[:, ::1] terms, const uint8_t[:, ::1] radii, float[::1] sums):
    """Adds each term's square to the sum of its ring."""
    cdef Py_ssize_t x, y
    with nogil:
        for y in range(terms.shape[0]):
            for x in range(terms.shape[1]):
                sums[radii[y, x]] += terms[y, x] * terms[y, x]
