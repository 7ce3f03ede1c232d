# distutils: define_macros=PG_LONG_ROWS
"""The features of each cell of 4x4 px at one pyramid level: spots, ridges, texture, and how busy the surround is.

Every plane has a margin that repeats its edge, so that a filter is one loop over rows laid end to end. A mirrored
margin would turn each shape that the frame cuts into a spot or a line.
"""

from libc.stdint cimport int16_t, int32_t
from libc.stdlib cimport abs, calloc, free
from libc.string cimport memcpy, memset

from rows cimport hot, in_i16, in_i32, out_i16


cpdef enum Feature:
    BRIGHT_RIDGE
    DARK_RIDGE
    RANGE
    LEVEL
    BRIGHT_SPOT
    DARK_SPOT
    ENERGY
    FINEST_ENERGY
    NEAR_RANGE
    ABOVE_NEAR
    BELOW_NEAR
    ABOVE_MEDIAN
    BELOW_MEDIAN
    HUE_CHANGE
    RED
    BLUE
    INSIDE
    BRIGHT_LINE
    DARK_LINE
    DISTANCE
    NEAR_DISTANCE
    FAR_DISTANCE
    LINE_DISTANCE
    FINER_DISTANCE
    ABOVE_MATCH
    BELOW_MATCH
    MISMATCH
    PLACE  # and the next three: the first four features, against those taught at this place of the frame
    NEAR_PLACE = PLACE + 4
    FEATURES

cdef enum:
    CELL = 4
    MARGIN = 10  # px or cells: a ridge filter reaches 6 along and 3 across
    DIRECTIONS = 8
    LINE_TAPS = 7
    RING_TAPS = 16
    LOG_SIZE = 4096
    # Added before a logarithm, in units of tone: about two grey levels, and a fifth of one for a sum of 16 px.
    CONTRAST_FLOOR = 6
    ENERGY_FLOOR = 10
    INSIDE_UNIT = 64  # INSIDE is this, but 0 along the frame's edge

# (dx, dy) of the first three taps of a line in each direction, and of its flanks.
cdef int[DIRECTIONS][3][2] ARMS = [
    [[1, 0], [2, 0], [3, 0]], [[1, 0], [2, 1], [3, 1]], [[1, 1], [2, 2], [3, 3]], [[0, 1], [1, 2], [1, 3]],
    [[0, 1], [0, 2], [0, 3]], [[0, 1], [-1, 2], [-1, 3]], [[-1, 1], [-2, 2], [-3, 3]], [[-1, 0], [-2, 1], [-3, 1]],
]
cdef int[DIRECTIONS][2] FLANKS = [[0, 3], [-1, 3], [-2, 2], [-3, 1], [3, 0], [3, 1], [2, 2], [1, 3]]
cdef int[DIRECTIONS][2] NEAR_RING = [[0, 2], [-1, 2], [-2, 1], [2, 0], [2, 1], [1, 2], [0, 2], [0, 2]]
cdef int[DIRECTIONS][2] NEIGHBOURS = [[0, 1], [-1, 1], [1, 0], [1, 1], [0, 0], [0, 0], [0, 0], [0, 0]]


cdef struct Grid:
    Py_ssize_t width, height, stride
    Py_ssize_t count  # from the first value to the last, with the margins between rows
    Py_ssize_t size
    int16_t* memory


cdef Grid new_grid(Py_ssize_t width, Py_ssize_t height, int planes) except *:
    cdef Py_ssize_t stride = width + 2 * MARGIN, size = (height + 2 * MARGIN) * stride
    cdef int16_t* memory = <int16_t*>calloc(planes * size, sizeof(int16_t))
    if memory == NULL:
        raise MemoryError
    return Grid(width, height, stride, (height - 1) * stride + width, size, memory)


cdef inline int16_t* plane_of(Grid* grid, int index) noexcept nogil:
    return grid.memory + index * grid.size + MARGIN * grid.stride + MARGIN


