"""The extent of an anomaly in one of the filter bank's maps."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from rows cimport hot, in_i16, out_u8

cdef enum:
    RUN_FIFTHS = 2  # cells above this share of a thread fault's mean extend it; set by trial


cdef hot raise_peak(in_i16 row, int16_t sign, Py_ssize_t width, int16_t* peak) noexcept nogil:
    cdef int16_t high = peak[0]
    cdef Py_ssize_t x
    for x in range(width):
        high = max(high, <int16_t>(sign * row[x]))
    peak[0] = high


cdef hot mark_high(
    in_i16 row, int16_t sign, int16_t least, Py_ssize_t width, out_u8 marks, int32_t* count
) noexcept nogil:
    cdef int16_t total = 0
    cdef Py_ssize_t x
    for x in range(width):
        marks[x] = <int16_t>(sign * row[x]) >= least
        total += marks[x]
    count[0] += total


cdef int32_t fill(uint8_t* marks, int32_t stride, int32_t seed, int32_t* queue, int32_t* box) noexcept nogil:
    """Clears the marks that are 8-connected to the seed, and counts them. `box` is left, top, right and bottom."""
    cdef int32_t done = 0, count = 1, x, y, dx, dy, other
    queue[0], marks[seed] = seed, 0
    box[0] = box[2] = seed % stride
    box[1] = box[3] = seed // stride
    while done < count:
        x, y = queue[done] % stride, queue[done] // stride
        box[0], box[1], box[2], box[3] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
        for dy in range(-1, 2):
            for dx in range(-1, 2):
                other = queue[done] + dy * stride + dx
                if marks[other]:
                    marks[other], queue[count] = 0, other
                    count += 1
        done += 1
    return count


def outline(const int16_t[::1] arena, plane, int16_t sign):
    """A flood fill at half the peak's height, in a plane (start, width, height, stride) times `sign`.

    It gives the first peak's column, row and value; the box (x, y, width, height); and its share of all cells so high.
    """
    cdef int32_t start, width, height, stride, x = 0, y, row = 0, high = 0, filled
    cdef int32_t box[4]
    cdef int16_t peak = -32768, last
    start, width, height, stride = plane
    cdef bint is_plane = 0 < width <= stride < 1 << 12 and 0 < height < 1 << 12
    if not (is_plane and 0 <= start and start + height * stride <= arena.shape[0]):
        raise ValueError("the plane is outside the arena")
    cdef const int16_t* cells = &arena[start]
    cdef int32_t framed = width + 2, size = framed * (height + 2)  # the marks have a frame of zeros
    cdef int32_t* queue = <int32_t*>malloc(size * (sizeof(int32_t) + 1))
    if queue == NULL:
        raise MemoryError
    cdef uint8_t* marks = <uint8_t*>(queue + size)
    memset(marks, 0, size)
    for y in range(height):
        last = peak
        raise_peak(cells + y * stride, sign, width, &peak)
        row = y if peak > last else row
    while <int16_t>(sign * cells[row * stride + x]) != peak:
        x += 1
    for y in range(height):
        mark_high(cells + y * stride, sign, min(peak >> 1, peak), width, marks + (y + 1) * framed + 1, &high)
    filled = fill(marks, framed, (row + 1) * framed + x + 1, queue, box)
    free(queue)
    return x, row, peak, (box[0] - 1, box[1] - 1, box[2] - box[0] + 1, box[3] - box[1] + 1), filled / <double>high


def thread_run(const int16_t[:] profile, int sign, int64_t mean):
    """(start, length) of the run with the largest sum, once RUN_FIFTHS of its own mean are taken from each cell.

    This is the maximum-subarray search of Kadane. `mean` is a first guess at that mean, which a second pass refines.
    """
    cdef Py_ssize_t i, _, first, start = 0, stop = 1
    cdef int64_t total, best
    if not profile.shape[0]:
        raise ValueError("the profile is empty")
    for _ in range(2):
        first, total, best = 0, 0, -(<int64_t>1 << 62)
        for i in range(profile.shape[0]):
            if total < 0:
                first, total = i, 0
            total += 5 * sign * profile[i] - RUN_FIFTHS * mean
            if total > best:
                best, start, stop = total, first, i + 1
        total = 0
        for i in range(start, stop):
            total += sign * profile[i]
        mean = (total - (total < 0) * (stop - start - 1)) // (stop - start)  # rounded down
    return start, stop - start
