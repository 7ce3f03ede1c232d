# The DETREND step of filters.pyx: a robust fit of the lighting to a plane.

cdef enum:
    GRID = 12  # cells a side, to whose means the lighting is fitted
    HUBER_DELTA = 64  # 6% of the brightness. This, GRID and REFITS were set by trial
    REFITS = 24

cdef struct Axis:
    int cells
    int starts[GRID + 1]
    int32_t terms[3][MAX_SIDE]  # 1, a slope and a parabola: orthogonal, and within 1024
    double means[3][GRID]  # of the terms, in each cell
    double norms[3]


cdef hot add_rows(in_i16 row, in_i16 other, out_i32 sums, int width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width):
        sums[x] += <int16_t>(row[x] + other[x])


cdef hot subtract_curve(out_i16 row, in_i32 slope, in_i32 parabola, int width, const int32_t* weights) noexcept nogil:
    cdef int32_t level = weights[0] + (1 << 15), tilt = weights[1], curvature = weights[2]
    cdef Py_ssize_t x
    for x in range(width):
        row[x] = clamped(row[x] - <int16_t>((level + tilt * slope[x] + curvature * parabola[x]) >> 16))


cdef void init_axis(Axis* axis, int count, int degree) noexcept nogil:
    """Tabulates the orthogonal polynomials up to `degree` over `count` px, and their means in each cell."""
    cdef int place, cell, k, centred, parabola, span = max(count - 1, 1)
    cdef double per_span = 1.0 / span, total
    axis.cells = min(count, GRID)
    for place in range(count):
        centred = 2 * place - (count - 1)
        axis.terms[0][place] = 1
        axis.terms[1][place] = <int16_t>(1024 * centred * per_span)
        parabola = 512 * (degree > 1) * (3 * centred * centred - count * count + 1)
        axis.terms[2][place] = <int16_t>(parabola * per_span * per_span)
    for cell in range(axis.cells + 1):
        axis.starts[cell] = cell * count // axis.cells
    for k in range(3):
        axis.norms[k] = 1e-9
        for cell in range(axis.cells):
            total = 0
            for place in range(axis.starts[cell], axis.starts[cell + 1]):
                total += axis.terms[k][place]
            axis.means[k][cell] = total / (axis.starts[cell + 1] - axis.starts[cell])
            axis.norms[k] += axis.means[k][cell] * axis.means[k][cell]


cdef void cell_means(
    const int16_t* plane, int stride, const Axis* across, const Axis* down, double* means
) noexcept nogil:
    cdef int32_t sums[MAX_SIDE]
    cdef int i, j, x, y, other, total, width = across.starts[across.cells]
    for j in range(down.cells):
        memset(sums, 0, width * sizeof(int32_t))
        for y in range(down.starts[j], down.starts[j + 1], 2):
            other = y + 1 if y + 1 < down.starts[j + 1] else -1  # the row above the plane is zeros
            add_rows(plane + y * stride, plane + other * stride, sums, width)
        for i in range(across.cells):
            total = 0
            for x in range(across.starts[i], across.starts[i + 1]):
                total += sums[x]
            means[j * GRID + i] = total / <double>(
                (across.starts[i + 1] - across.starts[i]) * (down.starts[j + 1] - down.starts[j])
            )


cdef double huber_step(
    const double* means, const Axis* across, const Axis* down, double delta, double* surface
) noexcept nogil:
    """Adds to the surface a least-squares fit of the residuals, clipped at `delta`. Gives the largest residual."""
    cdef double change[9]
    cdef double curve[3]
    cdef double moments[3]
    cdef double residual, largest = 0
    cdef int i, j, k
    memset(change, 0, sizeof(change))
    for j in range(down.cells):
        for k in range(3):
            curve[k] = surface[3 * k] + surface[3 * k + 1] * down.means[1][j] + surface[3 * k + 2] * down.means[2][j]
            moments[k] = 0
        for i in range(across.cells):
            residual = means[j * GRID + i] - (curve[0] + curve[1] * across.means[1][i] + curve[2] * across.means[2][i])
            largest = max(largest, residual, -residual)
            residual = max(min(residual, delta), -delta)
            for k in range(3):
                moments[k] += residual * across.means[k][i]
        for k in range(9):
            change[k] += moments[k // 3] * down.means[k % 3][j]
    for k in range(9):
        surface[k] += change[k] / (across.norms[k // 3] * down.norms[k % 3])
    return largest


cdef void detrend(int16_t* plane, const Step* step) noexcept nogil:
    """Subtracts a polynomial surface of degree args[0] across and args[1] down: the lighting.

    After a least-squares fit, it is refitted with the loss of Huber (1964), or a large hole would bend it.
    """
    cdef Axis across, down
    cdef double means[GRID * GRID]
    cdef double surface[9]
    cdef double delta = 8 * HUBER_DELTA  # shrinks by a fifth at each refit
    cdef int32_t weights[3]
    cdef int y, k
    init_axis(&across, step.width, step.args[0])
    init_axis(&down, step.height, step.args[1])
    cell_means(plane, step.stride, &across, &down, means)
    memset(surface, 0, sizeof(surface))
    huber_step(means, &across, &down, LIMIT, surface)
    for k in range(REFITS):
        if huber_step(means, &across, &down, delta, surface) <= HUBER_DELTA:
            break
        delta = max(0.8 * delta, HUBER_DELTA)
    for y in range(step.height):
        for k in range(3):
            weights[k] = <int32_t>(
                65536 * (surface[3 * k] + surface[3 * k + 1] * down.terms[1][y] + surface[3 * k + 2] * down.terms[2][y])
            )
        subtract_curve(plane + y * step.stride, across.terms[1], across.terms[2], step.width, weights)
