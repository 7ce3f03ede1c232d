"""Flat-field correction, and lens correction by two-pass linear resampling (Catmull and Smith, 1980), in fixed point.

Both interpolate a mesh with a node every 16 px. `phase` is a row's distance below its row of nodes, in px.
"""
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy
from rows cimport hot, in_i16, in_i32, in_u8, in_u16, out_u8

cdef enum:
    STEP = 16  # px between nodes
    SHIFT = 4  # STEP is 1 << SHIFT
    MARGIN = 64  # px beyond the picture that a node may point to
    CLIPPED = 250  # from this grey level up, a pixel counts as saturated
    CELL_BYTES = 64  # bytes of a BGR cell, rounded up to whole vectors; half of it for grey

MESH_STEP, MESH_MARGIN, CLIPPED_LEVEL = STEP, MARGIN, CLIPPED


cdef hot flat_field_row(
    in_u8 row, in_u16 dark, in_u16 next_dark, in_u16 gain, in_u16 next_gain, uint16_t phase, out_u8 out,
    Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint16_t rest = STEP - phase, black, value, factor
    for i in range(count):
        black = rest * dark[i] + phase * next_dark[i]
        factor = rest * gain[i] + phase * next_gain[i]
        value = row[i] << 8
        value = max(value, black) - black
        value = <uint16_t>((<uint32_t>value * factor >> 16) + 32) >> 6
        # A clipped pixel stays clipped, or the picture gate would miss the glare.
        out[i] = max(<uint8_t>min(value, <uint16_t>255), row[i] if row[i] >= CLIPPED else <uint8_t>0)


def flat_field(
    const uint8_t[:, ::1] rows, const uint16_t[:, ::1] dark, const uint16_t[:, ::1] gain, uint8_t[:, ::1] out
):
    """(pixel - dark / 16) * gain / 1024. `dark` and `gain` are below 4096, and have a whole row per row of nodes."""
    cdef Py_ssize_t y, node
    with nogil:
        for y in range(rows.shape[0]):
            node = y >> SHIFT
            flat_field_row(
                &rows[y, 0], &dark[node, 0], &dark[node + 1, 0], &gain[node, 0], &gain[node + 1, 0],
                y & STEP - 1, &out[y, 0], rows.shape[1],
            )


cdef int16_t[2][CELL_BYTES] PIXEL_OF  # the pixel that each byte of a cell belongs to: grey, BGR
for _byte in range(CELL_BYTES):
    PIXEL_OF[0][_byte], PIXEL_OF[1][_byte] = _byte, _byte // 3


cdef inline uint8_t lerp(uint8_t first, uint8_t second, uint16_t weight) noexcept nogil:
    return <uint16_t>((first << 8) + <int16_t>(second - first) * weight + 128) >> 8


cdef hot vertical_cell(
    in_u8 upper, in_u8 lower, int16_t offset, int16_t rise, in_i16 pixel, out_u8 out, Py_ssize_t count
) noexcept nogil:
    """Sets the pixels of a sloping line that lie between these two rows. It starts `offset` / 256 below the upper."""
    cdef Py_ssize_t i
    cdef uint16_t weight
    cdef uint8_t blend, before
    for i in range(count):
        weight = offset + (<int16_t>(rise * pixel[i]) >> SHIFT)
        blend, before = lerp(upper[i], lower[i], weight), out[i]
        out[i] = blend if weight < 256 else before


cdef inline int32_t mesh_at(in_i32 nodes, in_i32 next_nodes, Py_ssize_t node, int phase) noexcept nogil:
    return nodes[node] + ((next_nodes[node] - nodes[node]) * phase >> SHIFT)


cdef void vertical_pass(
    in_u8 pixels, Py_ssize_t width, int height, int channels, in_i32 nodes, in_i32 next_nodes, int phase, out_u8 line
) noexcept nogil:
    cdef Py_ssize_t node, at, y, stride = width * channels
    cdef int32_t start, end = mesh_at(nodes, next_nodes, 0, phase)
    for node in range((width + STEP - 1) >> SHIFT):
        start, end, at = end, mesh_at(nodes, next_nodes, node + 1, phase), node * STEP * channels
        for y in range(min(start, end) >> 8, (max(start, end) >> 8) + 1):
            vertical_cell(
                pixels + min(max(y, 0), height - 1) * stride + at,
                pixels + min(max(y + 1, 0), height - 1) * stride + at,
                start - 256 * y, end - start, PIXEL_OF[channels > 1], line + at, min(STEP * channels, stride - at),
            )


cdef inline void gather_cell(
    in_u8 line, Py_ssize_t channels, Py_ssize_t start, Py_ssize_t end, out_u8 left, out_u8 right, out_u8 weights
) noexcept nogil:
    """Each new pixel's two neighbours, and the weight of the second. The next cell overwrites the excess."""
    cdef Py_ssize_t i, position = start * STEP, run = end - start
    cdef const int16_t* pixel = PIXEL_OF[channels > 1]
    for i in range(CELL_BYTES if channels > 1 else CELL_BYTES // 2):
        weights[i] = <uint16_t>(<uint16_t>position + <int16_t>run * pixel[i]) >> SHIFT
    if (position + (STEP - 1) * run >> 12) - (position >> 12) == STEP - 1:  # often, no pixel is skipped or repeated
        memcpy(left, line + channels * (position >> 12), STEP * channels)
        memcpy(right, line + channels * (position >> 12) + channels, STEP * channels)
        return
    for i in range(STEP):
        memcpy(left + channels * i, line + channels * (position >> 12), 4)
        memcpy(right + channels * i, line + channels * (position >> 12) + channels, 4)
        position += run


cdef hot gather_row(
    in_u8 line, Py_ssize_t cells, int channels, in_i32 nodes, in_i32 next_nodes, int phase,
    out_u8 left, out_u8 right, out_u8 weights,
) noexcept nogil:
    cdef Py_ssize_t node, at
    cdef int32_t start, end = mesh_at(nodes, next_nodes, 0, phase)
    for node in range(cells):
        start, end, at = end, mesh_at(nodes, next_nodes, node + 1, phase), node * STEP * channels
        if channels == 1:
            gather_cell(line, 1, start, end, left + at, right + at, weights + at)
        else:
            gather_cell(line, 3, start, end, left + at, right + at, weights + at)


cdef hot lerp_row(in_u8 left, in_u8 right, in_u8 weights, out_u8 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = lerp(left[i], right[i], weights[i])


def remap(
    const uint8_t[:, ::1] rows, int channels, const int32_t[:, ::1] across, const int32_t[:, ::1] down,
    uint8_t[:, ::1] lines, uint8_t[:, ::1] out,
):
    """Resamples down each column, then along each row. The meshes are in 1/256 px, within MARGIN of the picture.

    `down` gives the source's y at a node of (new row, source column); neighbours in a row differ by 8 px at most.
    `across` gives the source's x at a node of (new row, new column).
    `lines` is four zeroed rows, each with room for a row of the picture and 3 margins.
    """
    cdef int y, node, phase, height = rows.shape[0], width = rows.shape[1] // channels
    cdef uint8_t* line = &lines[0, MARGIN * channels]
    with nogil:
        for y in range(height):
            node, phase = y >> SHIFT, y & STEP - 1
            vertical_pass(&rows[0, 0], width, height, channels, &down[node, 0], &down[node + 1, 0], phase, line)
            gather_row(
                line, across.shape[1] - 1, channels, &across[node, 0], &across[node + 1, 0], phase,
                &lines[1, 0], &lines[2, 0], &lines[3, 0],
            )
            lerp_row(&lines[1, 0], &lines[2, 0], &lines[3, 0], &out[y, 0], rows.shape[1])
