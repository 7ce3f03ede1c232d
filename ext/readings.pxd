from libc.math cimport floor


cdef inline double rounded(double value) noexcept nogil:
    # To the three decimals of a reading, at a tenth of the cost of Python's `round`.
    return floor(1000 * value + 0.5) / 1000
