"""A matched filter that is whitened by the picture's own covariance (Capon's minimum-variance filter, 1969).

It has 5x5 taps. Each tap is paired with its opposite: their means are the even part of a patch, and their
half-differences the odd part. The two are uncorrelated in a texture, so each is whitened alone.
Maps and spans are as in pill_maps.pyx.
"""

from libc.math cimport fabs
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memset

import numpy as np

from gauss_jordan cimport diagonalise
from rows cimport hot, in_i16, in_u8, out_i16, out_i32, out_i64

cpdef enum:
    SIDE = 5
    PAIRS = 13  # in reading order, up to the centre, which is its own opposite
    TYPICAL = 400  # the response to the template itself

cdef enum:
    SAMPLES = 2048  # patches from which the covariance is taken
    ROUNDING = PAIRS // 2  # makes up for products that are rounded down
    CHUNK = 1024  # more products could overflow
    # The template is turned only if that makes the strong responses this many times stronger, and by about one pill.
    TURN_FACTOR = 2
    TURN_MARGIN = 400

# Diagonal loading, set by trial on the training halves: a share of the mean variance, plus a floor for smooth cloth.
cdef double LOADING = 0.05, VARIANCE_FLOOR = 20
cdef double MAX_WEIGHT_SUM = 15.8  # so that a weight in Q11, and a response, fit 16 bits


