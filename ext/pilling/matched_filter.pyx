"""A matched filter that is whitened by the picture's own covariance (Capon's minimum-variance filter, 1969).

It has 5x5 taps. Each tap is paired with its opposite: their means are the even part of a patch, and their
half-differences the odd part. The two are uncorrelated in a texture, so each is whitened alone.
Maps and spans are as in pill_maps.pyx.
"""

from libc.math cimport fabs, sqrtf
from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memset

import numpy as np

from gauss_jordan cimport diagonalise
from memory cimport scratch
from rows cimport hot, in_i16, in_i32, out_i16, out_i32, out_i64

cpdef enum:
    SIDE = 5
    PAIRS = 13  # in reading order, up to the centre, which is its own opposite
    TYPICAL = 400  # the response to the template itself

cdef enum:
    SAMPLES = 2048  # patches from which the covariance is taken
    ROUNDING = PAIRS // 2  # makes up for products that are rounded down
    SAMPLE_STRIDE = SAMPLES + 32  # no power of two, or the pairs would share the cache's sets
    VECTOR = 16  # a row is filtered in whole vectors, which reach into the map's border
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


cdef hot products(in_i16 rows, Py_ssize_t count, out_i32 out) noexcept nogil:
    cdef Py_ssize_t x, j
    cdef int32_t total
    for j in range(count):
        total = 0
        for x in range(CHUNK):
            total += rows[x] * rows[j * SAMPLE_STRIDE + x]
        out[j] = total


