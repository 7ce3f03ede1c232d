# The SUBTRACT_LAGS step of filters.pyx: each pixel against its partners, at the weave's repeats or close by.

cdef enum:
    LAGS = 8


cdef hot add_lags(in_i16 row, out_i16 total, const Py_ssize_t* at, int width) noexcept nogil:
    """Four lags at a time, so that the addresses stay in registers."""
    cdef Py_ssize_t x, a = at[0], b = at[1], c = at[2], d = at[3]
    for x in range(width):
        total[x] = partners(row + x, a, b, c, d)


cdef hot subtract_mean(
    in_i16 row, in_i16 sums, const Py_ssize_t* at, in_i16 reciprocals, out_i16 out, int width
) noexcept nogil:
    """Adds the other four lags to `sums`, and takes the mean from the row."""
    cdef Py_ssize_t x, a = at[0], b = at[1], c = at[2], d = at[3]
    cdef int16_t total, mean
    for x in range(width):
        total = sums[x] + partners(row + x, a, b, c, d)
        mean = (total * reciprocals[x]) >> 16
        out[x] = clamped(row[x] - mean)


cdef void fill_reciprocals(const int32_t* lags, int y, int width, int height, int16_t* reciprocals) noexcept nogil:
    """For each pixel of a row, 2^16 over the number of its partners that lie in the window."""
    cdef int16_t change[MAX_SIDE + 1]
    cdef Py_ssize_t x = 0, k, sign, dx, reach = 0, count = 0
    cdef int16_t current = 65535 // 2
    memset(change, 0, (width + 1) * sizeof(int16_t))
    for k in range(2 * LAGS):
        sign = 1 - 2 * (k & 1)
        dx = sign * lags[k & ~1]
        if 0 <= y + sign * lags[k | 1] < height:
            change[min(max(-dx, 0), width)] += 1
            change[max(min(width - dx, width), 0)] -= 1
            reach = max(reach, dx, -dx)
    while x < width:
        if change[x]:
            count += change[x]
            current = 65535 // <int>max(count, 2)
        reciprocals[x] = current
        x += 1
        if x == reach + 1:  # nothing changes until as far from the other end
            for k in range(x, width - reach):
                reciprocals[k] = current
            x = max(x, width - reach)


cdef void subtract_lags(const int16_t* plane, int16_t* out, const Step* step, const int32_t* lags) noexcept nogil:
    """Each pixel less the mean of its partners: those at each lag (dx, dy), forward and back, within the window."""
    cdef int16_t sums[MAX_SIDE]
    cdef int16_t reciprocals[MAX_SIDE]
    cdef uint8_t changes[MAX_SIDE + 1]  # the rows at which a partner enters or leaves the window
    cdef Py_ssize_t at[LAGS]
    cdef const int16_t* row
    cdef int y, k
    memset(changes, 0, step.height)
    for k in range(LAGS):
        at[k] = lags[2 * k + 1] * step.stride + lags[2 * k]
        y = min(lags[2 * k + 1], step.height)
        changes[y] = changes[step.height - y] = True
    for y in range(step.height):
        if y == 0 or changes[y]:
            fill_reciprocals(lags, y, step.width, step.height, reciprocals)
        row = plane + y * step.stride
        add_lags(row, sums, at, step.width)
        subtract_mean(row, sums, at + 4, reciprocals, out + y * step.stride, step.width)
