# distutils: define_macros=PG_LONG_ROWS
# distutils: extra_compile_args=-funroll-loops
"""Runs a plan of integer filters over a window of cloth. tasks/defects/filter_bank.py writes the plans.

All planes lie in one int16 arena, with zeros around them and between their rows, so that a filter is one long loop
over a plane and a mask restores the zeros. Every plane that is read holds values within LIMIT of zero: sixteen of them
then add up in 16 bits. Loops run on into the padding, to the end of a BLOCK, so that none has a scalar remainder.
"""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from rows cimport hot, in_i16, in_i32, out_i16, out_i32

cdef enum:
    LIMIT = 2047
    MAX_SIDE = 512
    SAMPLED_FROM = 96  # rows, from which a plane's mean is taken from a third of them

cpdef enum Size:
    BLOCK = 32  # cells: whole vectors on any processor

cpdef enum Op:
    DETREND, SUBTRACT_LAGS, HALVE_MAGNITUDE, HALVE_X, HALVE_Y, SMOOTH
    BANDPASS, LINE, EDGE, EXTREMES  # each of these also finds its target's extremes
    MEASURE  # follows one of those

cdef struct Step:
    int32_t op, source, target, mask, width, height, stride
    int32_t args[4]


cdef inline Py_ssize_t whole_blocks(Py_ssize_t count) noexcept nogil:
    return count + <Py_ssize_t>BLOCK - 1 & -<Py_ssize_t>BLOCK


cdef inline int16_t clamped(int16_t value) noexcept nogil:
    cdef int16_t high = LIMIT, low = -LIMIT
    return max(min(value, high), low)


cdef inline int16_t partners(const int16_t* at, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c, Py_ssize_t d) noexcept nogil:
    """The sum of the values at four offsets, forward and back."""
    return at[a] + at[-a] + at[b] + at[-b] + at[c] + at[-c] + at[d] + at[-d]


include "lighting.pxi"
include "lags.pxi"


cdef inline int16_t binomial(int16_t a, int16_t b, int16_t c, int16_t d) noexcept nogil:
    """The [1 3 3 1] / 8 filter, rounded."""
    cdef int16_t total = a + 3 * (b + c) + d + 4
    return total >> 3


cdef hot halve_x(in_i16 plane, in_i16 mask, out_i16 out, const Step* step) noexcept nogil:
    """args[0] is the source's stride. If that is twice the target's, the whole plane is taken as one row."""
    cdef Py_ssize_t i, y, stride = step.stride, source_stride = step.args[0], rows = step.height
    cdef Py_ssize_t count = min(whole_blocks(step.width), stride)
    cdef const int16_t* row
    if source_stride == 2 * stride:
        rows, count = 1, whole_blocks(stride * rows)
    for y in range(rows):
        row = plane + y * source_stride
        for i in range(count):
            out[y * stride + i] = binomial(row[2 * i - 1], row[2 * i], row[2 * i + 1], row[2 * i + 2]) & mask[i]


