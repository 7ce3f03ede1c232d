"""PatchMatch (Barnes et al., 2009) without its random search: candidates, descent, and propagation to neighbours."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy

from rows cimport hot, in_u8


cpdef enum Side:  # px
    WINDOW = 16
    STEP = 8  # between windows

cdef enum:
    MAX_DESCENT = 6  # steps of one pixel
    # A neighbour's match costs this many sixteenths less, so that a flaw is compared with the place where it lies and
    # not with something elsewhere that looks like it.
    COHERENCE = 2


cdef struct Search:
    const uint8_t* window
    const uint8_t* mosaic
    Py_ssize_t window_stride, mosaic_stride, last


cdef hot differences(in_u8 one, Py_ssize_t one_stride, in_u8 other, Py_ssize_t other_stride, int32_t* out) noexcept nogil:
    cdef Py_ssize_t x, y
    cdef int32_t total = 0
    cdef uint8_t[2 * WINDOW] a, b
    for y in range(<Py_ssize_t>WINDOW // 2):  # two rows fill a vector
        memcpy(a, one + 2 * y * one_stride, WINDOW)
        memcpy(a + <int>WINDOW, one + (2 * y + 1) * one_stride, WINDOW)
        memcpy(b, other + 2 * y * other_stride, WINDOW)
        memcpy(b + <int>WINDOW, other + (2 * y + 1) * other_stride, WINDOW)
        for x in range(2 * <Py_ssize_t>WINDOW):
            total += abs(a[x] - b[x])
    out[0] = total


cdef bint improves(Search* search, int64_t place, int32_t discount, int64_t* best, int32_t* cost) noexcept nogil:
    cdef int32_t own
    if not 0 <= place <= search.last or place == best[0]:
        return False
    differences(search.window, search.window_stride, search.mosaic + place, search.mosaic_stride, &own)
    if own - (own * discount >> 4) >= cost[0]:
        return False
    best[0], cost[0] = place, own
    return True


cdef void descend(Search* search, int64_t* best, int32_t* cost) noexcept nogil:
    cdef int64_t start
    cdef int step
    for step in range(MAX_DESCENT):
        start = best[0]
        improves(search, best[0] - 1, 0, best, cost) or improves(search, best[0] + 1, 0, best, cost)
        improves(search, best[0] - search.mosaic_stride, 0, best, cost) or improves(
            search, best[0] + search.mosaic_stride, 0, best, cost
        )
        if best[0] == start:
            return


def match(
    const uint8_t[:, ::1] picture,
    const uint8_t[:, ::1] mosaic,
    const int64_t[:, :, ::1] candidates,
    int64_t[:, ::1] places,
    int32_t[:, ::1] costs,
):
    """For each window of the picture, its best place in the mosaic, and the sum of absolute differences there.

    A place is the offset of a window's first pixel. Candidates outside the mosaic are skipped.
    """
    cdef Py_ssize_t rows = places.shape[0], columns = places.shape[1], count = rows * columns
    cdef Py_ssize_t last = (mosaic.shape[0] - WINDOW + 1) * mosaic.shape[1] - WINDOW
    cdef Py_ssize_t sweep, number, x, y, i, way
    cdef bint moved
    if (candidates.shape[0], candidates.shape[1], costs.shape[0], costs.shape[1]) != (rows, columns, rows, columns):
        raise ValueError("the candidates and the windows do not match")
    if last < 0 or picture.shape[0] < STEP * (rows - 1) + WINDOW or picture.shape[1] < STEP * (columns - 1) + WINDOW:
        raise ValueError("the picture or the mosaic is too small")
    cdef Search search = Search(NULL, &mosaic[0, 0], picture.shape[1], mosaic.shape[1], last)
    with nogil:
        for sweep in range(3):  # forward, back and forward
            way = 1 - 2 * (sweep % 2)
            for number in range(count):
                y = (number if way > 0 else count - 1 - number) // columns
                x = (number if way > 0 else count - 1 - number) % columns
                search.window = &picture[STEP * y, STEP * x]
                moved = sweep == 0
                if moved:
                    places[y, x], costs[y, x] = -1, 1 << 30
                    improves(&search, 0, 0, &places[y, x], &costs[y, x])
                    for i in range(candidates.shape[2]):
                        improves(&search, candidates[y, x, i], 0, &places[y, x], &costs[y, x])
                if 0 <= x - way < columns:
                    moved |= improves(&search, places[y, x - way] + way * STEP, COHERENCE, &places[y, x], &costs[y, x])
                if 0 <= y - way < rows:
                    i = way * STEP * search.mosaic_stride
                    moved |= improves(&search, places[y - way, x] + i, COHERENCE, &places[y, x], &costs[y, x])
                if moved:
                    descend(&search, &places[y, x], &costs[y, x])
