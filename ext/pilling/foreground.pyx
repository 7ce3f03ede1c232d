"""Tells cloth from background on the grid of a block texture, by thresholds on roughness and grey level.

The grid is so small that a call of OpenCV costs more than its work. Each map here has a margin, and a filter runs
over it as one long row. tests/reference/segmentation.py has the same steps in NumPy and OpenCV.
"""

from libc.math cimport ceil, floor
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

import numpy as np

from memory cimport scratch
from rows cimport hot, in_u8, out_i32, out_u8, out_u16

# These were set by trial on simulated cloth and on the photographs of discs.
cdef double SMOOTH_RATIO = 0.27  # a block with less than this share of the cloth's roughness is smooth
cdef double SHADE_RATIO = 1.5  # this much lighter or darker than the cloth is background, if smooth or all round
cdef double ROUGHER_THAN_BACKGROUND = 1.6  # where both have one shade, cloth is at least this much rougher

cdef enum:
    MIN_BLOCKS = 6  # a picture with fewer along a side is taken to be all cloth
    MARGIN = 2
    MAPS = 14  # the most that `find` takes from `new_map`

cdef enum Rank:
    LEAST, MEDIAN, GREATEST

cdef struct Grid:
    Py_ssize_t rows, columns, stride
    Py_ssize_t length  # from a map's first block to its last, margins and all
    uint8_t* unused  # the next map that `new_map` gives
    uint8_t* inside  # 1 for each block, and 0 in the margin


