"""Response maps (local contrast, the residual of a linear predictor, and the body cue), and sums over them.

A map holds contrast, 1024 being the local mean. It has a border of PAD cells, and is zero off the cloth.
`spans` gives the cloth's start and stop column in each row, border not counted.
The lags, weights and margins here were set by trial on simulated cloth, the training halves and the discs.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

import numpy as np

from pickglass.kernels.pilling.pyramid import blur

from gauss_jordan cimport diagonalise
from memory cimport scratch
from rows cimport hot, in_i16, in_u16, out_i16, out_i32, out_i64, out_u8, out_u16

cpdef enum:
    PAD = 6  # cells: the longest lag
    RIM = 2  # cells at the picture's edge, which the blur cannot smooth
    TILE = 4  # cells a side, for the local mean

cdef enum:
    LAGS = 14
    EDGE = 5  # cells at the cloth's edge in which the weave's residual is damped
    WEAVE_SAMPLES = 4096  # cells to which the predictor is fitted
    SAMPLE_STRIDE = WEAVE_SAMPLES + 32  # no power of two, or the lags would share the cache's sets
    CHUNK = 16  # cells that are tested at once for being above a threshold
    BATCH = 2048  # cells above a threshold that are gathered before they are summed
    FULL_WEIGHT = 4080  # of a tile that is all cloth: the greatest value of a plane
    TARGET_MEAN = 1400  # a dim plane is scaled up to about this mean, so that 13 bits hold its reciprocal
    MAX_GAIN = 64

cdef double RIDGE = 1.02  # times the diagonal of the normal equations, for cloth with no pattern at all

# The predictor's offsets, each used with its opposite. They lie outside a pill's shadow, so as not to cancel it.
cdef extern from *:
    """
    static const int LAG_X[] = {4, 6, -6, -4, 4, 6, -4, -2, 0, 2, 4, -2, 0, 2};
    static const int LAG_Y[] = {0, 0, 2, 2, 2, 2, 4, 4, 4, 4, 4, 6, 6, 6};
    """
    const int LAG_X[LAGS]
    const int LAG_Y[LAGS]


cdef void clear_off_cloth(const int[:, ::1] spans, int16_t[:, ::1] out) noexcept nogil:
    cdef Py_ssize_t y, start, cleared = 0, stride = out.shape[1]
    for y in range(spans.shape[0]):
        start = (y + PAD) * stride + PAD
        memset(&out[0, 0] + cleared, 0, 2 * (start + spans[y, 0] - cleared))
        cleared = start + spans[y, 1]
    memset(&out[0, 0] + cleared, 0, 2 * (out.shape[0] * stride - cleared))


cdef hot add_row(in_u16 row, out_u16 sums, out_u16 counts, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        sums[x] += row[x]
        counts[x] += FULL_WEIGHT


cdef hot sum_rows(in_u16 row, Py_ssize_t stride, out_u16 sums, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        sums[x] = row[x] + row[x + stride] + row[x + 2 * stride] + row[x + 3 * stride]


cdef hot mean_of_tiles(in_u16 sums, out_u16 out, Py_ssize_t width) noexcept nogil:
    # Four sums are read as two uint32, whose halves cannot carry into each other.
    cdef Py_ssize_t x
    cdef uint32_t a, b
    for x in range(width):
        memcpy(&a, sums + 4 * x, 4)
        memcpy(&b, sums + 4 * x + 2, 4)
        out[x] = (((a + b) & 65535) + ((a + b) >> 16) + 8) >> 4


cdef void tile_means(
    const uint16_t[:, ::1] plane, const int[:, ::1] spans, uint16_t* sums, uint16_t[:, ::1] means,
    uint16_t[:, ::1] weights,
) noexcept nogil:
    """Each tile's mean with zero for cells off the cloth, and the share of it that is cloth, out of FULL_WEIGHT."""
    cdef Py_ssize_t tile, y, start, columns = means.shape[1]
    cdef uint16_t* counts = sums + TILE * columns
    for tile in range(means.shape[0]):
        y = TILE * tile
        if 0 < y <= plane.shape[0] - TILE and not memcmp(
            &spans[y - TILE, 0], &spans[y - TILE + 1, 0], 2 * (2 * TILE - 1) * sizeof(int)
        ):
            # These rows and the four above have one span, as is usual: the weights stay as they were.
            start = spans[y, 0]
            sum_rows(&plane[y, start], plane.shape[1], sums + start, spans[y, 1] - start)
            memcpy(&weights[tile, 0], &weights[tile - 1, 0], 2 * columns)
        else:
            memset(sums, 0, 4 * TILE * columns)
            for y in range(TILE * tile, min(TILE * tile + TILE, plane.shape[0])):
                start = spans[y, 0]
                add_row(&plane[y, start], sums + start, counts + start, spans[y, 1] - start)
            mean_of_tiles(counts, &weights[tile, 0], columns)
        mean_of_tiles(sums, &means[tile, 0], columns)


