"""How far a window of cloth differs from itself when shifted: the shifts that differ least are the weave's repeats."""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from rows cimport hot, in_u8

cdef enum:
    ROWS = 16
    MAX_REACH = 32
    MAX_SIDE = 512


cdef hot masked_difference(in_u8 fixed, in_u8 shifted, in_u8 mask, Py_ssize_t count, int32_t* out) noexcept nogil:
    cdef int32_t total = 0
    cdef uint8_t seen
    cdef Py_ssize_t i
    for i in range(count):
        seen = shifted[i] & mask[i]
        total += abs(fixed[i] - seen)
    out[0] = total


def differences(const uint8_t[:, :] window, int32_t[:, ::1] sums):
    """sums[dy, reach + dx] becomes the sum of absolute differences at that shift, over the same 16 rows for each.

    The window's rows are contiguous, and it is more than twice the reach wide and more than the reach high.
    """
    cdef Py_ssize_t height = window.shape[0], width = window.shape[1], reach = sums.shape[0] - 1, k, dx, dy
    cdef Py_ssize_t rows[ROWS]
    # The rows are laid end to end, so that a shift is one loop; the mask hides what wraps from row to row.
    cdef uint8_t fixed[ROWS * MAX_SIDE]
    cdef uint8_t mask[ROWS * MAX_SIDE]
    cdef uint8_t shifted[ROWS * MAX_SIDE + 2 * MAX_REACH]
    if not (0 <= reach <= MAX_REACH and 2 * reach < width <= MAX_SIDE and reach < height):
        raise ValueError("the window does not suit the reach")
    if sums.shape[1] != 2 * reach + 1:
        raise ValueError("the sums have the wrong shape")
    with nogil:
        memset(fixed, 0, ROWS * width)
        memset(mask, 0, ROWS * width)
        memset(shifted, 0, ROWS * width + 2 * reach)
        for k in range(ROWS):
            rows[k] = (k * 40503 % 65536) * (height - reach) >> 16  # golden-ratio steps fall in with no weave
            memcpy(fixed + k * width + reach, &window[rows[k], reach], width - 2 * reach)
            memset(mask + k * width + reach, 255, width - 2 * reach)
        for dy in range(reach + 1):
            for k in range(ROWS):
                memcpy(shifted + reach + k * width, &window[rows[k] + dy, 0], width)
            for dx in range(2 * reach + 1):
                masked_difference(fixed, shifted + dx, mask, ROWS * width, &sums[dy, dx])
