"""How far the oddest place of a block texture departs from the rest, by box sums in summed-area tables (Crow, 1984)."""

from libc.math cimport ceil
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from memory cimport scratch
from readings cimport rounded
from rows cimport hot, in_i32

cdef enum:
    NONE = 1 << 20  # more than any roughness

cdef struct Window:  # around a corner: where its upper and lower edge lie in a table, and its half width
    Py_ssize_t top, bottom, wide

cdef struct Extremes:
    int32_t bare_squares, smoothest, softest, lightest, darkest  # the last three are `as_bits`


cdef inline Window window(
    Py_ssize_t y, Py_ssize_t high, Py_ssize_t wide, Py_ssize_t rows, Py_ssize_t stride
) noexcept nogil:
    return Window(max(y - high, 0) * stride, min(y + high, rows) * stride, wide)


cdef inline int32_t box(const int32_t* table, Window own, Py_ssize_t x) noexcept nogil:
    return (
        table[own.top + x - own.wide] - table[own.top + x + own.wide]
        - table[own.bottom + x - own.wide] + table[own.bottom + x + own.wide]
    )


cdef inline int32_t as_bits(float value) noexcept nogil:
    # Positive floats are in the order of their bits, and a compiler vectorises the least and greatest of integers.
    cdef int32_t bits
    memcpy(&bits, &value, 4)
    return bits


cdef inline float as_float(int32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, 4)
    return value


cdef hot scan_row(
    in_i32 blocks, in_i32 levels, in_i32 roughness, Window square, Window part, Window near, int32_t bare,
    Py_ssize_t columns, Extremes* found,
) noexcept nogil:
    # A square that is not wholly in the region is given readings that cannot be extreme.
    cdef Py_ssize_t x
    cdef int32_t inside, own, shade
    cdef int32_t bare_squares = found.bare_squares, smoothest = found.smoothest, softest = found.softest
    cdef int32_t lightest = found.lightest, darkest = found.darkest
    for x in range(1, columns):
        inside = -<int32_t>(box(blocks, square, x) == 4)
        own = box(roughness, square, x) | (~inside & NONE)
        smoothest = min(smoothest, own)
        bare_squares += own < bare
        own = as_bits(box(roughness, part, x) / <float>max(box(blocks, part, x), 1))
        softest = min(softest, own | (~inside & 0x7FFFFFFF))
        shade = as_bits(box(levels, square, x) * box(blocks, near, x) / <float>max(4 * box(levels, near, x), 1))
        lightest, darkest = max(lightest, shade & inside), min(darkest, shade | (~inside & 0x7FFFFFFF))
    found[0] = Extremes(bare_squares, smoothest, softest, lightest, darkest)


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
    cdef Py_ssize_t x, y, row = 0, rows = level.shape[0], columns = level.shape[1]
    cdef Py_ssize_t across = max(1, columns // (2 * parts)), down = max(1, rows // (2 * parts))
    cdef Py_ssize_t step = 0 if region is None else (region.shape[1] << 16) // columns
    # A table's rows run on beyond the grid, so that no window has to be cut at its sides.
    cdef Py_ssize_t margin = max(across, radius), stride = columns + 1 + 2 * margin, size = (rows + 1) * stride, at
    memory = scratch(12 * size + rows * columns)
    cdef int32_t* blocks = <int32_t*><char*>memory + margin
    cdef int32_t* levels = blocks + size
    cdef int32_t* roughnesses = levels + size
    cdef uint8_t* inner = <uint8_t*>(roughnesses + size - margin)  # the roughness in the region, and else zero
    cdef bint everywhere = region is None
    cdef int32_t run_blocks, run_level, run_roughness, inside, least, textured = 0, textured_sum = 0
    cdef Extremes found = Extremes(0, NONE, as_bits(256), as_bits(1), as_bits(1))
    cdef double usual
    with nogil:
        memset(blocks - margin, 0, 12 * size)
        for y in range(rows):
            run_blocks = run_level = run_roughness = 0
            if not everywhere:
                row = (2 * y + 1) * region.shape[0] // (2 * rows)
            for x in range(columns + margin):
                if x < columns:
                    inside = everywhere or region[row, (2 * x + 1) * step >> 17] != 0
                    inner[y * columns + x] = inside * roughness[y, x]
                    run_blocks += inside
                    run_level += inside * (level[y, x] + offset)
                    run_roughness += inside * roughness[y, x]
                at = y * stride + x + 1
                blocks[at + stride] = blocks[at] + run_blocks
                levels[at + stride] = levels[at] + run_level
                roughnesses[at + stride] = roughnesses[at] + run_roughness
        usual = roughnesses[rows * stride + columns] / <double>max(blocks[rows * stride + columns], 1)
        least = max(<int32_t>ceil(usual), 1)
        for x in range(rows * columns):
            inside = inner[x] >= least
            textured, textured_sum = textured + inside, textured_sum + inside * inner[x]
        bare *= 4.0 * textured_sum / max(textured, 1)
        for y in range(1, rows):
            scan_row(
                blocks, levels, roughnesses, window(y, 1, 1, rows, stride), window(y, down, across, rows, stride),
                window(y, radius, radius, rows, stride), <int32_t>ceil(bare), columns, &found,
            )
    if found.smoothest == NONE:
        return 0.0, 1.0, 1.0, 1.0
    return (
        rounded(found.bare_squares / <double>(rows * columns)),
        rounded((usual + 1) / (found.smoothest / 4.0 + 1)),
        rounded((usual + 1) / (as_float(found.softest) + 1)),
        rounded(max(<double>as_float(found.lightest), 1.0 / as_float(found.darkest))),
    )
