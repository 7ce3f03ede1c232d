# distutils: define_macros=PG_LONG_ROWS
"""The features of each cell of 4x4 px at one pyramid level: spots, ridges, texture, and how busy the surround is."""

from libc.stdint cimport int16_t
from libc.stdlib cimport free
from libc.string cimport memset

include "grids.pxi"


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
    # Added before a logarithm, in units of tone: about two grey levels, and a fifth of one for a sum of 16 px.
    CONTRAST_FLOOR = 6
    ENERGY_FLOOR = 10
    INSIDE_UNIT = 64  # INSIDE is this, but 0 along the frame's edge

# (dx, dy) of the flank of a line in each direction, and of half of two rings.
cdef int[DIRECTIONS][2] FLANKS = [[0, 3], [-1, 3], [-2, 2], [-3, 1], [3, 0], [3, 1], [2, 2], [1, 3]]
cdef int[DIRECTIONS][2] NEAR_RING = [[0, 2], [-1, 2], [-2, 1], [2, 0], [2, 1], [1, 2], [0, 2], [0, 2]]
cdef int[DIRECTIONS][2] NEIGHBOURS = [[0, 1], [-1, 1], [1, 0], [1, 1], [0, 0], [0, 0], [0, 0], [0, 0]]


cdef void store(Grid* grid, const int16_t* plane, int shift, int16_t[:, :, ::1] out, Feature feature) noexcept nogil:
    cdef Py_ssize_t x, y
    for y in range(grid.height):
        for x in range(grid.width):
            out[y, x, <int>feature] = plane[y * grid.stride + x] >> shift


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


cdef void energy(
    const int16_t[:, :] tone, Grid* pixels, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out
) noexcept nogil:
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


cdef void colours(
    const int16_t[:, :, :] chroma, Grid* cells, const int16_t* logs, int16_t[:, :, ::1] out
) noexcept nogil:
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


cdef void inherit(
    const int16_t[:, :, ::1] finer, Feature source, int16_t[:, :, ::1] out, Feature feature
) noexcept nogil:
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
    """Fills the features before DISTANCE, from a `tone` of 0 to 2047.

    `chroma` has a value a cell. It and `finer` may be None.
    """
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
