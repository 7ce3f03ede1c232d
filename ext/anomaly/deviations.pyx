"""Each cell's place on the frame or on an object, and how far its features lie from those taught at that place."""

from libc.stdint cimport int16_t, int32_t, int64_t
from libc.stdlib cimport abs, free, malloc


cpdef enum Scale:
    PLACED = 4  # so many of the first features have a mean for each place
    Z_UNIT = 32
    MAX_Z = 30
    GAIN_BITS = 8  # after the binary point


cdef inline int64_t within(int64_t value, int64_t count) noexcept nogil:
    return min(max(value, 0), count - 1)


cdef inline Py_ssize_t mirrored(Py_ssize_t index, Py_ssize_t count) noexcept nogil:
    """An index that is at most one beyond either end, reflected about that end."""
    return within(-index if index < 0 else min(index, 2 * count - 2 - index), count)


def turned_places(
    int64_t left,
    int64_t top,
    int64_t step,
    int64_t cos,
    int64_t sin,
    int bits,
    Py_ssize_t rows,
    Py_ssize_t columns,
    Py_ssize_t[:, ::1] out,
):
    """Each cell's index in a grid of places that is centred on an object and turned with it.

    The first cell lies at (left, top) from the centre, and the others `step` apart. A turned position has `bits` more
    bits than a count of places. The grid's rim serves all beyond it.
    """
    cdef Py_ssize_t x, y
    cdef int64_t dx, dy, row, column
    with nogil:
        for y in range(out.shape[0]):
            for x in range(out.shape[1]):
                dx, dy = left + x * step, top + y * step
                row = within((dy * cos - dx * sin >> bits) + rows // 2, rows)
                column = within((dx * cos + dy * sin >> bits) + columns // 2, columns)
                out[y, x] = row * columns + column


cdef inline int16_t fill_z_scores(
    const int16_t* features, const int16_t* means, const int16_t* gains, int16_t* out
) noexcept nogil:
    """Gives their mean magnitude."""
    cdef int32_t z_score, total = 0, most = <int>Z_UNIT * <int>MAX_Z
    cdef Py_ssize_t k
    for k in range(<Py_ssize_t>PLACED):
        z_score = min(max(<int16_t>(features[k] - means[k]) * gains[k] >> GAIN_BITS, -most), most)
        out[k] = z_score
        total += abs(z_score)
    return total // <int>PLACED


cdef void box_means(const int16_t* plane, int16_t[:, :, ::1] cells, Py_ssize_t target) noexcept nogil:
    """Feature `target` becomes the plane's mean over 3x3 cells."""
    cdef Py_ssize_t height = cells.shape[0], width = cells.shape[1], x, y, left, right
    cdef const int16_t* above
    cdef const int16_t* row
    cdef const int16_t* below
    for y in range(height):
        above, below = plane + mirrored(y - 1, height) * width, plane + mirrored(y + 1, height) * width
        row = plane + y * width
        for x in range(width):
            left, right = mirrored(x - 1, width), mirrored(x + 1, width)
            cells[y, x, target] = (
                above[left] + above[x] + above[right]
                + row[left] + row[x] + row[right]
                + below[left] + below[x] + below[right]
            ) // 9


def deviate(
    const int16_t[:, :, ::1] means,
    const int16_t[:, :, ::1] gains,
    const Py_ssize_t[:, ::1] places,
    Py_ssize_t target,
    int16_t[:, :, ::1] cells,
):
    """The PLACED features from `target` on become z-scores, and the next one their mean magnitude over 3x3 cells."""
    cdef Py_ssize_t height = cells.shape[0], width = cells.shape[1], count = means.shape[0] * means.shape[1], i, at
    cdef Py_ssize_t features = cells.shape[2]
    cdef int16_t* cell
    shapes = gains.shape[0], gains.shape[1], gains.shape[2], means.shape[2], places.shape[0], places.shape[1]
    if shapes != (means.shape[0], means.shape[1], PLACED, PLACED, height, width) or not count:
        raise ValueError("the places and the cells do not match")
    if not PLACED <= target < features - PLACED:
        raise ValueError("the features are out of range")
    cdef int16_t* magnitudes = <int16_t*>malloc(height * width * sizeof(int16_t))
    if magnitudes == NULL:
        raise MemoryError
    with nogil:
        for i in range(height * width):
            cell, at = &cells[0, 0, 0] + i * features, PLACED * within((&places[0, 0])[i], count)
            magnitudes[i] = fill_z_scores(cell, &means[0, 0, 0] + at, &gains[0, 0, 0] + at, cell + target)
        box_means(magnitudes, cells, target + PLACED)
    free(magnitudes)
