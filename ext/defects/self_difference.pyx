"""The average magnitude difference function of a window, unnormalised. Its minima are the weave's repeats."""

from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from rows cimport hot, in_u8

cdef enum:
    MAX_SHIFT = 32
    # The samples are three solid patches: evenly spaced rows would alias with the weave at some heights of window.
    PATCH_WIDTH = 96
    PATCH_HEIGHT = 16
    MAX_PITCH = PATCH_WIDTH + 2 * MAX_SHIFT


cdef hot add_differences(in_u8 fixed, in_u8 shifted, in_u8 mask, Py_ssize_t count, int32_t* out) noexcept nogil:
    cdef int32_t total = 0
    cdef uint8_t masked
    cdef Py_ssize_t i
    for i in range(count):
        masked = shifted[i] & mask[i]
        total += abs(fixed[i] - masked)
    out[0] += total


def differences(const uint8_t[:, :] window, int32_t[:, ::1] sums):
    """sums[dy, max_shift + dx] becomes the sum of absolute differences at that shift, always over the same pixels.

    The window's rows are contiguous, and it is more than twice max_shift wide and more than max_shift high.
    """
    cdef Py_ssize_t max_shift = sums.shape[0] - 1
    cdef Py_ssize_t free_x = window.shape[1] - 2 * max_shift, free_y = window.shape[0] - max_shift
    cdef Py_ssize_t width = min(free_x, PATCH_WIDTH), height = min(free_y, PATCH_HEIGHT)
    cdef Py_ssize_t pitch = width + 2 * max_shift
    cdef Py_ssize_t patch, left, top, y, dx, dy
    # A patch's rows are laid end to end, so that a shift is one loop; the mask hides what lies between them.
    cdef uint8_t fixed[PATCH_HEIGHT * MAX_PITCH]
    cdef uint8_t mask[PATCH_HEIGHT * MAX_PITCH]
    cdef uint8_t around[(PATCH_HEIGHT + MAX_SHIFT + 1) * MAX_PITCH]
    if not (0 <= max_shift <= MAX_SHIFT and free_x > 0 and free_y > 0 and sums.shape[1] == 2 * max_shift + 1):
        raise ValueError("the window, the shifts and the sums do not match")
    with nogil:
        memset(&sums[0, 0], 0, sums.shape[0] * sums.shape[1] * sizeof(int32_t))
        memset(fixed, 0, height * pitch)
        memset(mask, 0, height * pitch)
        memset(around + (height + max_shift) * pitch, 0, pitch)
        for patch in range(3):
            left, top = (free_x - width) * (1 + 3 * patch) // 8, (free_y - height) * (1 + 3 * patch) // 8
            for y in range(height + max_shift):
                memcpy(around + y * pitch, &window[top + y, left], pitch)
            for y in range(height):
                memcpy(fixed + y * pitch, around + y * pitch + max_shift, width)
                memset(mask + y * pitch, 255, width)
            for dy in range(max_shift + 1):
                for dx in range(2 * max_shift + 1):
                    add_differences(fixed, around + dy * pitch + dx, mask, height * pitch, &sums[dy, dx])
