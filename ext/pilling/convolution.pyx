# distutils: define_macros=PG_LONG_ROWS
"""The layers of a convolutional network, in integers. Maps are shaped (row, column, channel)."""

from libc.stdint cimport int16_t, int32_t, uintptr_t
from libc.string cimport memcpy, memset

from memory cimport scratch
from rows cimport hot, in_i16, in_i32, out_i16, out_i32

cpdef enum:
    FILTER_BLOCK = 4  # filters that are applied at once; a layer has a multiple of this
    TAP_BLOCK = 16  # a stored filter is padded with zeros to a multiple of this
    MAX_ACTIVATION = 4095

cdef enum:
    PATCHES = 4  # that are filtered at once
    LINE = 32  # taps in a cache line. Filters and patches begin on one, so that no load straddles two


cdef hot filter_patches(
    in_i16 patches, in_i16 weights, Py_ssize_t taps, Py_ssize_t filters, out_i32 out
) noexcept nogil:
    # Sixteen sums stay in registers, and each load serves four of them.
    cdef Py_ssize_t block, k, patch, own
    cdef int32_t sums[PATCHES][FILTER_BLOCK]
    for block in range(filters // FILTER_BLOCK):
        for patch in range(PATCHES):
            for own in range(FILTER_BLOCK):
                sums[patch][own] = 0
        for k in range(taps & -LINE):
            for patch in range(PATCHES):
                for own in range(FILTER_BLOCK):
                    sums[patch][own] += patches[patch * taps + k] * weights[(FILTER_BLOCK * block + own) * taps + k]
        for patch in range(PATCHES):
            for own in range(FILTER_BLOCK):
                out[patch * filters + FILTER_BLOCK * block + own] = sums[patch][own]


cdef hot activate(in_i32 sums, in_i32 biases, int32_t shift, out_i16 out, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[k] = min(max((sums[k] + biases[k]) >> shift, 0), MAX_ACTIVATION)


def convolve(
    const int16_t[:, :, :] padded, const int16_t[:, ::1] weights, const int32_t[::1] biases, Py_ssize_t size,
    Py_ssize_t stride, Py_ssize_t dilation, int32_t shift, int16_t[:, :, :] out,
):
    """Each filter's sum over `size` by `size` places, shifted right and clipped to 0 to MAX_ACTIVATION.

    `weights` is shaped (filter, tap), with taps in the order row, column, channel. Each row of a map is contiguous.
    """
    cdef Py_ssize_t y, x, group, k, i, j, count, width = out.shape[1], filters = out.shape[2]
    cdef Py_ssize_t run = padded.shape[2] * (size if dilation == 1 else 1), runs = 1 if dilation == 1 else size
    cdef Py_ssize_t taps = (weights.shape[1] + LINE - 1) & -LINE
    memory = scratch(2 * (LINE + (filters + PATCHES) * taps) + 8 * PATCHES * filters)
    cdef int16_t* aligned = <int16_t*>((<uintptr_t><char*>memory + 2 * LINE - 1) // (2 * LINE) * (2 * LINE))
    cdef int16_t* patches = aligned + filters * taps
    cdef int32_t* sums = <int32_t*>(patches + PATCHES * taps)
    cdef int32_t* repeated_biases = sums + PATCHES * filters
    with nogil:
        memset(aligned, 0, 2 * (filters + PATCHES) * taps)
        for k in range(filters):
            memcpy(aligned + k * taps, &weights[k, 0], 2 * weights.shape[1])
        for k in range(PATCHES):
            memcpy(repeated_biases + k * filters, &biases[0], 4 * filters)
        for y in range(out.shape[0]):
            for group in range((width + PATCHES - 1) // PATCHES):
                x = PATCHES * group
                count = min(PATCHES, width - x)
                for k in range(count):
                    for i in range(size):
                        for j in range(runs):
                            memcpy(
                                patches + k * taps + (i * runs + j) * run,
                                &padded[y * stride + i * dilation, (x + k) * stride + j * dilation, 0], 2 * run,
                            )
                filter_patches(patches, aligned, taps, filters, sums)
                activate(sums, repeated_biases, shift, &out[y, x, 0], count * filters)


def unblock(const int16_t[:, :, ::1] blocks, const int16_t[::1] table, const int[:, ::1] spans, int16_t[:, :] out):
    """Spreads each block's four channels over its 2x2 cells, through `table`. Only the cells in `spans` are written."""
    cdef Py_ssize_t x, y
    with nogil:
        for y in range(spans.shape[0]):
            for x in range(spans[y, 0], spans[y, 1]):
                out[y, x] = table[blocks[y >> 1, x >> 1, 2 * (y & 1) + (x & 1)]]