cdef void pad(Grid* grid, int16_t* plane, Py_ssize_t width, Py_ssize_t height) noexcept nogil:
    """Repeats the edge of the first `width` by `height` values over the rest of the plane."""
    cdef Py_ssize_t x, y
    cdef int16_t* row
    for y in range(height):
        row = plane + y * grid.stride
        for x in range(1, MARGIN + 1):
            row[-x] = row[0]
        for x in range(width, grid.width + MARGIN):
            row[x] = row[width - 1]
    row = plane - MARGIN
    for y in range(1, MARGIN + 1):
        memcpy(row - y * grid.stride, row, grid.stride * sizeof(int16_t))
    for y in range(height, grid.height + MARGIN):
        memcpy(row + y * grid.stride, row + (height - 1) * grid.stride, grid.stride * sizeof(int16_t))


cdef inline int16_t* padded(Grid* grid, int16_t* plane) noexcept nogil:
    pad(grid, plane, grid.width, grid.height)
    return plane


cdef void load(Grid* grid, const int16_t[:, :] source, int16_t* plane) noexcept nogil:
    cdef Py_ssize_t x, y
    for y in range(source.shape[0]):
        if source.strides[1] == sizeof(int16_t):
            memcpy(plane + y * grid.stride, &source[y, 0], source.shape[1] * sizeof(int16_t))
        else:
            for x in range(source.shape[1]):
                plane[y * grid.stride + x] = source[y, x]
    pad(grid, plane, source.shape[1], source.shape[0])


cdef void store(Grid* grid, const int16_t* plane, int shift, int16_t[:, :, ::1] out, Feature feature) noexcept nogil:
    cdef Py_ssize_t x, y
    for y in range(grid.height):
        for x in range(grid.width):
            out[y, x, <int>feature] = plane[y * grid.stride + x] >> shift


