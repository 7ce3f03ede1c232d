"""The colour channels of the filter bank."""

from libc.stdint cimport int16_t, int64_t, uint8_t


def log_ratios(const uint8_t[:, :, ::1] bgr, const int16_t[::1] logs, int16_t[:, :] red, int16_t[:, :] blue):
    """Fills the planes with half the `logs` of red and of blue, less that of green. Gives their two sums."""
    cdef Py_ssize_t height = bgr.shape[0], width = bgr.shape[1], x, y
    cdef int64_t reds = 0, blues = 0
    cdef int16_t green
    shapes = bgr.shape[2], logs.shape[0], red.shape[0], red.shape[1], blue.shape[0], blue.shape[1]
    if shapes != (3, 256, height, width, height, width):
        raise ValueError("the picture, the logarithms and the planes do not match")
    with nogil:
        for y in range(height):
            for x in range(width):
                green = logs[bgr[y, x, 1]]
                red[y, x] = (logs[bgr[y, x, 2]] - green) >> 1
                reds += red[y, x]
                blue[y, x] = (logs[bgr[y, x, 0]] - green) >> 1
                blues += blue[y, x]
    return reds, blues
