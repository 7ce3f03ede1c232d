"""How far the oddest place of a block texture departs from the rest, by box sums in summed-area tables (Crow, 1984)."""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport calloc, free


cdef struct Sums:  # over the blocks of the region
    int32_t blocks, level, roughness


cdef inline Sums box(
    const Sums* table, Py_ssize_t stride, Py_ssize_t left, Py_ssize_t top, Py_ssize_t right, Py_ssize_t bottom
) noexcept nogil:
    """The sums from (left, top) up to, but without, (right, bottom)."""
    cdef Sums a = table[top * stride + left], b = table[top * stride + right]
    cdef Sums c = table[bottom * stride + left], d = table[bottom * stride + right]
    return Sums(
        a.blocks - b.blocks - c.blocks + d.blocks,
        a.level - b.level - c.level + d.level,
        a.roughness - b.roughness - c.roughness + d.roughness,
    )


cdef inline Sums around(
    const Sums* table, Py_ssize_t columns, Py_ssize_t rows, Py_ssize_t x, Py_ssize_t y, Py_ssize_t wide, Py_ssize_t high
) noexcept nogil:
    """The sums that far each way from the corner (x, y), as far as the grid goes."""
    return box(table, columns + 1, max(x - wide, 0), max(y - high, 0), min(x + wide, columns), min(y + high, rows))


def extremes(
    const uint8_t[:, ::1] level,
    const uint8_t[:, ::1] roughness,
    const uint8_t[:, :] region,
    double bare,
    Py_ssize_t parts,
    Py_ssize_t radius,
    int offset,
):
    """The fields of `Uniformity`, over each square of 2x2 blocks that lies in `region`. None stands for all of it.

    `region` is stretched over the grid. The other arguments are the constants of inspection/coverage/uniformity.py.
    """
    cdef Py_ssize_t x, y, row = 0, rows = level.shape[0], columns = level.shape[1], stride = columns + 1
    cdef Py_ssize_t across = max(1, columns // (2 * parts)), down = max(1, rows // (2 * parts))
    cdef Py_ssize_t step = 0 if region is None else (region.shape[1] << 16) // columns
    cdef Sums* table = <Sums*>calloc((rows + 1) * stride, sizeof(Sums))
    cdef Sums run, above, whole, square, near
    cdef bint everywhere = region is None
    cdef int32_t textured = 0, textured_sum = 0, bare_squares = 0, smoothest = 1 << 20
    cdef float softest = 256, lightest = 1, darkest = 1, shade
    cdef double usual = 0
    if not table:
        raise MemoryError
    with nogil:
        for y in range(rows):
            run = Sums(0, 0, 0)
            if not everywhere:
                row = (2 * y + 1) * region.shape[0] // (2 * rows)
            for x in range(columns):
                if everywhere or region[row, (2 * x + 1) * step >> 17]:
                    run = Sums(run.blocks + 1, run.level + level[y, x] + offset, run.roughness + roughness[y, x])
                above = table[y * stride + x + 1]
                table[(y + 1) * stride + x + 1] = Sums(
                    above.blocks + run.blocks, above.level + run.level, above.roughness + run.roughness
                )
        whole = table[rows * stride + columns]
        usual = whole.roughness / <double>max(whole.blocks, 1)
        for y in range(rows):
            for x in range(columns):
                square = box(table, stride, x, y, x + 1, y + 1)
                if square.blocks and square.roughness >= usual:
                    textured, textured_sum = textured + 1, textured_sum + square.roughness
        bare *= 4.0 * textured_sum / max(textured, 1)
        for y in range(1, rows):
            for x in range(1, columns):
                square = box(table, stride, x - 1, y - 1, x + 1, y + 1)
                if square.blocks == 4:
                    smoothest = min(smoothest, square.roughness)
                    bare_squares += square.roughness < bare
                    near = around(table, columns, rows, x, y, across, down)
                    softest = min(softest, near.roughness / <float>near.blocks)
                    near = around(table, columns, rows, x, y, radius, radius)
                    shade = square.level * near.blocks / <float>(4 * near.level)
                    lightest, darkest = max(lightest, shade), min(darkest, shade)
        free(table)
    if smoothest == 1 << 20:
        return 0.0, 1.0, 1.0, 1.0
    return (
        bare_squares / <double>(rows * columns),
        (usual + 1) / (smoothest / 4.0 + 1),
        (usual + 1) / (softest + 1),
        max(<double>lightest, 1.0 / darkest),
    )