cdef inline Py_ssize_t map_size(Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return (rows + 2 * MARGIN) * (columns + 2 * MARGIN)


cdef uint8_t* new_map(Grid* grid) noexcept nogil:
    cdef uint8_t* start = grid.unused
    grid.unused += map_size(grid.rows, grid.columns)
    memset(start, 0, grid.unused - start)
    return start + MARGIN * grid.stride + MARGIN


cdef Grid new_grid(Py_ssize_t rows, Py_ssize_t columns, uint8_t* memory) noexcept nogil:
    cdef Py_ssize_t y, stride = columns + 2 * MARGIN
    cdef Grid grid = Grid(rows, columns, stride, (rows - 1) * stride + columns, memory, NULL)
    grid.inside = new_map(&grid)
    for y in range(rows):
        memset(grid.inside + y * stride, 1, columns)
    return grid


cdef uint8_t* copied(Grid* grid, const uint8_t[:, ::1] values) noexcept nogil:
    cdef Py_ssize_t y
    cdef uint8_t* out = new_map(grid)
    for y in range(grid.rows):
        memcpy(out + y * grid.stride, &values[y, 0], grid.columns)
    return out


cdef void fill_margin(const Grid* grid, uint8_t* values, bint mirrored) noexcept nogil:
    """With the blocks at the edge, or with those mirrored about them."""
    cdef Py_ssize_t y, k, stride = grid.stride, last = grid.columns - 1
    cdef uint8_t* bottom = values + (grid.rows - 1) * stride - MARGIN
    for k in range(1, MARGIN + 1):
        for y in range(grid.rows):
            values[y * stride - k] = values[y * stride + k * mirrored]
            values[y * stride + last + k] = values[y * stride + last - k * mirrored]
    for k in range(1, MARGIN + 1):
        memcpy(values - MARGIN - k * stride, values - MARGIN + k * mirrored * stride, stride)
        memcpy(bottom + k * stride, bottom - k * mirrored * stride, stride)


cdef inline uint8_t of_three(Rank rank, uint8_t a, uint8_t b, uint8_t c) noexcept nogil:
    if rank == MEDIAN:
        return max(min(a, b), min(max(a, b), c))
    return min(min(a, b), c) if rank == LEAST else max(max(a, b), c)


cdef inline uint8_t of_nine(Rank outer, Rank inner, const uint8_t* at, Py_ssize_t stride) noexcept nogil:
    at -= 1
    return of_three(
        outer, of_three(inner, at[-stride], at[1 - stride], at[2 - stride]), of_three(inner, at[0], at[1], at[2]),
        of_three(inner, at[stride], at[stride + 1], at[stride + 2]),
    )


cdef hot rank_run(in_u8 values, Py_ssize_t stride, Rank rank, out_u8 out, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t x
    if rank == LEAST:
        for x in range(length):
            out[x] = of_nine(LEAST, LEAST, values + x, stride)
    elif rank == GREATEST:
        for x in range(length):
            out[x] = of_nine(GREATEST, GREATEST, values + x, stride)
    else:
        for x in range(length):
            out[x] = of_three(
                MEDIAN, of_nine(GREATEST, LEAST, values + x, stride), of_nine(MEDIAN, MEDIAN, values + x, stride),
                of_nine(LEAST, GREATEST, values + x, stride),
            )


cdef uint8_t* ranked(Grid* grid, uint8_t* values, Rank rank) noexcept nogil:
    """The erosion, median or dilation by a square of 3x3 blocks."""
    cdef uint8_t* out = new_map(grid)
    fill_margin(grid, values, False)
    rank_run(values, grid.stride, rank, out, grid.length)
    return out


cdef hot greatest_sum(in_u8 values, in_u8 inside, Py_ssize_t stride, Py_ssize_t length, out_u16 out) noexcept nogil:
    # Of any 5x5 blocks.
    cdef Py_ssize_t x, k
    cdef uint16_t total, most = 0
    for x in range(length):
        total = 0
        for k in range(-2, 3):
            total += values[x + k - 2 * stride] + values[x + k - stride] + values[x + k]
            total += values[x + k + stride] + values[x + k + 2 * stride]
        most = max(most, <uint16_t>(total * inside[x]))
    out[0] = most


cdef hot select_run(
    in_u8 values, uint8_t low, uint8_t high, in_u8 within, out_u8 out, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(length):
        out[x] = within[x] & (values[x] >= low) & (values[x] <= high)


cdef uint8_t* between(Grid* grid, const uint8_t* values, double low, double high, const uint8_t* within) noexcept nogil:
    """The mask of those blocks of `within` whose value is above `low` and below `high`."""
    cdef uint8_t* out = new_map(grid)
    low, high = max(floor(low) + 1, 0.0), min(ceil(high) - 1, 255.0)
    if low <= high:
        select_run(values, <uint8_t>low, <uint8_t>high, within, out, grid.length)
    return out


cdef hot add_products(in_u8 a, in_u8 b, Py_ssize_t length, out_i32 total) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(length):
        total[0] += a[x] * b[x]


cdef int32_t total(const Grid* grid, const uint8_t* values, const uint8_t* mask) noexcept nogil:
    cdef int32_t result = 0
    add_products(values, mask, grid.length, &result)
    return result


cdef inline int32_t count(const Grid* grid, const uint8_t* mask) noexcept nogil:
    return total(grid, mask, mask)


cdef double mean(const Grid* grid, const uint8_t* values, const uint8_t* mask) noexcept nogil:
    return total(grid, values, mask) * (1.0 / max(count(grid, mask), 1))


cdef double box_mean(const uint8_t* values, Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t x, y
    cdef int32_t result = 0
    for y in range(rows):
        for x in range(columns):
            result += values[y * stride + x]
    return result / <double>(rows * columns)


cdef void side_means(const Grid* grid, const uint8_t* values, double* out) noexcept nogil:
    """Along the four sides of the frame, in rising order."""
    cdef Py_ssize_t i, j
    out[0] = box_mean(values, grid.stride, 1, grid.columns)
    out[1] = box_mean(values + (grid.rows - 1) * grid.stride, grid.stride, 1, grid.columns)
    out[2] = box_mean(values, grid.stride, grid.rows, 1)
    out[3] = box_mean(values + grid.columns - 1, grid.stride, grid.rows, 1)
    for i in range(3):
        for j in range(i + 1, 4):
            out[i], out[j] = min(out[i], out[j]), max(out[i], out[j])


cdef uint8_t* on_rough_background(Grid* grid, const uint8_t* grey) noexcept nogil:
    """Thresholds halfway between the middle of the frame and its border, if all sides are lighter or all darker."""
    cdef Py_ssize_t top = grid.rows // 3, left = grid.columns // 3
    cdef Py_ssize_t bottom = 2 * grid.rows // 3, right = 2 * grid.columns // 3
    cdef double centre = box_mean(grey + top * grid.stride + left, grid.stride, bottom - top, right - left)
    cdef double sides[4]
    side_means(grid, grey, sides)
    if sides[1] > SHADE_RATIO * centre and sides[0] > centre:
        return between(grid, grey, -1, (centre + sides[1]) / 2, grid.inside)
    if SHADE_RATIO * sides[2] < centre and sides[3] < centre:
        return between(grid, grey, (centre + sides[2]) / 2, 256, grid.inside)
    return NULL


cdef uint8_t* cloth_mask(Grid* grid, uint8_t* grey, uint8_t* roughness) noexcept nogil:
    cdef uint16_t roughest
    roughness = ranked(grid, roughness, MEDIAN)
    # Edges and handwriting are rough too, but thin enough for an erosion to remove them.
    cdef uint8_t* eroded = ranked(grid, roughness, LEAST)
    fill_margin(grid, eroded, True)
    greatest_sum(eroded, grid.inside, grid.stride, grid.length, &roughest)
    cdef double threshold = SMOOTH_RATIO * ((roughest + 12) // 25)
    if not count(grid, between(grid, ranked(grid, roughness, GREATEST), -1, threshold, grid.inside)):
        return on_rough_background(grid, grey)
    cdef double shade = mean(grid, grey, between(grid, eroded, threshold, 256, grid.inside))
    cdef uint8_t* same_shade = between(
        grid, ranked(grid, grey, MEDIAN), shade / SHADE_RATIO, shade * SHADE_RATIO, grid.inside
    )
    cdef uint8_t* smooth = between(grid, roughness, -1, threshold, grid.inside)
    # Where shade alone separates them it gives the better edge, since roughness fades where the cloth is out of focus.
    if total(grid, smooth, same_shade) < min(count(grid, smooth) / 2.0, count(grid, same_shade) / 4.0):
        return same_shade
    cdef double rough = min(ROUGHER_THAN_BACKGROUND * mean(grid, roughness, smooth), 2 * threshold)
    return between(grid, roughness, max(rough, ceil(threshold) - 1), 256, same_shade)


def find(const uint8_t[:, ::1] grey, const uint8_t[:, ::1] roughness):
    """A mask of 0 and 1, or None if no background shows. It is opened, which removes handwriting."""
    cdef Py_ssize_t y, rows = grey.shape[0], columns = grey.shape[1]
    if min(rows, columns) < MIN_BLOCKS:
        return None
    memory = scratch(MAPS * map_size(rows, columns))
    cdef Grid grid = new_grid(rows, columns, memory)
    cdef uint8_t* mask = cloth_mask(&grid, copied(&grid, grey), copied(&grid, roughness))
    if not mask:
        return None
    mask = ranked(&grid, ranked(&grid, mask, LEAST), GREATEST)
    result = np.empty((rows, columns), np.uint8)
    cdef uint8_t[:, ::1] out = result
    for y in range(rows):
        memcpy(&out[y, 0], mask + y * grid.stride, columns)
    return result


cdef hot erode_by_disc(in_u8 mask, Py_ssize_t stride, out_u8 out, Py_ssize_t length) noexcept nogil:
    # OpenCV's ellipse of 5x5: three whole rows, and a block above and below them.
    cdef Py_ssize_t x, k
    cdef uint8_t kept
    for x in range(length):
        kept = mask[x - 2 * stride] & mask[x + 2 * stride]
        for k in range(-2, 3):
            kept &= mask[x + k - stride] & mask[x + k] & mask[x + k + stride]
        out[x] = kept


def shrink(uint8_t[:, ::1] mask, const uint8_t[:, ::1] grey):
    """Takes two blocks off the mask all round, also at the frame's edge, since the cut edge may lie just inside it.

    Of the mask as it was, it returns the number of blocks, the second greatest share of a side of the frame that it
    lies along, and whether it is darker than the whole picture.
    """
    cdef Py_ssize_t y, rows = mask.shape[0], columns = mask.shape[1]
    memory = scratch(4 * map_size(rows, columns))
    cdef Grid grid = new_grid(rows, columns, memory)
    cdef uint8_t* before = copied(&grid, mask)
    cdef uint8_t* levels = copied(&grid, grey)
    cdef uint8_t* after = new_map(&grid)
    cdef double sides[4]
    side_means(&grid, before, sides)
    erode_by_disc(before, grid.stride, after, grid.length)
    for y in range(rows):
        memcpy(&mask[y, 0], after + y * grid.stride, columns)
    return count(&grid, before), sides[2], mean(&grid, levels, grid.inside) > mean(&grid, levels, before)


def first_runs(const uint8_t[:, :] mask):
    """Where each row's first run starts and ends. A second run would lie beyond a notch."""
    cdef Py_ssize_t x, y
    out = np.zeros((mask.shape[0], 2), np.int32)
    cdef int[:, ::1] spans = out
    for y in range(mask.shape[0]):
        x = 0
        while x < mask.shape[1] and not mask[y, x]:
            x += 1
        if x < mask.shape[1]:
            spans[y, 0] = x
            while x < mask.shape[1] and mask[y, x]:
                x += 1
            spans[y, 1] = x
    return out