cdef inline uint16_t lerp_eighths(uint16_t a, uint16_t b, uint16_t share) noexcept nogil:
    # Linear interpolation, `share` eighths of the way from a to b.
    cdef uint16_t total = a * <uint16_t>(8 - share) + b * share + 4
    return total >> 3


cdef hot invert_row(in_u16 means, in_u16 weights, int32_t gain, out_u16 out, Py_ssize_t width) noexcept nogil:
    # The reciprocal of the local mean, in Q22: 1028 is 2 ** 22 / FULL_WEIGHT.
    # Both numbers are exact as floats, and IEEE division rounds alike on every CPU; no CPU divides vectors of integers.
    cdef Py_ssize_t x
    cdef int32_t quotient
    for x in range(width):
        quotient = <int32_t>(<float>(1028 * weights[x]) / <float>(gain * means[x] + 1))
        out[x] = min(quotient, 8191)


cdef hot upsample_row(in_u16 tile, out_u16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[4 * x] = lerp_eighths(tile[x], tile[x + 1], 5)
        out[4 * x + 1] = lerp_eighths(tile[x], tile[x + 1], 7)
        out[4 * x + 2] = lerp_eighths(tile[x + 1], tile[x + 2], 1)
        out[4 * x + 3] = lerp_eighths(tile[x + 1], tile[x + 2], 3)


cdef hot contrast_row(
    in_u16 row, in_u16 upper, in_u16 lower, uint16_t share, uint16_t gain, out_i16 out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t x
    cdef uint16_t level
    cdef int16_t ratio
    for x in range(width):
        level = min(row[x], <uint16_t>(4095 // gain)) * <uint16_t>(16 * gain)
        ratio = <int16_t>((<uint32_t>level * lerp_eighths(upper[x], lower[x], share)) >> 16) - 1024
        out[x] = min(ratio, <int16_t>1023)


def local_contrast(const uint16_t[:, ::1] plane, const int[:, ::1] spans):
    """The plane over its local mean (sigma about 4.5 cells), less one.

    The mean is a normalised convolution over the cloth alone, so the background leaves no halo.
    """
    cdef Py_ssize_t x, y, tile, start, rows = (plane.shape[0] + TILE - 1) // TILE
    cdef Py_ssize_t columns = (plane.shape[1] + TILE - 1) // TILE, width = TILE * columns
    result = np.empty((plane.shape[0] + 2 * PAD, plane.shape[1] + 2 * PAD), np.int16)
    memory = scratch(2 * (2 * width + columns + 2))
    cdef uint16_t* two_rows = <uint16_t*><char*>memory
    cdef uint16_t* inverse = two_rows + 2 * width
    cdef int16_t[:, ::1] out = result
    sums, shares = np.empty((rows, columns), np.uint16), np.empty((rows, columns), np.uint16)
    cdef uint16_t[:, ::1] means = sums, weights = shares
    with nogil:
        tile_means(plane, spans, two_rows, means, weights)
    means, weights = blur(sums), blur(shares)
    cdef int64_t level = 0, weight = 1
    cdef uint32_t gain
    with nogil:
        for y in range(0, rows, 2):
            for x in range(0, columns, 2):
                level += means[y, x]
                weight += weights[y, x]
        gain = min(max(TARGET_MEAN * weight // (FULL_WEIGHT * level + 1), 1), MAX_GAIN)
        for tile in range(-1, rows + 1):
            y = min(max(tile, 0), rows - 1)
            invert_row(&means[y, 0], &weights[y, 0], gain, &inverse[1], columns)
            inverse[0], inverse[columns + 1] = inverse[1], inverse[columns]
            upsample_row(&inverse[0], two_rows + (tile & 1) * width, columns)
            for y in range(max(TILE * tile - 2, 0), min(TILE * tile + 2, plane.shape[0])):
                start = spans[y, 0]
                contrast_row(
                    &plane[y, start], two_rows + (~tile & 1) * width + start, two_rows + (tile & 1) * width + start,
                    2 * (y - TILE * tile) + 5, gain, &out[y + PAD, start + PAD], spans[y, 1] - start,
                )
        clear_off_cloth(spans, out)
    return result


cdef hot add_pair(in_i16 a, in_i16 b, out_i16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        out[x] = <int16_t>(a[x] + b[x]) >> 1


cdef hot dot(in_i16 a, in_i16 b, out_i32 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef int32_t total = 0
    for x in range(width):
        total += a[x] * b[x]
    out[0] = total


cdef void fit_predictor(
    const int16_t[:, ::1] cells, const int[:, ::1] spans, int16_t* samples, int16_t* weights
) noexcept nogil:
    """The least-squares weights, in Q15, with which the lagged pairs predict a cell of this picture."""
    cdef Py_ssize_t i, j, y, x, start, width, offset, area = 0, count = 0, rows = spans.shape[0]
    cdef double normal[LAGS][LAGS + 1]
    cdef int32_t part
    cdef const int16_t* centre
    for y in range(rows):
        area += spans[y, 1] - spans[y, 0]
    cdef Py_ssize_t step = (area // WEAVE_SAMPLES + 1) | 1
    y = step // 2
    while y < rows:
        start = spans[y, 0]
        width = min(spans[y, 1] - start, WEAVE_SAMPLES - count)
        centre = &cells[y + PAD, start + PAD]
        for i in range(LAGS + 1):
            offset = LAG_Y[i] * cells.shape[1] + LAG_X[i] if i < LAGS else 0
            add_pair(centre + offset, centre - offset, samples + i * SAMPLE_STRIDE + count, width)
        count += width
        y += step
    for i in range(LAGS):
        for j in range(i, LAGS + 1):
            normal[i][j] = 0
            for x in range(0, count, 1024):  # more could overflow
                dot(samples + i * SAMPLE_STRIDE + x, samples + j * SAMPLE_STRIDE + x, &part, min(count - x, 1024))
                normal[i][j] += part
            if j < LAGS:
                normal[j][i] = normal[i][j]
        normal[i][i] = RIDGE * normal[i][i] + 1
    diagonalise(&normal[0][0], LAGS, LAGS + 1)
    for i in range(LAGS):
        weights[i] = <int16_t>(16384 * min(max(normal[i][LAGS] / normal[i][i], -1.0), 1.0))


cdef hot predict_row(in_i16 cell, Py_ssize_t stride, in_i16 weights, out_i16 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x, i, lag
    cdef int16_t pair, total
    for x in range(width):
        total = LAGS // 2  # each product is rounded down
        for i in range(LAGS):
            lag = LAG_Y[i] * stride + LAG_X[i]
            pair = 4 * (cell[x + lag] + cell[x - lag])
            total += <int16_t>((pair * weights[i]) >> 16)
        out[x] = (total >> 2) - cell[x]


cdef inline void damp(int16_t* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        row[x] -= row[x] >> 2


def weave_residual(const int16_t[:, ::1] cells, const int[:, ::1] spans):
    """How much darker each cell is than half of what the weave around it predicts."""
    cdef Py_ssize_t y, start, width, stride = cells.shape[1]
    cdef int16_t weights[LAGS]
    result, memory = np.empty((cells.shape[0], stride), np.int16), scratch(2 * (LAGS + 1) * SAMPLE_STRIDE)
    cdef int16_t[:, ::1] out = result
    cdef int16_t* samples = <int16_t*><char*>memory
    with nogil:
        fit_predictor(cells, spans, samples, weights)
        for y in range(PAD, PAD + spans.shape[0]):
            start, width = spans[y - PAD, 0] + PAD, spans[y - PAD, 1] - spans[y - PAD, 0]
            predict_row(&cells[y, start], stride, weights, &out[y, start], width)
            # Near the edge half the pairs are missing and some weave is left, so the response is cut by a quarter.
            if y < PAD + EDGE or y >= PAD + spans.shape[0] - EDGE or width < 2 * EDGE:
                damp(&out[y, start], width)
            else:
                damp(&out[y, start], EDGE)
                damp(&out[y, start + width - EDGE], EDGE)
        clear_off_cloth(spans, out)
    return result


cdef hot body_row(in_i16 shadow, out_i16 texture, Py_ssize_t width) noexcept nogil:
    # A pill's body is bright and smooth: its score is -(3/8 of the shadow + 7/32 of the roughness).
    cdef Py_ssize_t x
    for x in range(width):
        texture[x] = -(<int16_t>(3 * (shadow[x] >> 1) + texture[x] - (texture[x] >> 3)) >> 2)


cdef hot ring_maximum_row(
    in_i16 shadow, in_i16 body, Py_ssize_t stride, int16_t baseline, out_i16 out, Py_ssize_t width
) noexcept nogil:
    # Adds to each shadow the best body score on a ring of eight cells, about three cells away.
    cdef Py_ssize_t x
    cdef int16_t axial, diagonal
    for x in range(width):
        axial = max(max(body[x - 3], body[x + 3]), max(body[x - 3 * stride], body[x + 3 * stride]))
        diagonal = max(body[x - 2 * stride - 2], body[x - 2 * stride + 2])
        diagonal = max(diagonal, max(body[x + 2 * stride - 2], body[x + 2 * stride + 2]))
        out[x] = max(axial, diagonal) + shadow[x] - baseline


cdef hot sum_row(in_i16 row, out_i64 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef int32_t total = 0
    for x in range(width):
        total += row[x]
    out[0] += total


def body_response(const int16_t[:, ::1] shadows, int16_t[:, ::1] texture, const int[:, ::1] spans):
    """A shadow's depth, plus how bright and smooth the likeliest pill beside it is. Overwrites `texture`.

    Rougher cloth scores higher all over, so 1.5 times the mean score of every fifth row is taken off.
    """
    cdef Py_ssize_t y, row, start, width, area = 1, stride = shadows.shape[1]
    cdef int64_t total = 0
    cdef int16_t baseline
    result = np.empty((shadows.shape[0], stride), np.int16)
    cdef int16_t[:, ::1] out = result
    with nogil:
        body_row(&shadows[0, 0], &texture[0, 0], shadows.shape[0] * stride)
        for row in range(2, spans.shape[0], 5):
            y = row + PAD
            start, width = spans[y - PAD, 0] + PAD, spans[y - PAD, 1] - spans[y - PAD, 0]
            ring_maximum_row(&shadows[y, start], &texture[y, start], stride, 0, &out[y, start], width)
            sum_row(&out[y, start], &total, width)
            area += width
        baseline = 3 * total // (2 * area)
        for y in range(PAD, PAD + spans.shape[0]):
            start, width = spans[y - PAD, 0] + PAD, spans[y - PAD, 1] - spans[y - PAD, 0]
            ring_maximum_row(&shadows[y, start], &texture[y, start], stride, baseline, &out[y, start], width)
        clear_off_cloth(spans, out)
    return result


cdef hot flag_row(in_i16 cell, int16_t floor, out_u8 flags, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        flags[x] = cell[x] > floor


cdef hot peak_row(in_i16 cell, Py_ssize_t stride, out_i16 copy, out_i16 peaks, Py_ssize_t width) noexcept nogil:
    # Of equal neighbours, the first in reading order is the peak.
    cdef Py_ssize_t x
    cdef int16_t before, after, here
    for x in range(width):
        here = cell[x]
        before = max(max(cell[x - stride - 1], cell[x - stride]), max(cell[x - stride + 1], cell[x - 1]))
        after = max(max(cell[x + stride - 1], cell[x + stride]), max(cell[x + stride + 1], cell[x + 1]))
        copy[x] = here
        peaks[x] = here if here >= max(<int16_t>(before + 1), after) else 0


cdef hot ramp_row(in_i16 cell, int16_t low, int16_t high, out_i64 out, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    cdef int32_t total = 0
    cdef int16_t excess
    for x in range(width):
        excess = min(max(cell[x], low), high) - low
        total += excess
    out[0] += total


cdef inline bint any_flag(const uint8_t* flags) noexcept nogil:
    cdef uint64_t words[2]
    memcpy(words, flags, CHUNK)
    return (words[0] | words[1]) != 0


cdef hot greatest(in_i16 values, Py_ssize_t count, out_i16 out) noexcept nogil:
    cdef Py_ssize_t x
    cdef int16_t most = 0
    for x in range(count):
        most = max(most, values[x])
    out[0] = most


cdef void sum_ramps(
    int16_t* values, Py_ssize_t count, bint are_peaks, const int16_t[:, ::1] ramps, int64_t* sums
) noexcept nogil:
    """Adds the values to each ramp of their kind that starts above zero, and below the greatest of them."""
    cdef Py_ssize_t k
    cdef int16_t most
    greatest(values, count, &most)
    for k in range(ramps.shape[0]):
        if ramps[k, 0] == are_peaks and 0 < ramps[k, 1] < most:
            ramp_row(values, ramps[k, 1], ramps[k, 2], sums + k, count)


def ramp_sums(const int16_t[:, ::1] cells, const int[:, ::1] spans, const int16_t[:, ::1] ramps):
    """For each ramp (local maxima only?, low, high), the sum of clip(cell, low, high) - low over the cloth.

    A ramp from zero is summed over every third row. Also returns the number of cells in all rows, and in every third.
    """
    cdef Py_ssize_t x, y, k, start, width, first, area = 0, sampled = 0, stride = cells.shape[1]
    cdef Py_ssize_t last_row = spans.shape[0] - RIM - 1, room = stride + BATCH + CHUNK
    result, memory = np.zeros(ramps.shape[0], np.int64), scratch(7 * room)
    cdef int64_t[::1] sums = result
    cdef int16_t* values = <int16_t*><char*>memory
    cdef int16_t* peaks = values + room
    cdef int16_t* thirds = peaks + room
    cdef uint8_t* flags = <uint8_t*>(thirds + room)
    cdef Py_ssize_t kept = 0, kept_thirds = 0
    cdef const int16_t* row
    cdef int16_t floor = 32767
    with nogil:
        for k in range(ramps.shape[0]):
            if ramps[k, 1]:
                floor = min(floor, ramps[k, 1])
        for y in range(RIM, last_row + 1):
            start = max(spans[y, 0], RIM)
            width = max(min(spans[y, 1], stride - 2 * PAD - RIM) - start, 0)
            row = &cells[y + PAD, start + PAD]
            area += width
            if y % 3 == 0:
                memcpy(thirds + kept_thirds, row, 2 * width)
                sampled, kept_thirds = sampled + width, kept_thirds + width
            # Pills are sparse: only the stretches that rise above the lowest ramp are gathered, and summed in batches.
            flag_row(row, floor, flags, (width + CHUNK - 1) & -CHUNK)
            memset(flags + width, 0, CHUNK)
            x = 0
            while x < width:
                first = x
                while x < width and any_flag(flags + x):
                    x += CHUNK
                if x > first:
                    peak_row(row + first, stride, values + kept, peaks + kept, x - first)
                    kept += min(x, width) - first
                x += CHUNK
            if kept >= BATCH or y == last_row:
                sum_ramps(values, kept, False, ramps, &sums[0])
                sum_ramps(peaks, kept, True, ramps, &sums[0])
                kept = 0
            if kept_thirds >= BATCH or y == last_row:
                for k in range(ramps.shape[0]):
                    if not ramps[k, 1]:
                        ramp_row(thirds, 0, ramps[k, 2], &sums[k], kept_thirds)
                kept_thirds = 0
    return result, area, sampled
