# Solves normal equations in IEEE operations that round alike on every CPU.


cdef inline void diagonalise(double* matrix, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    # Gauss-Jordan without pivoting, for a positive definite matrix with its right-hand sides beside it.
    # Unknown i is then a right-hand side's entry i over the diagonal's.
    cdef Py_ssize_t i, j, x
    cdef double factor
    for i in range(rows):
        for j in range(rows):
            if j != i:
                factor = matrix[j * columns + i] / matrix[i * columns + i]
                for x in range(i, columns):
                    matrix[j * columns + x] -= factor * matrix[i * columns + x]
