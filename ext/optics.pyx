"""A profile's corrections: dark and flat field, and the lens. Both interpolate a mesh with a node every 16 px."""
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy
from rows cimport hot, in_i16, in_i32, in_u8, in_u16, out_u8, out_u16

cdef enum:
    STEP = 16  # px between nodes
    SHIFT = 4  # STEP is 1 << SHIFT
    MARGIN = 64  # px beyond the picture that a node may point to
    CLIPPED = 250

MESH_STEP, MESH_MARGIN = STEP, MARGIN


cdef hot level_row(
    in_u8 row, in_u16 dark, in_u16 next_dark, in_u16 gain, in_u16 next_gain, uint16_t part, out_u8 out, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint16_t rest = STEP - part, black, value, factor
    for i in range(count):
        black = rest * dark[i] + part * next_dark[i]
        factor = rest * gain[i] + part * next_gain[i]
        value = row[i] << 8
        value = max(value, black) - black
        value = <uint16_t>((<uint32_t>value * factor >> 16) + 32) >> 6
        # A clipped pixel stays clipped, or the picture gate would miss the glare.
        out[i] = max(<uint8_t>min(value, <uint16_t>255), row[i] if row[i] >= CLIPPED else <uint8_t>0)


def level(const uint8_t[:, ::1] rows, const uint16_t[:, ::1] dark, const uint16_t[:, ::1] gain, uint8_t[:, ::1] out):
    """(pixel - dark / 16) * gain / 1024. `dark` and `gain` are below 4096, and have a whole row per row of nodes."""
    cdef Py_ssize_t y, node
    with nogil:
        for y in range(rows.shape[0]):
            node = y >> SHIFT
            level_row(
                &rows[y, 0], &dark[node, 0], &dark[node + 1, 0], &gain[node, 0], &gain[node + 1, 0],
                y & STEP - 1, &out[y, 0], rows.shape[1],
            )


cdef int16_t[2][3 * STEP] PIXEL_OF  # of each byte in a cell: grey, BGR
for _byte in range(3 * STEP):
    PIXEL_OF[0][_byte], PIXEL_OF[1][_byte] = _byte, _byte // 3


cdef inline void blend_cell(
    in_u8 column, Py_ssize_t stride, int height, int32_t start, int32_t end, in_i16 pixel, out_u16 out, int count
) noexcept nogil:
    """One cell of a line that runs from height `start` to `end`, in 1/256 px. Each row near it weighs in by a tent."""
    cdef int i, y, first = min(start, end) >> 8
    cdef int16_t rise = end - start, offset, gap
    cdef uint16_t[3 * STEP] total
    cdef const uint8_t* row
    for i in range(count):
        total[i] = 128
    for y in range(first, (max(start, end) >> 8) + 2):
        row, offset = column + min(max(y, 0), height - 1) * stride, start - 256 * y
        for i in range(count):
            gap = offset + (<int16_t>(rise * pixel[i]) >> SHIFT)
            gap = max(gap, <int16_t>-gap)
            total[i] += <uint16_t>(256 - min(gap, <int16_t>256)) * row[i]
    for i in range(count):
        out[i] = total[i] >> 8


cdef inline int32_t between(in_i32 nodes, in_i32 next_nodes, Py_ssize_t node, int part) noexcept nogil:
    return nodes[node] + ((next_nodes[node] - nodes[node]) * part >> SHIFT)


cdef hot blend_down(
    in_u8 pixels, int width, int height, int channels, in_i32 nodes, in_i32 next_nodes, int part, out_u16 line
) noexcept nogil:
    cdef int node, at, stride = width * channels
    cdef int32_t start, end = between(nodes, next_nodes, 0, part)
    for node in range((width + STEP - 1) >> SHIFT):
        start, end, at = end, between(nodes, next_nodes, node + 1, part), node * STEP * channels
        # With a constant count, the compiler lays a whole cell out in registers.
        if stride - at < STEP * channels:
            blend_cell(pixels + at, stride, height, start, end, PIXEL_OF[channels > 1], line + at, stride - at)
        elif channels == 1:
            blend_cell(pixels + at, stride, height, start, end, PIXEL_OF[0], line + at, STEP)
        else:
            blend_cell(pixels + at, stride, height, start, end, PIXEL_OF[1], line + at, 3 * STEP)


cdef hot blend_across(
    in_u16 line, int cells, int channels, in_i32 nodes, in_i32 next_nodes, int part, out_u16 out
) noexcept nogil:
    """The channels of a pixel are blended at once, as 16-bit lanes of one word."""
    cdef int node, i
    cdef int32_t start, end = between(nodes, next_nodes, 0, part), place
    cdef uint64_t left, right
    for node in range(cells):
        start, end = end, between(nodes, next_nodes, node + 1, part)
        place = start * STEP
        for i in range(STEP):
            memcpy(&left, line + channels * (place >> 12), 8)
            memcpy(&right, line + channels * (place >> 12) + channels, 8)
            left = (left << 8) + (right - left) * <uint8_t>(place >> SHIFT)
            memcpy(out + channels * (node * STEP + i), &left, 8)
            place += end - start


cdef hot narrow(in_u16 line, out_u8 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = <uint16_t>(line[i] + 128) >> 8


def straighten(
    const uint8_t[:, ::1] rows, int channels, const int32_t[:, ::1] across, const int32_t[:, ::1] down,
    uint16_t[:, ::1] lines, uint8_t[:, ::1] out,
):
    """Resamples down each column, then along each row. The meshes are in 1/256 px, within MARGIN of the picture.

    `down` gives the source's y at a node of (new row, source column); neighbours in a row differ by 8 px at most.
    `across` gives the source's x at a node of (new row, new column).
    `lines` is two zeroed rows, each with room for a row of the picture and 3 margins.
    """
    cdef int y, node, part, height = rows.shape[0], width = rows.shape[1] // channels
    cdef uint16_t* line = &lines[0, MARGIN * channels]
    with nogil:
        for y in range(height):
            node, part = y >> SHIFT, y & STEP - 1
            blend_down(&rows[0, 0], width, height, channels, &down[node, 0], &down[node + 1, 0], part, line)
            blend_across(line, across.shape[1] - 1, channels, &across[node, 0], &across[node + 1, 0], part, &lines[1, 0])
            narrow(&lines[1, 0], &out[y, 0], rows.shape[1])