cdef hot pair_row(in_i16 cell, Py_ssize_t lag, int16_t sign, out_i16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = <int16_t>(cell[x + lag] + sign * cell[x - lag]) >> 1


cdef hot products(in_i16 a, in_i16 rows, Py_ssize_t count, out_i32 out) noexcept nogil:
    cdef Py_ssize_t x, j
    cdef int32_t total
    for j in range(count):
        total = 0
        for x in range(CHUNK):
            total += a[x] * rows[j * SAMPLES + x]
        out[j] = total


cdef void whiten(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, const Py_ssize_t* lags, int16_t sign,
    const int16_t[:, ::1] templates, int16_t[:, ::1] samples, double[:, ::1] weights,
) noexcept nogil:
    """The inverse covariance of one part, times each of its two templates."""
    cdef Py_ssize_t i, j, x, y, width, area = 0, count = 0, pad = (cells.shape[0] - spans.shape[0]) // 2
    cdef double normal[PAIRS][PAIRS + 2]
    cdef int32_t sums[PAIRS]
    cdef double trace = 0
    for y in range(spans.shape[0]):
        area += spans[y, 1] - spans[y, 0]
    cdef Py_ssize_t step = (area // SAMPLES + 1) | 1
    y = step // 2
    while y < spans.shape[0] and count < SAMPLES:
        width = min(spans[y, 1] - spans[y, 0], SAMPLES - count)
        for i in range(PAIRS):
            pair_row(&cells[y + pad, spans[y, 0] + pad], lags[i], sign, &samples[i, count], width)
        count += width
        y += step
    for i in range(PAIRS):
        for j in range(i, PAIRS):
            normal[i][j] = 0
        for x in range(SAMPLES // CHUNK):
            products(&samples[i, x * CHUNK], &samples[i, x * CHUNK], PAIRS - i, sums)
            for j in range(i, PAIRS):
                normal[i][j] += sums[j - i]
                normal[j][i] = normal[i][j]
        normal[i][PAIRS], normal[i][PAIRS + 1] = templates[0, i], templates[1, i]
        trace += normal[i][i]
    for i in range(PAIRS):
        normal[i][i] += LOADING * trace / PAIRS + VARIANCE_FLOOR * (count + 1)
    diagonalise(&normal[0][0], PAIRS, PAIRS + 2)
    for i in range(PAIRS):
        weights[0, i], weights[1, i] = normal[i][PAIRS] / normal[i][i], normal[i][PAIRS + 1] / normal[i][i]


cdef hot add_pair(
    in_i16 cell, Py_ssize_t lag, int16_t sign, int16_t a, int16_t b, out_i16 upright, out_i16 turned, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t x
    cdef int16_t pair, factor = 16 * sign
    for x in range(count):
        pair = 16 * cell[x + lag] + factor * cell[x - lag]
        upright[x] += <int16_t>((pair * a) >> 16)
        turned[x] += <int16_t>((pair * b) >> 16)


cdef hot excess_sums(in_i16 even, in_i16 odd, in_u8 counted, out_i64 sums, Py_ssize_t width) noexcept nogil:
    # By how much the responses exceed half a pill: to the template, and to it turned by half a circle.
    cdef Py_ssize_t x
    cdef int32_t plus = 0, minus = 0
    for x in range(width):
        plus += <int16_t>(counted[x] * max(<int16_t>(even[x] + odd[x] - TYPICAL // 2), <int16_t>0))
        minus += <int16_t>(counted[x] * max(<int16_t>(even[x] - odd[x] - TYPICAL // 2), <int16_t>0))
    sums[0] += plus
    sums[1] += minus


cdef hot join_row(in_i16 even, in_i16 odd, int16_t sign, out_i16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = even[x] + sign * odd[x]


def respond(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, Py_ssize_t spacing, const int16_t[:, :, ::1] templates,
    const uint8_t[:, ::1] counted, int16_t[:, ::1] out,
):
    """How much of the template lies at each cell, out of TYPICAL. The taps are `spacing` cells apart.

    `templates` is shaped (even or odd, upright or turned by a right angle, pair). Of its four quarter turns, the
    upright one is used unless another fits far better, at the cells where the map `counted` is 1.
    """
    cdef Py_ssize_t i, y, part, turn, start, width, best = 0, rows = spans.shape[0], pad = (cells.shape[0] - rows) // 2
    cdef Py_ssize_t lags[PAIRS]
    cdef Py_ssize_t length = rows * cells.shape[1] - 2 * pad
    cdef int16_t fixed[2][2 * PAIRS]
    cdef bint is_used[2]
    cdef int64_t excess[4]
    cdef double gain, size
    cdef int16_t[:, ::1] samples = np.zeros((PAIRS, SAMPLES), np.int16)
    cdef double[:, :, ::1] weights = np.zeros((2, 2, PAIRS))
    cdef int16_t[:, :, :, ::1] maps = np.full((2, 2, rows, cells.shape[1]), ROUNDING, np.int16)
    with nogil:
        for i in range(PAIRS):
            lags[i] = spacing * ((i // SIDE - SIDE // 2) * cells.shape[1] + i % SIDE - SIDE // 2)
        for part in range(2):
            is_used[part] = False
            for i in range(PAIRS):
                is_used[part] |= templates[part, 0, i] != 0
            if is_used[part]:
                whiten(cells, spans, lags, 1 - 2 * part, templates[part], samples, weights[part])
            else:
                memset(&maps[part, 0, 0, 0], 0, 4 * rows * cells.shape[1])
        for turn in range(2):
            gain = size = 0
            for part in range(2):
                for i in range(PAIRS):
                    gain += weights[part, turn, i] * templates[part, turn, i]
                    size += fabs(weights[part, turn, i])
            gain = min(TYPICAL / gain, MAX_WEIGHT_SUM / size) if gain > 0 else 0
            for part in range(2):
                for i in range(PAIRS):
                    fixed[part][turn * PAIRS + i] = <int16_t>(2048 * gain * weights[part, turn, i])
            excess[2 * turn] = excess[2 * turn + 1] = 0
        # The rows are filtered as one run, borders and all, in stretches that stay in the cache.
        for y in range((length + SAMPLES - 1) // SAMPLES):
            start = y * SAMPLES
            for part in range(2):
                for i in range(PAIRS * is_used[part]):
                    add_pair(
                        &cells[pad, pad] + start, lags[i], 1 - 2 * part, fixed[part][i], fixed[part][PAIRS + i],
                        &maps[part, 0, 0, 0] + start, &maps[part, 1, 0, 0] + start, min(length - start, SAMPLES),
                    )
        for y in range(rows):
            start, width = spans[y, 0], spans[y, 1] - spans[y, 0]
            for turn in range(2):
                excess_sums(
                    &maps[0, turn, y, start], &maps[1, turn, y, start], &counted[y + pad, start + pad],
                    &excess[2 * turn], width,
                )
        excess[0] = TURN_FACTOR * excess[0] + TURN_MARGIN
        for i in range(1, 4):
            best = i if excess[i] > excess[best] else best
        for y in range(rows):
            start, width = spans[y, 0], spans[y, 1] - spans[y, 0]
            join_row(
                &maps[0, best // 2, y, start], &maps[1, best // 2, y, start], 1 - 2 * (best % 2),
                &out[y + pad, start + pad], width,
            )
