"""Resamples a contour by arc length, and makes histograms of the chords between all pairs of its points.

Only +, -, *, / and sqrt are used, which round alike on every CPU.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc

cdef enum:
    POINTS = 96
    LENGTH_BINS = 8
    ANGLE_BINS = 5


def resample_contour(const int32_t[:, ::1] contour, double[:, ::1] points):
    cdef Py_ssize_t count = contour.shape[0], i, k = 0, axis
    if count < 1 or contour.shape[1] != 2 or points.shape[1] != 2:
        raise ValueError("an outline is a list of (x, y)")
    cdef double* smooth = <double*>malloc(3 * (count + 1) * sizeof(double))  # x, y, and the arc length so far
    if smooth == NULL:
        raise MemoryError
    cdef double dx, dy, goal, share, length = 0
    with nogil:
        # Unsmoothed, a slanted staircase of pixels is up to 8% longer than its line.
        for i in range(count + 1):
            for axis in range(2):
                smooth[3 * i + axis] = (
                    6.0 * contour[i % count, axis]
                    + 4.0 * contour[(i + 1) % count, axis] + 4.0 * contour[(i + count - 1) % count, axis]
                    + contour[(i + 2) % count, axis] + contour[(i + 2 * count - 2) % count, axis]
                ) / 16
            if i:
                dx, dy = smooth[3 * i] - smooth[3 * i - 3], smooth[3 * i + 1] - smooth[3 * i - 2]
                length += sqrt(dx * dx + dy * dy)
            smooth[3 * i + 2] = length
        for i in range(points.shape[0]):
            goal = length * i / points.shape[0]
            while k < count - 1 and smooth[3 * k + 5] < goal:
                k += 1
            share = (goal - smooth[3 * k + 2]) / (smooth[3 * k + 5] - smooth[3 * k + 2] + 1e-12)
            for axis in range(2):
                points[i, axis] = smooth[3 * k + axis] + share * (smooth[3 * k + 3 + axis] - smooth[3 * k + axis])
    free(smooth)
    return length


cdef struct Bin:
    int low
    double share  # of the next bin up


cdef inline Bin binned(double value, int bins) noexcept nogil:
    """`value` runs from 0 to 1. Anything else, NaN included, lands in an end bin."""
    cdef Bin place
    value = (value if value < 0.999999 else 0.999999) if value > 0 else 0
    value *= bins - 1
    place.low = <int>value
    place.share = value - place.low
    return place


cdef inline void add_bilinear(double* cells, double weight, Bin row, Bin column) noexcept nogil:
    cdef double upper = weight * row.share, lower = weight - upper, left = 1 - column.share
    cells += row.low * ANGLE_BINS + column.low
    cells[0] += lower * left
    cells[1] += lower * column.share
    cells[ANGLE_BINS] += upper * left
    cells[ANGLE_BINS + 1] += upper * column.share


def count_chords(const double[:, ::1] points, double[:, :, ::1] by_angles, double[:, :, ::1] by_arc):
    if points.shape[0] != POINTS or points.shape[1] != 2:
        raise ValueError("the outline has the wrong number of points")
    if by_angles.shape[0] != LENGTH_BINS or by_angles.shape[1] != ANGLE_BINS or by_angles.shape[2] != ANGLE_BINS:
        raise ValueError("`by_angles` has the wrong shape")
    if by_arc.shape[0] != POINTS or by_arc.shape[1] != LENGTH_BINS or by_arc.shape[2] != ANGLE_BINS:
        raise ValueError("`by_arc` has the wrong shape")
    cdef double tx[POINTS]
    cdef double ty[POINTS]
    cdef double dx, dy, distance, half
    cdef int i, j
    cdef Bin length, here, there
    cdef double* cells = &by_angles[0, 0, 0]
    with nogil:
        for i in range(POINTS):
            dx = points[(i + 1) % POINTS, 0] - points[(i + POINTS - 1) % POINTS, 0]
            dy = points[(i + 1) % POINTS, 1] - points[(i + POINTS - 1) % POINTS, 1]
            distance = sqrt(dx * dx + dy * dy) + 1e-9
            tx[i], ty[i] = dx / distance, dy / distance
        for i in range(POINTS):
            for j in range(i + 1, POINTS):
                dx, dy = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1]
                distance = sqrt(dx * dx + dy * dy) + 1e-9
                half = 0.5 / distance
                length = binned(distance * (1 / 3.0), LENGTH_BINS)
                here = binned(0.5 + (dy * tx[i] - dx * ty[i]) * half, ANGLE_BINS)
                there = binned(0.5 - (dy * tx[j] - dx * ty[j]) * half, ANGLE_BINS)
                add_bilinear(cells + length.low * ANGLE_BINS * ANGLE_BINS, 1 - length.share, here, there)
                add_bilinear(cells + (length.low + 1) * ANGLE_BINS * ANGLE_BINS, length.share, here, there)
                add_bilinear(&by_arc[j - i, 0, 0], 1, length, here)
                add_bilinear(&by_arc[POINTS - j + i, 0, 0], 1, length, there)
