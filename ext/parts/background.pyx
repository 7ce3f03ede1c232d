"""Background subtraction: fits a quadratic surface to the belt, and measures each pixel's difference from it.

The fit is least squares on a lattice of samples, repeated without the outliers. Its tolerances were set by trial.
"""

from libc.math cimport fabs, fabsf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from rows cimport hot, in_u8, out_u8

cdef enum:
    LATTICE = 19  # points a side
    TERMS = 6
    COLUMNS = TERMS + 3  # the terms, then the channels
    ROUNDS = 4

cdef struct Point:
    double row[COLUMNS]
    double error


cdef void solve(double[TERMS][COLUMNS] system) noexcept nogil:
    """Gauss-Jordan; the matrix is positive definite, so it needs no pivoting."""
    cdef int i, j, k
    cdef double factor
    for i in range(TERMS):
        factor = 1 / system[i][i]
        for k in range(COLUMNS):
            system[i][k] *= factor
        for j in range(TERMS):
            factor = system[j][i] if j != i else 0
            for k in range(COLUMNS):
                system[j][k] -= factor * system[i][k]


def fit_quadratic(
    const uint8_t[:, :, ::1] planes, const uint8_t[:, ::1] mask, const uint8_t[::1] colour, float[:, ::1] terms
):
    cdef Py_ssize_t channels = planes.shape[0], height = planes.shape[1], width = planes.shape[2], x, y
    if channels not in (1, 3) or colour.shape[0] != channels or terms.shape[0] != TERMS or terms.shape[1] != channels:
        raise ValueError("the background and the window do not match")
    if mask.shape[0] != height or mask.shape[1] != width or min(height, width) < 1:
        raise ValueError("the mask and the window do not match")
    cdef Point points[LATTICE * LATTICE]
    cdef Point* point
    cdef double system[TERMS][COLUMNS]
    cdef double scales[TERMS]
    cdef int errors[1024]  # a histogram, in quarters of a grey level
    cdef int count = 0, kept, i, j, k, c, brightest = 0
    cdef double tolerance = 0, noise = 0, residual, error
    scales[:] = [1, width, height, width * width, width * height, height * height]
    with nogil:
        for c in range(channels):
            brightest = max(brightest, colour[c])
        for i in range(LATTICE * LATTICE):
            y, x = (i // LATTICE * 2 + 1) * height // (2 * LATTICE), (i % LATTICE * 2 + 1) * width // (2 * LATTICE)
            if mask[y, x]:
                point = &points[count]
                count += 1
                point.row[0], point.row[1], point.row[2] = 1, x, y
                point.row[3], point.row[4], point.row[5] = x * x, x * y, y * y
                point.error = 0
                for c in range(3):
                    point.row[TERMS + c] = <double>planes[c % channels, y, x] - colour[c % channels]
                    point.error = max(point.error, fabs(point.row[TERMS + c]))
                # The first round leaves out the samples that differ most from `colour`.
                tolerance = max(tolerance, 0.4 * point.error)
        for _ in range(ROUNDS):
            tolerance = max(tolerance, 4 + 0.04 * brightest)
            memset(system, 0, sizeof(system))
            for j in range(TERMS):
                # A slight ridge penalty pulls toward the flat colour, for when the belt shows in one corner only.
                system[j][j] = 0.003 * scales[j] * scales[j]
            for i in range(count):
                if points[i].error <= tolerance:
                    for j in range(TERMS):
                        for k in range(COLUMNS):
                            system[j][k] += points[i].row[j] * points[i].row[k]
            solve(system)
            memset(errors, 0, sizeof(errors))
            kept = 0
            for i in range(count):
                error = 0
                for c in range(channels):
                    residual = points[i].row[TERMS + c]
                    for j in range(TERMS):
                        residual -= points[i].row[j] * system[j][TERMS + c]
                    error = max(error, fabs(residual))
                if points[i].error <= tolerance:
                    errors[<int>(4 * error) if error < 255 else 1023] += 1
                    kept += 1
                points[i].error = error
            # The median residual of the inliers sets the next tolerance.
            k, kept = 0, kept // 2
            while k < 1023 and kept > errors[k]:
                kept -= errors[k]
                k += 1
            noise = (k + 0.5) / 4
            tolerance = 3.5 * noise
        for c in range(channels):
            for j in range(TERMS):
                terms[j, c] = <float>(system[j][TERMS + c] + (0 if j else colour[c]))
    return noise


cdef hot difference_row(
    in_u8 blue, in_u8 green, in_u8 red, const float* curve, float shadow, out_u8 out, int width
) noexcept nogil:
    cdef float b0 = curve[0], b1 = curve[1], b2 = curve[2], g0 = curve[3], g1 = curve[4], g2 = curve[5]
    cdef float r0 = curve[6], r1 = curve[7], r2 = curve[8], third = 1.0 / 3, half = 0.5, one = 1
    cdef float at, b, g, r, level, seen, lost, kept, grey
    cdef int x
    for x in range(width):
        at = x
        b, g, r = b0 + at * (b1 + at * b2), g0 + at * (g1 + at * g2), r0 + at * (r1 + at * r2)
        level, seen = fabsf(b + g + r) + one, blue[x] + green[x] + red[x] + 1
        # The light that a shadow may have taken, held to [0, shadow] without a branch.
        lost = one - seen / level
        kept = one - half * (fabsf(lost) - fabsf(lost - shadow) + shadow)
        b, g, r = blue[x] - kept * b, green[x] - kept * g, red[x] - kept * r
        grey = (b + g + r) * third
        level = fabsf(grey) + fabsf(b - grey) + fabsf(g - grey) + fabsf(r - grey)
        out[x] = <uint8_t>min(<int32_t>level, 255)


def difference(const uint8_t[:, :, ::1] planes, const float[:, ::1] terms, float shadow, uint8_t[:, ::1] out):
    cdef Py_ssize_t channels = planes.shape[0], y, c
    if channels not in (1, 3) or terms.shape[0] != 6 or terms.shape[1] != channels:
        raise ValueError("the background and the window do not match")
    if out.shape[0] != planes.shape[1] or out.shape[1] != planes.shape[2]:
        raise ValueError("the output and the window do not match")
    cdef float curve[9]
    cdef float at
    with nogil:
        for y in range(planes.shape[1]):
            at = y
            for c in range(3):
                curve[3 * c] = terms[0, c % channels] + at * (terms[2, c % channels] + at * terms[5, c % channels])
                curve[3 * c + 1] = terms[1, c % channels] + at * terms[4, c % channels]
                curve[3 * c + 2] = terms[3, c % channels]
            difference_row(
                &planes[0, y, 0], &planes[1 % channels, y, 0], &planes[2 % channels, y, 0],
                curve, shadow, &out[y, 0], <int>planes.shape[2],
            )


cdef hot surface_row(const float* terms, Py_ssize_t stride, float y, float* out, int width) noexcept nogil:
    cdef float one = terms[0], by_x = terms[stride], by_xx = terms[3 * stride], at
    cdef float down = y * (terms[2 * stride] + y * terms[5 * stride]), twist = y * terms[4 * stride]
    cdef int x
    for x in range(width):
        at = x
        out[x] = (one + at * (by_x + at * by_xx)) + down + twist * at


def surface(const float[:, ::1] terms, float[:, :, ::1] out):
    if terms.shape[0] != TERMS or terms.shape[1] != out.shape[0]:
        raise ValueError("the background and the output do not match")
    cdef Py_ssize_t c, y
    with nogil:
        for c in range(out.shape[0]):
            for y in range(out.shape[1]):
                surface_row(&terms[0, c], terms.shape[1], y, &out[c, y, 0], <int>out.shape[2])


cdef hot add_weighted(in_u8 plane, float weight, bint is_first, float* out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t x
    if is_first:
        for x in range(count):
            out[x] = plane[x] * weight
    else:
        for x in range(count):
            out[x] += plane[x] * weight


def mix(const uint8_t[:, :, ::1] planes, const float[::1] weights, float[:, ::1] out):
    if weights.shape[0] != planes.shape[0] or out.shape[0] != planes.shape[1] or out.shape[1] != planes.shape[2]:
        raise ValueError("the weights, the output and the window do not match")
    cdef Py_ssize_t c, y
    with nogil:
        for y in range(out.shape[0]):
            for c in range(planes.shape[0]):
                add_weighted(&planes[c, y, 0], weights[c], c == 0, &out[y, 0], out.shape[1])


cdef hot deviation_row(
    const uint8_t** seen, const float** belt, int channel, float dark, float offset,
    out_u8 above, out_u8 below, Py_ssize_t count,
) noexcept nogil:
    """Of one of the channels, or with -1 of their mean. Grey is given as three equal rows."""
    cdef in_u8 blue = seen[0], green = seen[1], red = seen[2], own = seen[max(channel, 0)]
    cdef const float* b = belt[0]
    cdef const float* g = belt[1]
    cdef const float* r = belt[2]
    cdef const float* own_belt = belt[max(channel, 0)]
    cdef float three = 3, unit = 256, level, grey, change
    cdef float is_mean = channel < 0, is_hue = channel >= 0
    cdef int32_t whole
    cdef Py_ssize_t x
    for x in range(count):
        level = (lit(b[x], dark) + lit(g[x], dark) + lit(r[x], dark)) / three
        grey = (blue[x] + green[x] + red[x] + three * dark) / three
        change = is_mean * (grey - level) + is_hue * (own[x] + dark - lit(own_belt[x], dark) * (grey / level))
        whole = <int32_t>(change * (unit / (level + (offset - dark))))
        above[x], below[x] = <uint8_t>min(max(whole, 0), 255), <uint8_t>min(max(-whole, 0), 255)


cdef inline float lit(float belt, float dark) noexcept nogil:
    """max(belt, 0) + dark, without a branch."""
    return <float>0.5 * (belt + fabsf(belt)) + dark


def deviations(
    const uint8_t[:, :, ::1] planes, const float[:, :, ::1] belt, float dark, float offset, uint8_t[:, :, ::1] out
):
    cdef Py_ssize_t channels = planes.shape[0], y, c
    if channels not in (1, 3) or belt.shape[0] != channels or out.shape[0] != 2 * channels:
        raise ValueError("the background, the output and the window do not match")
    for axis in (1, 2):
        if not planes.shape[axis] == belt.shape[axis] == out.shape[axis]:
            raise ValueError("the background, the output and the window do not match")
    cdef const uint8_t* seen[3]
    cdef const float* bare[3]
    cdef int[3] of_plane = [-1, 0, 2]
    with nogil:
        for y in range(planes.shape[1]):
            for c in range(3):
                seen[c], bare[c] = &planes[c % channels, y, 0], &belt[c % channels, y, 0]
            for c in range(channels):
                deviation_row(
                    seen, bare, of_plane[c], dark, offset, &out[2 * c, y, 0], &out[2 * c + 1, y, 0], out.shape[2]
                )
