# Working memory for a kernel's rows, and fetching a frame ahead of the loop that reads it.
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdint cimport uint8_t

cdef extern from *:
    void __builtin_prefetch(const void*, int, int) nogil


cdef inline bytearray scratch(Py_ssize_t size):
    # So many bytes, not cleared, for as long as the caller holds the result. An array takes twenty times as long.
    return PyByteArray_FromStringAndSize(NULL, size)


cdef inline void prefetch(const uint8_t* start, Py_ssize_t size) noexcept nogil:
    # A new frame is seldom in the cache. This only hints, so the bytes may lie beyond the frame.
    cdef Py_ssize_t line
    for line in range((size + 63) // 64):
        __builtin_prefetch(start + 64 * line, 0, 0)