cdef hot clip(out_i16 plane, int16_t most, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int16_t least = 0
    for i in range(count):
        plane[i] = min(max(plane[i], least), most)


cdef int16_t* logged(Grid* grid, int16_t* plane, int floor, const int16_t* logs) noexcept nogil:
    """In place: the logarithm of each positive part, plus the floor."""
    cdef Py_ssize_t x, y
    cdef int16_t* row
    clip(plane, LOG_SIZE - 1 - floor, grid.count)
    for y in range(grid.height):
        row = plane + y * grid.stride
        for x in range(grid.width):
            row[x] = logs[floor + <Py_ssize_t>row[x]]
    return plane


cdef hot smooth(in_i16 plane, Py_ssize_t stride, out_i16 out, Py_ssize_t count) noexcept nogil:
    """The 3x3 binomial mean, of values up to 2047."""
    cdef Py_ssize_t i
    cdef int16_t total
    for i in range(count):
        total = plane[i - stride - 1] + plane[i - stride + 1] + plane[i + stride - 1] + plane[i + stride + 1] + 8
        total += 2 * (plane[i - stride] + plane[i + stride] + plane[i - 1] + plane[i + 1]) + 4 * plane[i]
        out[i] = total >> 4


cdef hot combine(in_i16 one, int16_t sign, in_i16 other, int16_t other_sign, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = sign * one[i] + other_sign * other[i]


cdef hot add_differences(in_i16 one, in_i16 other, int16_t keep, out_i16 out, Py_ssize_t count) noexcept nogil:
    """The absolute differences, added to `out` if `keep` is 1."""
    cdef Py_ssize_t i
    cdef int16_t difference
    for i in range(count):
        difference = one[i] - other[i]
        out[i] = keep * out[i] + abs(difference)


cdef hot ring_extremes(in_i16 plane, in_i32 taps, out_i16 highs, out_i16 lows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int tap
    cdef int16_t high, low
    for i in range(count):
        high = low = plane[i + taps[0]]
        for tap in range(1, RING_TAPS):
            high, low = max(high, plane[i + taps[tap]]), min(low, plane[i + taps[tap]])
        highs[i], lows[i] = high, low


cdef void around(Grid* grid, const int16_t* plane, int[DIRECTIONS][2] ring, int16_t* highs, int16_t* lows) noexcept nogil:
    """The maximum and the minimum on a ring round each value. `ring` holds half of it."""
    cdef int32_t taps[RING_TAPS]
    cdef int i
    for i in range(DIRECTIONS):
        taps[2 * i] = ring[i][1] * grid.stride + ring[i][0]
        taps[2 * i + 1] = -taps[2 * i]
    ring_extremes(plane, taps, highs, lows, grid.count)


cdef hot sum_taps(in_i16 plane, Py_ssize_t a, Py_ssize_t b, Py_ssize_t c, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int16_t total
    for i in range(count):
        total = plane[i] + plane[i - a] + plane[i + a] + plane[i - b] + plane[i + b] + plane[i - c] + plane[i + c]
        out[i] = total >> 3


cdef void along(Grid* grid, const int16_t* plane, int direction, int step, int16_t* out) noexcept nogil:
    """An eighth of the sum of LINE_TAPS values, `step` apart. It also fills three rows and columns of the margin."""
    cdef Py_ssize_t[3] taps
    cdef Py_ssize_t beyond = 3 * grid.stride + 3
    cdef int i
    for i in range(3):
        taps[i] = step * (ARMS[direction][i][1] * grid.stride + ARMS[direction][i][0])
    sum_taps(plane - beyond, taps[0], taps[1], taps[2], out - beyond, grid.count + 2 * beyond)


cdef hot keep_maximum(in_i16 plane, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = max(out[i], plane[i])


cdef void strongest_line(Grid* grid, const int16_t* plane, int16_t* scratch, int16_t* out) noexcept nogil:
    cdef int direction
    along(grid, plane, 0, 1, out)
    for direction in range(1, DIRECTIONS):
        along(grid, plane, direction, 1, scratch)
        keep_maximum(scratch, out, grid.count)


cdef hot median_of_five(in_i16 plane, Py_ssize_t step, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef int16_t a, b, c, d, low, high
    for i in range(count):
        a, b, c, d = plane[i - 2 * step], plane[i - step], plane[i + step], plane[i + 2 * step]
        low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
        out[i] = max(min(low, high), min(max(low, high), plane[i]))


cdef void median(Grid* grid, const int16_t* plane, int16_t* scratch, int16_t* out) noexcept nogil:
    """The median down of the medians across, over 5x5 values (Narendra, 1981)."""
    median_of_five(plane - 2 * grid.stride, 1, scratch - 2 * grid.stride, grid.count + 4 * grid.stride)
    median_of_five(scratch, grid.stride, out, grid.count)


cdef hot fold_rows(in_i16 plane, Py_ssize_t stride, bint adds, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = folded(plane[i], plane[i + stride], plane[i + 2 * stride], plane[i + 3 * stride], adds)


cdef hot fold_columns(in_i16 row, bint adds, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = folded(row[CELL * i], row[CELL * i + 1], row[CELL * i + 2], row[CELL * i + 3], adds)


cdef inline int16_t folded(int16_t a, int16_t b, int16_t c, int16_t d, bint adds) noexcept nogil:
    return <int16_t>(a + b + c + d) if adds else max(max(a, b), max(c, d))


cdef int16_t* pooled(Grid* pixels, const int16_t* plane, bint adds, Grid* cells, int16_t* out) noexcept nogil:
    """Each cell's sum, or else its maximum."""
    cdef Py_ssize_t y
    cdef int16_t* row = pixels.memory  # the top margin of the first plane, which `pad` refills before it is read
    for y in range(cells.height):
        fold_rows(plane + CELL * y * pixels.stride, pixels.stride, adds, row, pixels.width)
        fold_columns(row, adds, out + y * cells.stride, cells.width)
    return out


cdef hot fold_excess(
    in_i16 plane, in_i16 one, in_i16 other, Py_ssize_t stride, out_i16 above, out_i16 below, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i, y, at
    cdef int16_t over, under
    for i in range(count):
        over = under = 0
        for y in range(CELL):
            at = i + y * stride
            over = max(over, <int16_t>(plane[at] - max(one[at], other[at])))
            under = max(under, <int16_t>(min(one[at], other[at]) - plane[at]))
        above[i], below[i] = over, under


cdef void excess(
    Grid* pixels, const int16_t* plane, const int16_t* one, const int16_t* other, Grid* cells, int first
) noexcept nogil:
    """In each cell, the most by which the plane lies above both others, and below both: cell planes `first` and next."""
    cdef Py_ssize_t y, at
    cdef int16_t* above = pixels.memory  # as in `pooled`
    cdef int16_t* below = above + pixels.stride
    for y in range(cells.height):
        at = CELL * y * pixels.stride
        fold_excess(plane + at, one + at, other + at, pixels.stride, above, below, pixels.width)
        fold_columns(above, False, plane_of(cells, first) + y * cells.stride, cells.width)
        fold_columns(below, False, plane_of(cells, first + 1) + y * cells.stride, cells.width)


cdef void spots(Grid* pixels, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out) noexcept nogil:
    """Leaves each cell's maximum, negated minimum and sum in the first three planes of `cells`."""
    cdef int16_t* a = plane_of(pixels, 0)
    cdef int16_t* b = plane_of(pixels, 1)
    cdef int16_t* smoothed = plane_of(pixels, 2)
    around(pixels, smoothed, FLANKS, a, b)
    excess(pixels, smoothed, a, b, cells, 3)
    store(cells, logged(cells, plane_of(cells, 3), CONTRAST_FLOOR, logs), 0, out, BRIGHT_SPOT)
    store(cells, logged(cells, plane_of(cells, 4), CONTRAST_FLOOR, logs), 0, out, DARK_SPOT)
    combine(smoothed, -1, smoothed, 0, a, pixels.count)
    pooled(pixels, smoothed, False, cells, plane_of(cells, 0))
    pooled(pixels, a, False, cells, plane_of(cells, 1))
    pooled(pixels, smoothed, True, cells, plane_of(cells, 2))


cdef void ridges(Grid* pixels, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out) noexcept nogil:
    """The strongest ridge in each cell, and the strongest that keeps its direction through LINE_TAPS cells.

    A ridge is a line that lies above both of its flanks, or below both. An edge does neither.
    """
    cdef int16_t* line = plane_of(pixels, 1)
    cdef int16_t* nearby
    cdef int16_t* followed = plane_of(cells, 6)
    cdef Py_ssize_t flank
    cdef int dark, direction
    memset(cells.memory, 0, 4 * cells.size * sizeof(int16_t))
    for direction in range(DIRECTIONS):
        along(pixels, plane_of(pixels, 2), direction, 2, line)
        flank = FLANKS[direction][1] * pixels.stride + FLANKS[direction][0]
        excess(pixels, line, line - flank, line + flank, cells, 4)
        for dark in range(2):
            nearby = logged(cells, plane_of(cells, 4 + dark), CONTRAST_FLOOR, logs)
            keep_maximum(nearby, plane_of(cells, dark), cells.count)
            along(cells, padded(cells, nearby), direction, 1, followed)
            keep_maximum(followed, plane_of(cells, 2 + dark), cells.count)
    for dark in range(2):
        store(cells, plane_of(cells, dark), 0, out, DARK_RIDGE if dark else BRIGHT_RIDGE)
        store(cells, plane_of(cells, 2 + dark), 0, out, DARK_LINE if dark else BRIGHT_LINE)


cdef void energy(const int16_t[:, :] tone, Grid* pixels, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out) noexcept nogil:
    """What smoothing takes from the tone. It leaves the smoothed tone in the third plane of `pixels`."""
    cdef int16_t* plain = plane_of(pixels, 0)
    cdef int16_t* detail = plane_of(pixels, 1)
    cdef int16_t* smoothed = plane_of(pixels, 2)
    cdef int16_t* sums = plane_of(cells, 0)
    load(pixels, tone, plain)
    smooth(plain, pixels.stride, smoothed, pixels.count)
    add_differences(plain, padded(pixels, smoothed), 0, detail, pixels.count)
    logged(cells, pooled(pixels, detail, True, cells, sums), ENERGY_FLOOR, logs)
    smooth(padded(cells, sums), cells.stride, plane_of(cells, 1), cells.count)
    store(cells, plane_of(cells, 1), 0, out, ENERGY)


cdef void surround(Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out) noexcept nogil:
    cdef int16_t* top = padded(cells, plane_of(cells, 0))
    cdef int16_t* bottom = padded(cells, plane_of(cells, 1))
    cdef int16_t* level = padded(cells, plane_of(cells, 2))
    cdef int16_t* a = plane_of(cells, 3)
    cdef int16_t* b = plane_of(cells, 4)
    cdef int16_t* c = plane_of(cells, 5)
    cdef Py_ssize_t count = cells.count
    combine(top, 1, bottom, 1, c, count)
    store(cells, logged(cells, c, CONTRAST_FLOOR, logs), 0, out, RANGE)
    around(cells, top, NEAR_RING, a, c)
    around(cells, bottom, NEAR_RING, b, c)
    combine(a, 1, b, 1, c, count)
    store(cells, logged(cells, c, CONTRAST_FLOOR, logs), 0, out, NEAR_RANGE)
    combine(top, 1, a, -1, c, count)
    store(cells, logged(cells, c, CONTRAST_FLOOR, logs), 0, out, ABOVE_NEAR)
    combine(bottom, 1, b, -1, c, count)
    store(cells, logged(cells, c, CONTRAST_FLOOR, logs), 0, out, BELOW_NEAR)
    store(cells, level, 4, out, LEVEL)
    median(cells, level, a, b)
    combine(level, 1, b, -1, c, count)
    store(cells, logged(cells, c, CELL * CELL * CONTRAST_FLOOR // 2, logs), 0, out, ABOVE_MEDIAN)
    combine(level, -1, b, 1, c, count)
    store(cells, logged(cells, c, CELL * CELL * CONTRAST_FLOOR // 2, logs), 0, out, BELOW_MEDIAN)


cdef void colours(const int16_t[:, :, :] chroma, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out) noexcept nogil:
    cdef int16_t* plane = plane_of(cells, 0)
    cdef int16_t* usual = plane_of(cells, 1)
    cdef int16_t* change = plane_of(cells, 2)
    cdef int channel
    for channel in range(2):
        load(cells, chroma[:, :, channel], plane)
        store(cells, plane, 0, out, BLUE if channel else RED)
        median(cells, plane, plane_of(cells, 3), usual)
        add_differences(plane, usual, channel, change, cells.count)
    store(cells, logged(cells, change, CONTRAST_FLOOR, logs), 0, out, HUE_CHANGE)


cdef void mismatches(Grid* pixels, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out) noexcept nogil:
    """The tone and its prediction are the second and the third plane of `pixels`."""
    cdef int16_t* a = plane_of(pixels, 0)
    cdef int16_t* tone = plane_of(pixels, 1)
    cdef int16_t* predicted = plane_of(pixels, 2)
    cdef int16_t* b = plane_of(pixels, 3)
    cdef int16_t* own = plane_of(cells, 0)
    add_differences(tone, predicted, 0, b, pixels.count)
    logged(cells, pooled(pixels, b, True, cells, own), CELL * CELL * CONTRAST_FLOOR // 2, logs)
    smooth(padded(cells, own), cells.stride, plane_of(cells, 1), cells.count)
    store(cells, plane_of(cells, 1), 0, out, MISMATCH)
    around(pixels, predicted, NEIGHBOURS, a, b)
    excess(pixels, tone, a, b, cells, 0)
    store(cells, logged(cells, own, CONTRAST_FLOOR, logs), 0, out, ABOVE_MATCH)
    store(cells, logged(cells, plane_of(cells, 1), CONTRAST_FLOOR, logs), 0, out, BELOW_MATCH)


cdef void inherit(const int16_t[:, :, ::1] finer, Feature source, int16_t[:, :, ::1] out, Feature feature) noexcept nogil:
    """The mean of a feature over the 2x2 cells of the finer level."""
    cdef Py_ssize_t x, y, right, below
    cdef int f = source
    for y in range(out.shape[0]):
        below = min(2 * y + 1, finer.shape[0] - 1)
        for x in range(out.shape[1]):
            right = min(2 * x + 1, finer.shape[1] - 1)
            out[y, x, <int>feature] = (
                finer[2 * y, 2 * x, f] + finer[2 * y, right, f] + finer[below, 2 * x, f] + finer[below, right, f]
            ) >> 2


cdef void check(int16_t[:, :, ::1] out, const int16_t[:, :, ::1] finer) except *:
    if out.shape[2] != FEATURES or not out.shape[0] or not out.shape[1]:
        raise ValueError("the features have the wrong shape")
    if finer is not None and (
        ((finer.shape[0] + 1) // 2, (finer.shape[1] + 1) // 2, finer.shape[2]) != (out.shape[0], out.shape[1], FEATURES)
    ):
        raise ValueError("the finer level does not match")


cdef void check_size(const int16_t[:, :] tone, const int16_t[::1] logs, int16_t[:, :, ::1] out) except *:
    sizes = (tone.shape[0] + CELL - 1) // CELL, (tone.shape[1] + CELL - 1) // CELL, len(logs)
    if sizes != (out.shape[0], out.shape[1], LOG_SIZE):
        raise ValueError("the picture and its cells do not match")


def measure(
    const int16_t[:, :] tone,
    const int16_t[:, :, :] chroma,
    const int16_t[:, :, ::1] finer,
    const int16_t[::1] logs,
    int16_t[:, :, ::1] out,
):
    """Fills the features before DISTANCE. `tone` is 0 to 2047. `chroma` has a value a cell. It and `finer` may be None."""
    cdef Py_ssize_t height = out.shape[0], width = out.shape[1], x, y
    cdef Grid pixels, cells
    check(out, finer)
    check_size(tone, logs, out)
    if chroma is not None and (chroma.shape[0], chroma.shape[1], chroma.shape[2]) != (height, width, 2):
        raise ValueError("the colours and the cells do not match")
    pixels.memory = cells.memory = NULL
    try:
        pixels = new_grid(CELL * width, CELL * height, 3)
        cells = new_grid(width, height, 7)
        with nogil:
            energy(tone, &pixels, &cells, &logs[0], out)
            ridges(&pixels, &cells, &logs[0], out)
            spots(&pixels, &cells, &logs[0], out)
            surround(&cells, &logs[0], out)
            if chroma is not None:
                colours(chroma, &cells, &logs[0], out)
            for y in range(height):
                for x in range(width):
                    out[y, x, <int>INSIDE] = INSIDE_UNIT * (0 < x < width - 1 and 0 < y < height - 1)
                    out[y, x, <int>FINEST_ENERGY] = out[y, x, <int>ENERGY]
            if finer is not None:
                inherit(finer, FINEST_ENERGY, out, FINEST_ENERGY)
    finally:
        free(pixels.memory)
        free(cells.memory)


def compare(const int16_t[:, :] tone, const int16_t[:, :] predicted, const int16_t[::1] logs, int16_t[:, :, ::1] out):
    """Fills how far each cell lies above and below all of the prediction within a pixel, and its mean difference."""
    cdef Py_ssize_t height = out.shape[0], width = out.shape[1]
    cdef Grid pixels, cells
    check(out, None)
    check_size(tone, logs, out)
    if (tone.shape[0], tone.shape[1]) != (predicted.shape[0], predicted.shape[1]):
        raise ValueError("the picture and its prediction do not match")
    pixels.memory = cells.memory = NULL
    try:
        pixels = new_grid(CELL * width, CELL * height, 4)
        cells = new_grid(width, height, 2)
        with nogil:
            load(&pixels, tone, plane_of(&pixels, 1))
            load(&pixels, predicted, plane_of(&pixels, 2))
            mismatches(&pixels, &cells, &logs[0], out)
    finally:
        free(pixels.memory)
        free(cells.memory)


def pool_distances(const int16_t[:, :, ::1] finer, int16_t[:, :, ::1] out):
    """From DISTANCE, fills its means over 3x3 and 7x7 cells, along the strongest line, and at the finer level."""
    check(out, finer)
    cdef Grid cells = new_grid(out.shape[1], out.shape[0], 3)
    cdef int16_t* distances = plane_of(&cells, 0)
    cdef int16_t* a = plane_of(&cells, 1)
    cdef int16_t* b = plane_of(&cells, 2)
    with nogil:
        load(&cells, out[:, :, <int>DISTANCE], distances)
        smooth(distances, cells.stride, a, cells.count)
        store(&cells, a, 0, out, NEAR_DISTANCE)
        along(&cells, distances, 0, 1, a)
        along(&cells, padded(&cells, a), DIRECTIONS // 2, 1, b)
        store(&cells, b, 0, out, FAR_DISTANCE)
        strongest_line(&cells, distances, a, b)
        store(&cells, b, 0, out, LINE_DISTANCE)
        if finer is not None:
            inherit(finer, LINE_DISTANCE, out, FINER_DISTANCE)
    free(cells.memory)
