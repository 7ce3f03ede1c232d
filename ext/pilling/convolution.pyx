"""A layer of a convolutional network, in integers. Maps are shaped (row, column, channel)."""

from libc.stdint cimport int16_t, int32_t
from libc.string cimport memcpy

import numpy as np

from rows cimport hot, in_i16, in_i32, out_i16

cpdef enum:
    FILTER_BLOCK = 4  # filters that are applied at once; a layer has a multiple of this
    TAP_BLOCK = 16  # a filter is padded with zeros to a multiple of this
    MAX_ACTIVATION = 4095


cdef inline int16_t activation(int32_t total, int32_t shift) noexcept nogil:
    return min(max(total >> shift, 0), MAX_ACTIVATION)


cdef hot filter_pair(
    in_i16 left, in_i16 right, in_i16 weights, in_i32 biases, Py_ssize_t taps, Py_ssize_t filters, int32_t shift,
    out_i16 out,
) noexcept nogil:
    # Two patches by four filters: eight sums stay in registers, and each load serves several.
    cdef Py_ssize_t block, k, f
    cdef int32_t a0, a1, a2, a3, b0, b1, b2, b3
    cdef const int16_t* w
    for block in range(filters // FILTER_BLOCK):
        f = FILTER_BLOCK * block
        w = weights + f * taps
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0
        for k in range(taps & -TAP_BLOCK):
            a0 += left[k] * w[k]
            b0 += right[k] * w[k]
            a1 += left[k] * w[taps + k]
            b1 += right[k] * w[taps + k]
            a2 += left[k] * w[2 * taps + k]
            b2 += right[k] * w[2 * taps + k]
            a3 += left[k] * w[3 * taps + k]
            b3 += right[k] * w[3 * taps + k]
        out[f], out[filters + f] = activation(a0 + biases[f], shift), activation(b0 + biases[f], shift)
        f += 1
        out[f], out[filters + f] = activation(a1 + biases[f], shift), activation(b1 + biases[f], shift)
        f += 1
        out[f], out[filters + f] = activation(a2 + biases[f], shift), activation(b2 + biases[f], shift)
        f += 1
        out[f], out[filters + f] = activation(a3 + biases[f], shift), activation(b3 + biases[f], shift)


def convolve(
    const int16_t[:, :, ::1] padded, const int16_t[:, ::1] weights, const int32_t[::1] biases, Py_ssize_t size,
    Py_ssize_t stride, Py_ssize_t dilation, int32_t shift, int16_t[:, :, :] out,
):
    """Each filter's sum over `size` by `size` places, shifted right and clipped to 0 to MAX_ACTIVATION.

    `weights` is shaped (filter, tap), with taps in the order row, column, channel. Each row of `out` is contiguous.
    """
    cdef Py_ssize_t y, x, side, i, j, count, channels = padded.shape[2], width = out.shape[1], filters = out.shape[2]
    cdef Py_ssize_t run = channels * (size if dilation == 1 else 1), runs = 1 if dilation == 1 else size
    cdef int16_t[:, ::1] patches = np.zeros((2, weights.shape[1]), np.int16)
    cdef int16_t[::1] pair = np.empty(2 * filters, np.int16)
    with nogil:
        for y in range(out.shape[0]):
            for x in range(0, width, 2):
                count = min(2, width - x)
                for side in range(count):
                    for i in range(size):
                        for j in range(runs):
                            memcpy(
                                &patches[side, (i * runs + j) * run],
                                &padded[y * stride + i * dilation, (x + side) * stride + j * dilation, 0], 2 * run,
                            )
                filter_pair(
                    &patches[0, 0], &patches[1, 0], &weights[0, 0], &biases[0], weights.shape[1], filters, shift,
                    &pair[0],
                )
                memcpy(&out[y, x, 0], &pair[0], 2 * count * filters)
