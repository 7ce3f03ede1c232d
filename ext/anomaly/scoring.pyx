"""The fixed-point arithmetic of the patch mixture and of the network that scores each cell.

The magnitudes of each row of a matrix add up to less than 2^16, so no sum of products leaves 32 bits.
"""

from libc.math cimport sqrt
from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memcpy, memset

from rows cimport hot, in_i16, in_i32, out_i16, out_i32, out_i64


cpdef enum Size:
    PATCH = 96  # 8x8 tones, and 4x4 of two colours
    DIMENSIONS = 24  # its principal components, and then TEXTURES
    TEXTURES = 2
    CODE = 32  # DIMENSIONS, padded to whole vectors
    FEATURES = 32
    HIDDEN = 24
    MAX_COMPONENTS = 64
    BLOCK = 4  # rows of a matrix that share each load of the vector

cpdef enum Bits:  # after the binary point
    BASIS_BITS = 12
    WHITENING_BITS = 14
    DISTANCE_BITS = 4
    HIDDEN_BITS = 12

cdef enum:
    SIDE = 8
    COLOUR_SIDE = 4
    LOG_SIZE = 4096
    BATCH = 16  # cells that take each step together, so that none waits for its own last result


cdef inline void multiply(
    in_i16 matrix, Py_ssize_t rows, Py_ssize_t stride, in_i16 vector, Py_ssize_t length, out_i32 out
) noexcept nogil:
    """The first `length` columns of the matrix, times the vector. `rows` is a multiple of BLOCK."""
    cdef Py_ssize_t block, row
    cdef Py_ssize_t i
    cdef int32_t a, b, c, d
    for block in range(rows // <Py_ssize_t>BLOCK):
        row = BLOCK * block
        a = b = c = d = 0
        for i in range(length):
            a += matrix[row * stride + i] * vector[i]
            b += matrix[(row + 1) * stride + i] * vector[i]
            c += matrix[(row + 2) * stride + i] * vector[i]
            d += matrix[(row + 3) * stride + i] * vector[i]
        out[row], out[row + 1], out[row + 2], out[row + 3] = a, b, c, d


cdef struct Planes:
    const int16_t* tone
    const int16_t* chroma  # NULL for a grey picture
    Py_ssize_t tone_stride, chroma_stride


cdef Planes planes_of(const int16_t[:, ::1] tone, const int16_t[:, :, ::1] chroma, height, width) except *:
    if tone.shape[0] < 2 * height + SIDE - 2 or tone.shape[1] < 2 * width + SIDE - 2:
        raise ValueError("the picture is too small for its cells")
    if chroma is None:
        return Planes(&tone[0, 0], NULL, tone.shape[1], 0)
    if chroma.shape[0] < height + COLOUR_SIDE - 1 or chroma.shape[1] < width + COLOUR_SIDE - 1 or chroma.shape[2] != 2:
        raise ValueError("the colours are too small for the cells")
    return Planes(&tone[0, 0], &chroma[0, 0, 0], tone.shape[1], 2 * chroma.shape[1])


cdef inline void gather(Planes* planes, Py_ssize_t y, Py_ssize_t x, int16_t* patch) noexcept nogil:
    cdef const int16_t* colours
    cdef int row
    for row in range(SIDE):
        memcpy(patch + SIDE * row, planes.tone + (2 * y + row) * planes.tone_stride + 2 * x, SIDE * sizeof(int16_t))
    if planes.chroma != NULL:
        for row in range(COLOUR_SIDE):
            colours = planes.chroma + (y + row) * planes.chroma_stride + 2 * x
            memcpy(patch + SIDE * (SIDE + row), colours, SIDE * sizeof(int16_t))


def patches(
    const int16_t[:, ::1] tone,
    const int16_t[:, :, ::1] chroma,
    Py_ssize_t height,
    Py_ssize_t width,
    const int64_t[::1] chosen,
    int16_t[:, ::1] out,
):
    """The patches round the chosen cells, which are counted row by row. `out` starts as zeros."""
    cdef Planes planes = planes_of(tone, chroma, height, width)
    cdef Py_ssize_t i
    if (out.shape[0], out.shape[1]) != (len(chosen), PATCH):
        raise ValueError("the patches have the wrong shape")
    for i in range(len(chosen)):
        if not 0 <= chosen[i] < height * width:
            raise ValueError("a cell is outside the picture")
        gather(&planes, chosen[i] // width, chosen[i] % width, &out[i, 0])


cdef struct Mixture:
    const int16_t* basis
    const int16_t* centres
    const int32_t* offsets
    const int16_t* whitening
    const int32_t* means
    Py_ssize_t components


cdef hot encode(
    Planes* planes, in_i16 basis, Py_ssize_t y, Py_ssize_t left, Py_ssize_t count, in_i16 textures, out_i16 codes
) noexcept nogil:
    """The codes of a batch of cells: their patches' principal components, and then their textures."""
    cdef int16_t patches[BATCH][PATCH]
    cdef int32_t sums[BATCH][CODE]
    cdef Py_ssize_t x, i
    memset(sums, 0, sizeof(sums))
    for x in range(count):
        gather(planes, y, left + x, patches[x])
    for x in range(count):
        if planes.chroma == NULL:
            multiply(basis, DIMENSIONS, PATCH, patches[x], SIDE * SIDE, sums[x])
        else:
            multiply(basis, DIMENSIONS, PATCH, patches[x], PATCH, sums[x])
    for i in range(count * CODE):
        codes[i] = (<int32_t*>sums)[i] >> BASIS_BITS
    for x in range(count):
        memcpy(codes + x * CODE + DIMENSIONS - TEXTURES, textures + x * FEATURES, TEXTURES * sizeof(int16_t))


cdef hot assign(Mixture* mixture, in_i16 codes, Py_ssize_t count, out_i32 nearest) noexcept nogil:
    """The component of nearest mean, for each code."""
    cdef int32_t sums[BATCH][MAX_COMPONENTS]
    cdef Py_ssize_t x
    cdef int32_t best, i, components = mixture.components
    for x in range(count):
        multiply(mixture.centres, components, CODE, codes + x * CODE, CODE, sums[x])
    for x in range(count):
        best = -(1 << 30)
        for i in range(components):  # the component's number fills the low bits, so that one maximum finds it
            best = max(best, ((sums[x][i] >> 1) - mixture.offsets[i]) & -<int32_t>MAX_COMPONENTS | i)
        nearest[x] = best & (MAX_COMPONENTS - 1)


cdef hot whiten(Mixture* mixture, in_i16 codes, in_i32 nearest, Py_ssize_t count, out_i64 squares) noexcept nogil:
    """The squared Mahalanobis distance of each code from its component."""
    cdef int32_t sums[BATCH][DIMENSIONS]
    cdef const int32_t* means
    cdef Py_ssize_t x, i
    cdef int32_t whitened
    cdef int64_t total
    for x in range(count):
        multiply(mixture.whitening + nearest[x] * DIMENSIONS * CODE, DIMENSIONS, CODE, codes + x * CODE, CODE, sums[x])
    for x in range(count):
        total, means = 0, mixture.means + nearest[x] * DIMENSIONS
        for i in range(<Py_ssize_t>DIMENSIONS):
            whitened = (sums[x][i] >> (WHITENING_BITS - DISTANCE_BITS)) - means[i]
            total += <int64_t>whitened * whitened
        squares[x] = total


cdef void distance_row(
    Planes* planes,
    Mixture* mixture,
    Py_ssize_t y,
    Py_ssize_t width,
    const int16_t* logs,
    int texture,
    int target,
    int16_t* cells,
) noexcept nogil:
    cdef int16_t codes[BATCH * CODE]
    cdef int32_t nearest[BATCH]
    cdef int64_t squares[BATCH]
    cdef Py_ssize_t batch, left, x, count
    cdef double distance
    for batch in range((width + BATCH - 1) // BATCH):
        left = batch * BATCH
        count = min(width - left, BATCH)
        encode(planes, mixture.basis, y, left, count, cells + left * FEATURES + texture, codes)
        assign(mixture, codes, count, nearest)
        whiten(mixture, codes, nearest, count, squares)
        for x in range(count):
            distance = sqrt(<double>squares[x]) + (1 << DISTANCE_BITS)
            cells[(left + x) * FEATURES + target] = logs[<int>min(distance, LOG_SIZE - 1)]


def distances(
    const int16_t[:, ::1] tone,
    const int16_t[:, :, ::1] chroma,
    const int16_t[:, ::1] basis,
    const int16_t[:, ::1] centres,
    const int32_t[::1] offsets,
    const int16_t[:, :, ::1] whitening,
    const int32_t[:, ::1] means,
    const int16_t[::1] logs,
    int texture,
    int target,
    int16_t[:, :, ::1] cells,
):
    """Feature `target` becomes the log of the patch's Mahalanobis distance from its nearest component.

    The features from `texture` on are part of the patch's code.
    """
    cdef Planes planes = planes_of(tone, chroma, cells.shape[0], cells.shape[1])
    cdef Py_ssize_t count = len(offsets), y
    shapes = (
        basis.shape[0], basis.shape[1], centres.shape[0], centres.shape[1], means.shape[0], means.shape[1],
        whitening.shape[0], whitening.shape[1], whitening.shape[2], len(logs), cells.shape[2],
    )
    if shapes != (DIMENSIONS, PATCH, count, CODE, count, DIMENSIONS, count, DIMENSIONS, CODE, LOG_SIZE, FEATURES):
        raise ValueError("the mixture has the wrong shape")
    if not (0 < count <= MAX_COMPONENTS and count % BLOCK == 0):
        raise ValueError("the mixture's size is out of range")
    if not (0 <= target < FEATURES and 0 <= texture <= FEATURES - TEXTURES):
        raise ValueError("the mixture's features are out of range")
    cdef Mixture mixture = Mixture(&basis[0, 0], &centres[0, 0], &offsets[0], &whitening[0, 0, 0], &means[0, 0], count)
    with nogil:
        for y in range(cells.shape[0]):
            distance_row(&planes, &mixture, y, cells.shape[1], &logs[0], texture, target, &cells[y, 0, 0])


cdef hot hidden_sums(in_i16 cells, in_i16 weights, Py_ssize_t count, out_i32 sums) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(count):
        multiply(weights, HIDDEN, FEATURES, cells + x * FEATURES, FEATURES, sums + x * HIDDEN)


cdef hot output_sums(
    in_i32 own, in_i32 parents, in_i32 biases, in_i16 outputs, Py_ssize_t count, out_i32 out
) noexcept nogil:
    cdef Py_ssize_t x, i
    cdef int32_t total, hidden
    for x in range(count):
        total = 0
        for i in range(<Py_ssize_t>HIDDEN):
            hidden = (own[x * HIDDEN + i] >> HIDDEN_BITS) + (parents[(x >> 1) * HIDDEN + i] >> HIDDEN_BITS) + biases[i]
            total += <int32_t>outputs[i] * min(max(hidden, 0), 32767)
        out[x] = total


def logits(
    const int16_t[:, :, ::1] cells,
    const int16_t[:, :, ::1] parents,
    const int16_t[:, :, ::1] weights,
    const int32_t[::1] biases,
    const int16_t[::1] outputs,
    int32_t[:, ::1] out,
):
    """A perceptron with one ReLU layer, on each cell's features and those of its parent at the next level."""
    cdef Py_ssize_t height = cells.shape[0], width = cells.shape[1], y, row, batch, left, count
    cdef int32_t own[BATCH * HIDDEN]
    cdef int32_t shared[BATCH * HIDDEN]
    shapes = (
        cells.shape[2], parents.shape[0], parents.shape[1], parents.shape[2], weights.shape[0], weights.shape[1],
        weights.shape[2], len(biases), len(outputs), out.shape[0], out.shape[1],
    )
    rows, columns = (height + 1) // 2, (width + 1) // 2
    if shapes != (FEATURES, rows, columns, FEATURES, 2, HIDDEN, FEATURES, HIDDEN, HIDDEN, height, width):
        raise ValueError("the network and the cells do not match")
    with nogil:
        for row in range(parents.shape[0]):
            for batch in range((width + BATCH - 1) // BATCH):
                left = batch * BATCH
                count = min(width - left, BATCH)
                hidden_sums(&parents[row, left // 2, 0], &weights[1, 0, 0], (count + 1) // 2, shared)
                for y in range(2 * row, min(2 * row + 2, height)):
                    hidden_sums(&cells[y, left, 0], &weights[0, 0, 0], count, own)
                    output_sums(own, shared, &biases[0], &outputs[0], count, &out[y, left])
