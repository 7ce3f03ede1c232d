"""How far a window of cloth differs from itself when shifted: the shifts that differ least are the weave's repeats."""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from rows cimport hot, in_u8

cdef enum:
    MAX_REACH = 32
    # The samples are three solid patches: scattered rows would fall in with the weave at some heights of window.
    PATCH_WIDTH = 96
    PATCH_HEIGHT = 16
    MAX_PITCH = PATCH_WIDTH + 2 * MAX_REACH


cdef hot add_differences(in_u8 fixed, in_u8 shifted, in_u8 mask, Py_ssize_t count, int32_t* out) noexcept nogil:
    cdef int32_t total = 0
    cdef uint8_t seen
    cdef Py_ssize_t i
    for i in range(count):
        seen = shifted[i] & mask[i]
        total += abs(fixed[i] - seen)
    out[0] += total


def differences(const uint8_t[:, :] window, int32_t[:, ::1] sums):
    """sums[dy, reach + dx] becomes the sum of absolute differences at that shift, over the same pixels for each.

    The window's rows are contiguous, and it is more than twice the reach wide and more than the reach high.
    """
    cdef Py_ssize_t reach = sums.shape[0] - 1, free_x = window.shape[1] - 2 * reach, free_y = window.shape[0] - reach
    cdef Py_ssize_t width = min(free_x, PATCH_WIDTH), height = min(free_y, PATCH_HEIGHT), pitch = width + 2 * reach
    cdef Py_ssize_t patch, left, top, y, dx, dy
    # A patch's rows are laid end to end, so that a shift is one loop; the mask hides what lies between them.
    cdef uint8_t fixed[PATCH_HEIGHT * MAX_PITCH]
    cdef uint8_t mask[PATCH_HEIGHT * MAX_PITCH]
    cdef uint8_t around[(PATCH_HEIGHT + MAX_REACH + 1) * MAX_PITCH]
    if not (0 <= reach <= MAX_REACH and free_x > 0 and free_y > 0 and sums.shape[1] == 2 * reach + 1):
        raise ValueError("the window, the reach and the sums do not match")
    with nogil:
        memset(&sums[0, 0], 0, sums.shape[0] * sums.shape[1] * sizeof(int32_t))
        memset(fixed, 0, height * pitch)
        memset(mask, 0, height * pitch)
        memset(around + (height + reach) * pitch, 0, pitch)
        for patch in range(3):
            left, top = (free_x - width) * (1 + 3 * patch) // 8, (free_y - height) * (1 + 3 * patch) // 8
            for y in range(height + reach):
                memcpy(around + y * pitch, &window[top + y, left], pitch)
            for y in range(height):
                memcpy(fixed + y * pitch, around + y * pitch + reach, width)
                memset(mask + y * pitch, 255, width)
            for dy in range(reach + 1):
                for dx in range(2 * reach + 1):
                    add_differences(fixed, around + dy * pitch + dx, mask, height * pitch, &sums[dy, dx])