cdef hot halve_y(in_i16 plane, out_i16 out, Py_ssize_t stride, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t x, y, i
    for y in range(height):
        for x in range(stride):
            i = 2 * y * stride + x
            out[y * stride + x] = binomial(plane[i - stride], plane[i], plane[i + stride], plane[i + 2 * stride])


cdef hot halve_magnitude(in_i16 plane, out_i16 out, Py_ssize_t stride, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t x, y, i
    for y in range(height):
        for x in range(stride):
            i = 2 * y * stride + x
            out[y * stride + x] = binomial(
                abs(plane[i - stride]), abs(plane[i]), abs(plane[i + stride]), abs(plane[i + 2 * stride])
            )


cdef inline int16_t triangle(const int16_t* at, Py_ssize_t step) noexcept nogil:
    """The [1 2 3 4 3 2 1] / 16 filter, rounded."""
    cdef int16_t total = (
        at[-3 * step] + at[3 * step] + 2 * (at[-2 * step] + at[2 * step]) + 3 * (at[-step] + at[step]) + 4 * at[0] + 8
    )
    return total >> 4


cdef hot smooth(in_i16 plane, out_i16 out, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = triangle(plane + i, step)


cdef hot bandpass(
    in_i16 plane, in_i16 centre, in_i16 mask, out_i16 out, Py_ssize_t step, Py_ssize_t count, int16_t* found
) noexcept nogil:
    """Centre minus surround: `centre` less the triangle filter of `plane`."""
    cdef Py_ssize_t i
    cdef int16_t high = 0, low = 0
    for i in range(whole_blocks(count)):
        out[i] = clamped(centre[i] - triangle(plane + i, step)) & mask[i]
        high, low = max(high, out[i]), min(low, out[i])
    found[0], found[1] = high, low


cdef hot line(
    in_i16 plane, in_i16 mask, out_i16 out, const int32_t* at, Py_ssize_t count, int16_t* found
) noexcept nogil:
    cdef Py_ssize_t i, a = at[0], b = at[1], c = at[2], d = at[3]
    cdef int16_t high = 0, low = 0
    for i in range(whole_blocks(count)):
        out[i] = plane[i] + partners(plane + i, a, b, c, d) & mask[i]
        high, low = max(high, out[i]), min(low, out[i])
    found[0], found[1] = high, low


cdef hot edge(in_i16 plane, in_i16 mask, out_i16 out, Py_ssize_t step, Py_ssize_t count, int16_t* found) noexcept nogil:
    cdef Py_ssize_t i
    cdef int16_t high = 0, low = 0
    for i in range(whole_blocks(count)):
        out[i] = (plane[i + step] + plane[i + 2 * step] - plane[i - step] - plane[i - 2 * step]) & mask[i]
        high, low = max(high, out[i]), min(low, out[i])
    found[0], found[1] = high, low


cdef hot extremes(in_i16 plane, Py_ssize_t count, int16_t* found) noexcept nogil:
    """The maximum and the minimum, or zero. Two halves are read at once, so that neither waits for its last result."""
    cdef Py_ssize_t i, half = whole_blocks((count + 1) // 2), second = whole_blocks(count) - half
    cdef int16_t high = 0, low = 0, other_high = 0, other_low = 0
    for i in range(half):
        high, low = max(high, plane[i]), min(low, plane[i])
        other_high, other_low = max(other_high, plane[second + i]), min(other_low, plane[second + i])
    found[0], found[1] = max(high, other_high), min(low, other_low)


cdef hot add_magnitudes(in_i16 plane, Py_ssize_t count, int16_t ceiling, int64_t* out) noexcept nogil:
    """Two halves at once, since two values of at most 9 * LIMIT add up in 16 bits. An odd last cell is padding."""
    cdef int16_t one, other
    cdef int32_t total = 0  # cannot overflow: a call has under 96 rows
    cdef Py_ssize_t i, half = count // 2
    for i in range(half):
        one, other = abs(plane[i]), abs(plane[half + i])
        total += <uint16_t>(min(one, ceiling) + min(other, ceiling))
    out[0] += total


cdef int64_t mean_magnitude(const int16_t* plane, const Step* step, int16_t ceiling) noexcept nogil:
    """Times 16, with each value clipped at `ceiling`. A tall plane is sampled, 8 rows in every 24."""
    cdef int run = step.height if step.height < SAMPLED_FROM else 8, y = 0, rows = 0, count
    cdef int64_t total = 0
    while y < step.height:
        count = min(run, step.height - y)
        add_magnitudes(plane + y * step.stride, count * step.stride, ceiling, &total)
        rows += count
        y += 3 * run
    return 16 * total // (rows * step.width)


cdef void measure(const int16_t* plane, const Step* step, const int16_t* found, int64_t* out) noexcept nogil:
    """Times 16: highest, lowest negated, mean magnitude, and that mean with outliers clipped at twice it."""
    out[0], out[1] = 16 * found[0], -16 * found[1]
    out[2] = mean_magnitude(plane, step, 32767)
    out[3] = mean_magnitude(plane, step, min(out[2] // 8 + 1, 32767))


cdef void look_up(const uint8_t* row, const int16_t* pairs, int16_t* out, Py_ssize_t width) noexcept nogil:
    """Two pixels at a time, since no vector instruction does this."""
    cdef Py_ssize_t x
    cdef uint16_t pair
    for x in range(width // 2):
        memcpy(&pair, row + 2 * x, sizeof(pair))
        memcpy(out + 2 * x, pairs + 2 * <Py_ssize_t>pair, 2 * sizeof(int16_t))
    out[width - 1] = pairs[2 * 0x0101 * row[width - 1]]


def run(
    const uint8_t[:, :] window,
    const int16_t[::1] pairs,
    const int32_t[:, :, ::1] lags,
    const int32_t[:, ::1] steps,
    const int16_t[::1] masks,
    int16_t[::1] arena,
    int64_t[:, ::1] statistics,
):
    """Loads the window into the first step's target, then takes the steps. Its rows are contiguous.

    `pairs` holds the values of two greys, for each pair of them read as one uint16.
    """
    cdef const Step* step = <const Step*>&steps[0, 0]
    cdef const int16_t* mask
    cdef int16_t* source
    cdef int16_t* target
    cdef int16_t found[2]
    cdef Py_ssize_t i, count
    with nogil:
        for i in range(step.height):
            look_up(&window[i, 0], &pairs[0], &arena[step.target + i * step.stride], step.width)
        for i in range(steps.shape[0]):
            step = <const Step*>&steps[i, 0]
            source, target, mask = &arena[step.source], &arena[step.target], &masks[step.mask]
            count = step.stride * step.height
            if step.op == DETREND:
                detrend(target, step)
            elif step.op == SUBTRACT_LAGS:
                subtract_lags(source, target, step, &lags[step.args[0], 0, 0])
            elif step.op == HALVE_MAGNITUDE:
                halve_magnitude(source, target, step.stride, step.height)
            elif step.op == HALVE_X:
                halve_x(source, mask, target, step)
            elif step.op == HALVE_Y:
                halve_y(source, target, step.stride, step.height)
            elif step.op == SMOOTH:
                smooth(source, target, step.args[0], count)
            elif step.op == BANDPASS:
                bandpass(source, &arena[step.args[1]], mask, target, step.args[0], count, found)
            elif step.op == LINE:
                line(source, mask, target, step.args, count, found)
            elif step.op == EDGE:
                edge(source, mask, target, step.args[0], count, found)
            elif step.op == EXTREMES:
                extremes(source, count, found)
            else:
                measure(source, step, found, &statistics[step.args[0], 0])


def erase(
    const int32_t[:, ::1] planes, const int32_t[:, ::1] footprints, box, int16_t[::1] arena, int64_t[:, ::1] peaks
):
    """Zeroes a box (left, top, right, bottom, in px) in each plane, and its `footprints` (x, y) of cells about it.

    A plane is (start, width, height, stride, x level, y level). `peaks` become those of what is left.
    """
    cdef int left, top, right, bottom, first, last, stop, y
    cdef const int32_t* plane
    cdef int16_t found[2]
    cdef Py_ssize_t i
    left, top, right, bottom = box
    with nogil:
        for i in range(planes.shape[0]):
            plane = &planes[i, 0]
            first = max((left >> plane[4]) - footprints[i, 0], 0)
            last = min((right >> plane[4]) + footprints[i, 0] + 1, plane[1])
            stop = min((bottom >> plane[5]) + footprints[i, 1] + 1, plane[2])
            for y in range(max((top >> plane[5]) - footprints[i, 1], 0), stop):
                memset(&arena[plane[0] + y * plane[3] + first], 0, 2 * max(last - first, 0))
            extremes(&arena[plane[0]], plane[2] * plane[3], found)
            peaks[i, 0], peaks[i, 1] = 16 * found[0], -16 * found[1]