cdef void whiten(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, const int32_t* lags, int16_t sign,
    const int16_t* templates, int16_t* samples, double* weights,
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
            pair_row(&cells[y + pad, spans[y, 0] + pad], lags[i], sign, samples + i * SAMPLE_STRIDE + count, width)
        count += width
        y += step
    for i in range(PAIRS):
        memset(samples + i * SAMPLE_STRIDE + count, 0, 2 * (SAMPLES - count))
    for i in range(PAIRS):
        for j in range(i, PAIRS):
            normal[i][j] = 0
        for x in range(SAMPLES // CHUNK):
            products(samples + i * SAMPLE_STRIDE + x * CHUNK, PAIRS - i, sums)
            for j in range(i, PAIRS):
                normal[i][j] += sums[j - i]
                normal[j][i] = normal[i][j]
        normal[i][PAIRS], normal[i][PAIRS + 1] = templates[i], templates[PAIRS + i]
        trace += normal[i][i]
    for i in range(PAIRS):
        normal[i][i] += LOADING * trace / PAIRS + VARIANCE_FLOOR * (count + 1)
    diagonalise(&normal[0][0], PAIRS, PAIRS + 2)
    for i in range(PAIRS):
        weights[i], weights[PAIRS + i] = normal[i][PAIRS] / normal[i][i], normal[i][PAIRS + 1] / normal[i][i]


cdef hot filter_row(
    in_i16 cell, in_i32 lags, int16_t sign, in_i16 weights, out_i16 upright, out_i16 turned, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x, i
    cdef int16_t pair, first, second
    for x in range((width + VECTOR - 1) & -VECTOR):
        first = second = ROUNDING
        for i in range(PAIRS):
            pair = 16 * <int16_t>(cell[x + lags[i]] + sign * cell[x - lags[i]])
            first += <int16_t>((pair * weights[i]) >> 16)
            second += <int16_t>((pair * weights[PAIRS + i]) >> 16)
        upright[x], turned[x] = first, second


cdef hot excess_sums(
    in_i16 even, in_i16 odd, in_i16 likely, int16_t least, out_i64 sums, Py_ssize_t width
) noexcept nogil:
    # By how much the responses exceed half a pill: to the template, and to it turned by half a circle.
    cdef Py_ssize_t x
    cdef int32_t plus = 0, minus = 0
    cdef int16_t counted
    for x in range(width):
        counted = -<int16_t>(likely[x] > least)
        plus += <int16_t>(counted & max(<int16_t>(even[x] + odd[x] - TYPICAL // 2), <int16_t>0))
        minus += <int16_t>(counted & max(<int16_t>(even[x] - odd[x] - TYPICAL // 2), <int16_t>0))
    sums[0] += plus
    sums[1] += minus


cdef hot join_row(in_i16 even, in_i16 odd, int16_t sign, out_i16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = even[x] + sign * odd[x]


cdef struct Filter:
    int32_t lags[PAIRS]
    int16_t weights[2][2 * PAIRS]  # even or odd; upright and then turned, in Q11
    bint is_used[2]


cdef void design(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, Py_ssize_t spacing, const int16_t[:, :, ::1] templates,
    int16_t* samples, Filter* out,
) noexcept nogil:
    """Whitens both parts, and scales them so that the template itself gives TYPICAL."""
    cdef Py_ssize_t i, part, turn
    cdef double weights[2][2 * PAIRS]
    cdef double gain, size
    memset(weights, 0, sizeof(weights))
    for i in range(PAIRS):
        out.lags[i] = spacing * ((i // SIDE - SIDE // 2) * cells.shape[1] + i % SIDE - SIDE // 2)
    for part in range(2):
        out.is_used[part] = False
        for i in range(PAIRS):
            out.is_used[part] |= templates[part, 0, i] != 0
        if out.is_used[part]:
            whiten(cells, spans, out.lags, 1 - 2 * part, &templates[part, 0, 0], samples, weights[part])
    for turn in range(2):
        gain = size = 0
        for part in range(2):
            for i in range(PAIRS):
                gain += weights[part][turn * PAIRS + i] * templates[part, turn, i]
                size += fabs(weights[part][turn * PAIRS + i])
        gain = min(TYPICAL / gain, MAX_WEIGHT_SUM / size) if gain > 0 else 0
        for part in range(2):
            for i in range(turn * PAIRS, (turn + 1) * PAIRS):
                out.weights[part][i] = <int16_t>(2048 * gain * weights[part][i])


cdef void apply(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, const Filter* own, const int16_t[:, ::1] likely,
    int16_t least, Py_ssize_t quarter, int16_t* rows, int16_t[:, ::1] out, int64_t* excess,
) noexcept nogil:
    """Writes the response at one quarter turn, and adds to the `excess` of all four. `rows` has four of zeros."""
    cdef Py_ssize_t y, part, turn, start, width, pad = (cells.shape[0] - spans.shape[0]) // 2
    cdef Py_ssize_t room = cells.shape[1] + VECTOR
    for y in range(spans.shape[0]):
        start, width = spans[y, 0] + pad, spans[y, 1] - spans[y, 0]
        for part in range(2):
            if own.is_used[part]:
                filter_row(
                    &cells[y + pad, start], own.lags, 1 - 2 * part, own.weights[part], rows + part * room,
                    rows + (2 + part) * room, width,
                )
        for turn in range(2):
            excess_sums(
                rows + 2 * turn * room, rows + (2 * turn + 1) * room, &likely[y + pad, start], least,
                excess + 2 * turn, width,
            )
        turn = quarter // 2
        join_row(
            rows + 2 * turn * room, rows + (2 * turn + 1) * room, 1 - 2 * (quarter % 2), &out[y + pad, start], width
        )


def respond(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, Py_ssize_t spacing, const int16_t[:, :, ::1] templates,
    const int16_t[:, ::1] likely, int16_t least,
):
    """How much of the template lies at each cell, out of TYPICAL. The taps are `spacing` cells apart.

    `templates` is shaped (even or odd, upright or turned by a right angle, pair). Of its four quarter turns, the
    upright one is used unless another fits far better, at the cells where the map `likely` is above `least`.
    """
    cdef Py_ssize_t i, best = 0, length = 4 * (cells.shape[1] + VECTOR)
    cdef Filter own
    cdef int64_t[4] excess = [0, 0, 0, 0]
    result, memory = np.zeros((cells.shape[0], cells.shape[1]), np.int16), scratch(2 * (length + PAIRS * SAMPLE_STRIDE))
    cdef int16_t[:, ::1] out = result
    cdef int16_t* rows = <int16_t*><char*>memory
    with nogil:
        design(cells, spans, spacing, templates, rows + length, &own)
        memset(rows, 0, 2 * length)
        apply(cells, spans, &own, likely, least, 0, rows, out, excess)
        excess[0] = TURN_FACTOR * excess[0] + TURN_MARGIN
        for i in range(1, 4):
            best = i if excess[i] > excess[best] else best
        if best:
            apply(cells, spans, &own, likely, least, best, rows, out, excess)
    return result


def confirm(const int16_t[:, ::1] likely, int16_t certain, int16_t most, int16_t[:, ::1] matches):
    """Turns each match, clipped to 0 to `most`, into its geometric mean with `likely`, which is out of `certain`."""
    cdef Py_ssize_t x
    cdef const int16_t* first = &likely[0, 0]
    cdef int16_t* second = &matches[0, 0]
    cdef float scale = TYPICAL / <double>certain
    with nogil:
        for x in range(matches.shape[0] * matches.shape[1]):
            # A square root rounds alike on every CPU.
            second[x] = <int16_t>sqrtf(first[x] * min(max(second[x], 0), most) * scale) if first[x] else 0
