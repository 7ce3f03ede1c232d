# Planes of pixels or cells, and the filters on them from which cells.pyx makes its features.
#
# Every plane has a margin that repeats its edge, so that a filter is one loop over rows laid end to end. A mirrored
# margin would turn each shape that the frame cuts into a spot or a line.

from libc.stdint cimport int16_t, int32_t
from libc.stdlib cimport abs, calloc
from libc.string cimport memcpy

from rows cimport hot, in_i16, in_i32, out_i16

cdef enum:
    CELL = 4
    MARGIN = 10  # px or cells: a ridge filter reaches 6 along and 3 across
    DIRECTIONS = 8
    LINE_TAPS = 7
    RING_TAPS = 16
    LOG_SIZE = 4096

# (dx, dy) of the first three taps of a line in each direction.
cdef int[DIRECTIONS][3][2] ARMS = [
    [[1, 0], [2, 0], [3, 0]], [[1, 0], [2, 1], [3, 1]], [[1, 1], [2, 2], [3, 3]], [[0, 1], [1, 2], [1, 3]],
    [[0, 1], [0, 2], [0, 3]], [[0, 1], [-1, 2], [-1, 3]], [[-1, 1], [-2, 2], [-3, 3]], [[-1, 0], [-2, 1], [-3, 1]],
]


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


cdef hot combine(
    in_i16 one, int16_t sign, in_i16 other, int16_t other_sign, out_i16 out, Py_ssize_t count
) noexcept nogil:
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


cdef void around(
    Grid* grid, const int16_t* plane, int[DIRECTIONS][2] ring, int16_t* highs, int16_t* lows
) noexcept nogil:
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
    """Cell plane `first` becomes the most by which the plane lies above both others, and the next, below both."""
    cdef Py_ssize_t y, at
    cdef int16_t* above = pixels.memory  # as in `pooled`
    cdef int16_t* below = above + pixels.stride
    for y in range(cells.height):
        at = CELL * y * pixels.stride
        fold_excess(plane + at, one + at, other + at, pixels.stride, above, below, pixels.width)
        fold_columns(above, False, plane_of(cells, first) + y * cells.stride, cells.width)
        fold_columns(below, False, plane_of(cells, first + 1) + y * cells.stride, cells.width)
