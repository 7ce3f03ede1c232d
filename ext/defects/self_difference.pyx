"""The average magnitude difference function of a window, unnormalised. Its minima are the weave's repeats.

The search is a partial distortion search (Bei and Gray, 1985): a shift is given up as soon as its sum exceeds those of
the best so far. That halves the work on a weave, and finds the same repeats.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uintptr_t
from libc.stdlib cimport abs
from libc.string cimport memcpy

from rows cimport hot, in_u8


cpdef enum Role:  # of a shift; it may have both
    CANDIDATE = 1  # it may be a repeat
    WHOLE = 2  # its sum is wanted even if it is no repeat

cdef enum:
    MAX_SHIFT = 32
    REPEATS = 8
    # The samples are three solid patches: evenly spaced rows would alias with the weave at some heights of window.
    PATCHES = 3
    PATCH_WIDTH = 96
    PATCH_HEIGHT = 16
    MAX_ROWS = PATCH_HEIGHT + MAX_SHIFT
    PITCH = PATCH_WIDTH + 2 * MAX_SHIFT
    CHUNK = 256  # pixels between two tests of a sum: few enough to stay in the vector registers
    INDEX_BITS = 16  # of a key, below the sum


cdef struct Column:
    # The shifts of one dx whose sums are still being added up.
    Py_ssize_t count
    Py_ssize_t dy[MAX_SHIFT + 1]
    int32_t sums[MAX_SHIFT + 1]  # by dy, as are the limits
    int32_t limits[MAX_SHIFT + 1]


cdef inline void pack(const uint8_t* rows, Py_ssize_t count, Py_ssize_t width, uint8_t* out) noexcept nogil:
    """Lays rows end to end, so that a shift down is one loop. It copies up to PATCH_WIDTH, which is quicker."""
    cdef Py_ssize_t y
    for y in range(count):
        memcpy(out + y * width, rows + y * PITCH, PATCH_WIDTH)


cdef inline void add_chunk(
    in_u8 fixed, in_u8 shifted, Py_ssize_t length, Py_ssize_t width, Column* column
) noexcept nogil:
    """Adds to the sum of each of the column's shifts, and drops those that are then over their limits."""
    cdef uint8_t own[CHUNK]
    cdef const uint8_t* other
    cdef Py_ssize_t i, k, dy, kept = 0
    cdef int32_t total
    memcpy(own, fixed, CHUNK)
    for k in range(column.count):
        dy = column.dy[k]
        other, total = shifted + dy * width, 0
        for i in range(length):
            total += abs(own[i] - other[i])
        total += column.sums[dy]
        column.sums[dy] = total
        column.dy[kept] = dy
        kept += total <= column.limits[dy]
    column.count = kept


cdef hot add_patch(
    in_u8 fixed, in_u8 around, Py_ssize_t width, Py_ssize_t height, Column* column
) noexcept nogil:
    cdef uint8_t room[(MAX_ROWS + 2) * PATCH_WIDTH]
    cdef uint8_t* shifted = room + (-<uintptr_t>room & 63)
    cdef Py_ssize_t start = 0, count = width * height
    pack(around, height + column.dy[column.count - 1], width, shifted)
    while column.count and start + CHUNK <= count:
        add_chunk(fixed + start, shifted + start, CHUNK, width, column)
        start += CHUNK
    if start < count:
        add_chunk(fixed + start, shifted + start, count - start, width, column)


cdef inline void insert(int64_t key, int64_t* best) noexcept nogil:
    """Keeps the REPEATS lowest keys, in order."""
    cdef Py_ssize_t i = REPEATS - 1
    if key < best[i]:
        while i and key < best[i - 1]:
            best[i] = best[i - 1]
            i -= 1
        best[i] = key


def search(const uint8_t[:, :] window, const uint8_t[:, ::1] roles, int32_t[:, ::1] sums, int32_t[:, ::1] repeats):
    """`repeats` become the (dx, dy) of the candidates that differ least; of equals, the first in `sums`.

    sums[dy, max_shift + dx] becomes the sum of absolute differences at that shift, always over the same pixels. For a
    shift that is neither WHOLE nor a repeat, it may be only a part of that sum.

    The window's rows are contiguous, and it is more than twice max_shift wide and more than max_shift high.
    """
    cdef Py_ssize_t max_shift = sums.shape[0] - 1, columns = sums.shape[1]
    cdef Py_ssize_t free_x = window.shape[1] - 2 * max_shift, free_y = window.shape[0] - max_shift
    cdef Py_ssize_t width = min(free_x, PATCH_WIDTH), height = min(free_y, PATCH_HEIGHT)
    cdef Py_ssize_t patch, turn, left, top, x, y, k
    cdef uint8_t around[PATCHES][MAX_ROWS * PITCH]
    cdef uint8_t fixed[PATCHES][PATCH_HEIGHT * PATCH_WIDTH]
    cdef int64_t best[REPEATS]
    cdef int32_t limit
    cdef Column column
    if not (0 <= max_shift <= MAX_SHIFT and free_x > 0 and free_y > 0 and columns == 2 * max_shift + 1):
        raise ValueError("the window, the shifts and the sums do not match")
    if (roles.shape[0], roles.shape[1], repeats.shape[0], repeats.shape[1]) != (max_shift + 1, columns, REPEATS, 2):
        raise ValueError("the roles or the repeats have the wrong shape")
    with nogil:
        for patch in range(PATCHES):
            left, top = (free_x - width) * (1 + 3 * patch) // 8, (free_y - height) * (1 + 3 * patch) // 8
            for y in range(height + max_shift):
                memcpy(&around[patch][y * PITCH], &window[top + y, left], width + 2 * max_shift)
            pack(&around[patch][max_shift], height, width, fixed[patch])
        for k in range(REPEATS):
            best[k] = <int64_t>INT32_MAX << INDEX_BITS | max_shift
        for turn in range(columns):
            x = max_shift + (turn + 1) // 2 * (1 - 2 * (turn % 2))  # from the middle out: short shifts match best
            column.count, limit = 0, best[REPEATS - 1] >> INDEX_BITS
            for y in range(max_shift + 1):
                column.dy[column.count], column.sums[y] = y, 0
                column.limits[y] = INT32_MAX if roles[y, x] & WHOLE else limit
                column.count += roles[y, x] != 0
            for patch in range(PATCHES):
                if column.count:
                    add_patch(fixed[patch], &around[patch][x], width, height, &column)
            for y in range(max_shift + 1):
                sums[y, x] = column.sums[y]
            for k in range(column.count):
                y = column.dy[k]
                if roles[y, x] & CANDIDATE:
                    insert(<int64_t>sums[y, x] << INDEX_BITS | y * columns + x, best)
        for k in range(REPEATS):
            x = best[k] & (1 << INDEX_BITS) - 1
            repeats[k, 0], repeats[k, 1] = x % columns - max_shift, x // columns
