"""PatchMatch (Barnes et al., 2009) without its random search: candidates, descent, and propagation to neighbours."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy

from rows cimport hot, in_u8


cpdef enum Side:  # px
    WINDOW = 16
    STEP = 8  # between windows
    HASH_CELL = 4  # a window's hash has a bit for each cell, set if that is lighter than the window

cpdef enum Key:
    PLACE_BITS = 24
    CONTRAST_BITS = 12

cdef enum:
    HASH_BITS = 16
    SOURCES = 9  # windows whose matches stand for election
    # Set by trial.
    MAX_DESCENT = 3  # steps of one pixel
    REACH = 2  # windows either way, that vote on a window's match
    MAX_VOTE = 4 * 256  # a window that a match does not suit costs no more than this, so a flaw cannot outvote the rest


cdef struct Search:
    const uint8_t* window
    const uint8_t* mosaic
    Py_ssize_t window_stride, mosaic_stride, last


cdef hot differences(in_u8 one, Py_ssize_t one_stride, in_u8 other, Py_ssize_t other_stride, int32_t* out) noexcept nogil:
    """The rows are first laid end to end: the compiler would leave a loop of 16 scalar."""
    cdef Py_ssize_t i
    cdef int32_t total = 0
    cdef uint8_t[WINDOW * WINDOW] a, b
    for i in range(<Py_ssize_t>WINDOW):
        memcpy(a + i * WINDOW, one + i * one_stride, WINDOW)
        memcpy(b + i * WINDOW, other + i * other_stride, WINDOW)
    for i in range(<Py_ssize_t>WINDOW * WINDOW):
        total += abs(a[i] - b[i])
    out[0] = total


cdef bint improves(Search* search, int64_t place, int64_t* best, int32_t* cost) noexcept nogil:
    cdef int32_t own
    if not 0 <= place <= search.last or place == best[0]:
        return False
    differences(search.window, search.window_stride, search.mosaic + place, search.mosaic_stride, &own)
    if own >= cost[0]:
        return False
    best[0], cost[0] = place, own
    return True


cdef void descend(Search* search, int64_t* best, int32_t* cost) noexcept nogil:
    cdef int64_t start
    cdef int step
    for step in range(MAX_DESCENT):
        start = best[0]
        if not improves(search, best[0] - 1, best, cost):
            improves(search, best[0] + 1, best, cost)
        if not improves(search, best[0] - search.mosaic_stride, best, cost):
            improves(search, best[0] + search.mosaic_stride, best, cost)
        if best[0] == start:
            return


cdef Search search_in(
    const uint8_t[:, ::1] picture, const uint8_t[:, ::1] mosaic, const int64_t[:, ::1] places, const int32_t[:, ::1] costs
) except *:
    cdef Py_ssize_t rows = places.shape[0], columns = places.shape[1]
    if (costs.shape[0], costs.shape[1]) != (rows, columns) or min(mosaic.shape[0], mosaic.shape[1]) < WINDOW:
        raise ValueError("the costs do not match the windows, or the mosaic is too small")
    if picture.shape[0] < STEP * (rows - 1) + WINDOW or picture.shape[1] < STEP * (columns - 1) + WINDOW:
        raise ValueError("the picture is too small for its windows")
    last = (mosaic.shape[0] - WINDOW + 1) * mosaic.shape[1] - WINDOW
    return Search(NULL, &mosaic[0, 0], picture.shape[1], mosaic.shape[1], last)


def match(
    const uint8_t[:, ::1] picture,
    const uint8_t[:, ::1] mosaic,
    const int64_t[:, :, ::1] candidates,
    int64_t[:, ::1] places,
    int32_t[:, ::1] costs,
    int sweeps,
):
    """For each window of the picture, its best place in the mosaic, and the sum of absolute differences there.

    A place is the offset of a window's first pixel. Candidates outside the mosaic are skipped. The first sweep tries
    the candidates, and each further one the neighbours' matches.
    """
    cdef Py_ssize_t rows = places.shape[0], columns = places.shape[1], count = rows * columns
    cdef Search search = search_in(picture, mosaic, places, costs)
    cdef Py_ssize_t sweep, number, x, y, i, way
    cdef bint moved
    if (candidates.shape[0], candidates.shape[1]) != (rows, columns):
        raise ValueError("the candidates and the windows do not match")
    with nogil:
        for sweep in range(sweeps):
            way = 1 - 2 * (sweep % 2)
            for number in range(count):
                y = (number if way > 0 else count - 1 - number) // columns
                x = (number if way > 0 else count - 1 - number) % columns
                search.window = &picture[STEP * y, STEP * x]
                moved = sweep == 0
                if moved:
                    places[y, x], costs[y, x] = -1, 1 << 30
                    for i in range(candidates.shape[2]):
                        improves(&search, candidates[y, x, i], &places[y, x], &costs[y, x])
                    if places[y, x] < 0:
                        improves(&search, 0, &places[y, x], &costs[y, x])
                if sweep and 0 <= x - way < columns:
                    moved |= improves(&search, places[y, x - way] + way * STEP, &places[y, x], &costs[y, x])
                if sweep and 0 <= y - way < rows:
                    i = way * STEP * search.mosaic_stride
                    moved |= improves(&search, places[y - way, x] + i, &places[y, x], &costs[y, x])
                if moved:
                    descend(&search, &places[y, x], &costs[y, x])


cdef struct Place:
    int64_t offset
    Py_ssize_t y, x  # in its tile of the mosaic


cdef inline Place moved_by(Search* search, Place place, Py_ssize_t down, Py_ssize_t across, Py_ssize_t tile) noexcept nogil:
    """The place so many windows away. Its offset is -1 if that is not wholly in the same tile of the mosaic."""
    place.y += STEP * down
    place.x += STEP * across
    place.offset += STEP * (down * search.mosaic_stride + across)
    if not (0 <= place.y <= tile - WINDOW and 0 <= place.x <= search.mosaic_stride - WINDOW and 0 <= place.offset <= search.last):
        place.offset = -1
    return place


cdef Py_ssize_t nominate(
    Search* search, const int64_t[:, ::1] places, Py_ssize_t y, Py_ssize_t x, Py_ssize_t tile, Place* nominees
) noexcept nogil:
    """The distinct places at which its own match and those of eight neighbours put a window, and their number."""
    cdef Py_ssize_t source, sy, sx, known, count = 0
    cdef int64_t offset
    for source in range(SOURCES):
        sy = min(max(y + REACH * ((source // 3 + 1) % 3 - 1), 0), places.shape[0] - 1)
        sx = min(max(x + REACH * ((source + 1) % 3 - 1), 0), places.shape[1] - 1)
        offset = places[sy, sx]
        nominees[count] = moved_by(
            search, Place(offset, offset // search.mosaic_stride % tile, offset % search.mosaic_stride), y - sy, x - sx, tile
        )
        known = 0
        while nominees[known].offset != nominees[count].offset:
            known += 1
        count += known == count and nominees[count].offset >= 0
    return count


def vote(
    const uint8_t[:, ::1] picture,
    const uint8_t[:, ::1] mosaic,
    Py_ssize_t tile,
    const int64_t[:, ::1] places,
    const int32_t[:, ::1] costs,
    int64_t[:, ::1] out,
):
    """Gives each window its own match or a neighbour's, whichever suits the windows round it best.

    A flaw is then compared with the place where it lies, and not with something elsewhere that looks like it. The
    mosaic's pictures are each `tile` rows high.
    """
    cdef Search search = search_in(picture, mosaic, places, costs)
    cdef Py_ssize_t rows = places.shape[0], columns = places.shape[1], y, x, k, count, vy, vx
    cdef Place nominees[SOURCES]
    cdef int64_t voter
    cdef int32_t cost, total, least
    if (out.shape[0], out.shape[1]) != (rows, columns) or tile < WINDOW:
        raise ValueError("the result does not match the windows, or the tiles are too small")
    with nogil:
        for y in range(rows):
            for x in range(columns):
                count, least = nominate(&search, places, y, x, tile, nominees), 1 << 30
                out[y, x] = nominees[0].offset if count else places[y, x]
                for k in range(count if count > 1 else 0):
                    total = 0
                    for vy in range(max(y - REACH, 0), min(y + REACH + 1, rows)):
                        for vx in range(max(x - REACH, 0), min(x + REACH + 1, columns)):
                            voter, cost = moved_by(&search, nominees[k], vy - y, vx - x, tile).offset, 1 << 30
                            if voter == places[vy, vx] and total < least:
                                cost = costs[vy, vx]
                            elif voter >= 0 and total < least:
                                search.window = &picture[STEP * vy, STEP * vx]
                                differences(search.window, search.window_stride, search.mosaic + voter, search.mosaic_stride, &cost)
                            total += min(cost - costs[vy, vx], <int32_t>MAX_VOTE)
                    if total < least:
                        out[y, x], least = nominees[k].offset, total


def hash_windows(const int16_t[:, ::1] sums, const int64_t[::1] places, int64_t[::1] keys):
    """The average hash of the window at each place, then its contrast, then room for a place.

    `sums` are those of the HASH_CELL px a side from each pixel on.
    """
    cdef Py_ssize_t stride = sums.shape[1], i, k, side = <int>WINDOW // <int>HASH_CELL
    cdef int32_t cells[HASH_BITS]
    cdef int32_t mean, contrast
    cdef int64_t bits
    if keys.shape[0] != places.shape[0]:
        raise ValueError("the places and the keys do not match")
    for i in range(places.shape[0]):
        if not 0 <= places[i] < (sums.shape[0] - (side - 1) * HASH_CELL) * stride - (side - 1) * HASH_CELL:
            raise ValueError("a window is outside the picture")
        mean = contrast = bits = 0
        for k in range(HASH_BITS):
            cells[k] = (&sums[0, 0])[places[i] + HASH_CELL * (k // side * stride + k % side)]
            mean += cells[k]
        mean //= HASH_BITS
        for k in range(HASH_BITS):
            bits |= (cells[k] > mean) << k
            contrast += abs(cells[k] - mean)
        keys[i] = (bits << CONTRAST_BITS | contrast // HASH_BITS) << PLACE_BITS


def paste(const uint8_t[:, ::1] mosaic, const int64_t[:, ::1] places, uint8_t[:, ::1] out):
    """Fills each block of STEP px with the middle of the window at its place."""
    cdef Py_ssize_t stride = mosaic.shape[1], margin = (<int>WINDOW - <int>STEP) // 2, y, x, row
    if (out.shape[0], out.shape[1]) != (STEP * places.shape[0], STEP * places.shape[1]):
        raise ValueError("the result does not match the windows")
    for y in range(places.shape[0]):
        for x in range(places.shape[1]):
            if not 0 <= places[y, x] <= (mosaic.shape[0] - WINDOW + 1) * stride - WINDOW:
                raise ValueError("a window is outside the mosaic")
            for row in range(<Py_ssize_t>STEP):
                memcpy(&out[STEP * y + row, STEP * x], &mosaic[0, 0] + places[y, x] + (margin + row) * stride + margin, STEP)
