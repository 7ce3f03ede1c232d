"""PatchMatch (Barnes et al., 2009) without its random search: candidates, descent, and propagation to neighbours."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.stdlib cimport abs
from libc.string cimport memcpy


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


cdef int32_t differences(const Search* search, int64_t place) noexcept nogil:
    """The sum of absolute differences. Four rows at once, since the compiler would unroll one row into scalar code."""
    cdef const uint8_t* one = search.window
    cdef const uint8_t* other = search.mosaic + place
    cdef Py_ssize_t down = search.window_stride, other_down = search.mosaic_stride, x, _
    cdef int32_t a = 0, b = 0, c = 0, d = 0
    for _ in range(<Py_ssize_t>WINDOW // 4):
        for x in range(<Py_ssize_t>WINDOW):
            a += abs(one[x] - other[x])
            b += abs(one[x + down] - other[x + other_down])
            c += abs(one[x + 2 * down] - other[x + 2 * other_down])
            d += abs(one[x + 3 * down] - other[x + 3 * other_down])
        one += 4 * down
        other += 4 * other_down
    return a + b + c + d


cdef bint improves(Search* search, int64_t place, int64_t* best, int32_t* cost) noexcept nogil:
    cdef int32_t own
    if not 0 <= place <= search.last or place == best[0]:
        return False
    own = differences(search, place)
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
    const uint8_t[:, ::1] picture,
    const uint8_t[:, ::1] mosaic,
    const int64_t[:, ::1] places,
    const int32_t[:, ::1] costs,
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


cdef inline Place moved_by(
    Search* search, Place place, Py_ssize_t down, Py_ssize_t across, Py_ssize_t tile
) noexcept nogil:
    """The place so many windows away. Its offset is -1 if that is not wholly in the same tile of the mosaic."""
    place.y += STEP * down
    place.x += STEP * across
    place.offset += STEP * (down * search.mosaic_stride + across)
    cdef bint is_in_tile = 0 <= place.y <= tile - WINDOW and 0 <= place.x <= search.mosaic_stride - WINDOW
    if not (is_in_tile and 0 <= place.offset <= search.last):
        place.offset = -1
    return place


cdef Py_ssize_t nominate(
    Search* search, const int64_t[:, ::1] places, Py_ssize_t y, Py_ssize_t x, Py_ssize_t tile, Place* nominees
) noexcept nogil:
    """The distinct places at which its own match and those of eight neighbours put a window, and their number."""
    cdef Py_ssize_t source, sy, sx, known, count = 0
    cdef Place match
    for source in range(SOURCES):
        sy = min(max(y + REACH * ((source // 3 + 1) % 3 - 1), 0), places.shape[0] - 1)
        sx = min(max(x + REACH * ((source + 1) % 3 - 1), 0), places.shape[1] - 1)
        match.offset = places[sy, sx]
        match.y, match.x = match.offset // search.mosaic_stride % tile, match.offset % search.mosaic_stride
        nominees[count] = moved_by(search, match, y - sy, x - sx, tile)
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
                                cost = differences(&search, voter)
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


def look_up(const int64_t[::1] index, const int64_t[::1] keys, const int64_t[::1] shifts, int64_t[:, ::1] out):
    """For each key, the places of the entries round it in the sorted index, less the next of the `shifts` in turn."""
    cdef Py_ssize_t size = index.shape[0], count = keys.shape[0], near = out.shape[1], span = size, half, i, k, at
    if not size or not near or not shifts.shape[0] or out.shape[0] != count:
        raise ValueError("the index, the keys and the places do not match")
    with nogil:
        for i in range(count):
            out[i, 0] = 0
        while span > 1:  # all the bisections take each step together, so that their cache misses overlap
            half = span // 2
            for i in range(count):
                out[i, 0] += half * (index[out[i, 0] + half - 1] < keys[i])
            span -= half
        for i in range(count):
            at = out[i, 0] + (index[out[i, 0]] < keys[i]) - near // 2
            for k in range(near):
                out[i, k] = (index[min(max(at + k, 0), size - 1)] & (1 << PLACE_BITS) - 1) - shifts[i % shifts.shape[0]]


def paste(const uint8_t[:, ::1] mosaic, const int64_t[:, ::1] places, uint8_t[:, ::1] out):
    """Fills each block of STEP px with the middle of the window at its place."""
    cdef Py_ssize_t stride = mosaic.shape[1], margin = (<int>WINDOW - <int>STEP) // 2, y, x, row
    cdef const uint8_t* middle
    if (out.shape[0], out.shape[1]) != (STEP * places.shape[0], STEP * places.shape[1]):
        raise ValueError("the result does not match the windows")
    for y in range(places.shape[0]):
        for x in range(places.shape[1]):
            if not 0 <= places[y, x] <= (mosaic.shape[0] - WINDOW + 1) * stride - WINDOW:
                raise ValueError("a window is outside the mosaic")
            middle = &mosaic[margin, margin] + places[y, x]
            for row in range(<Py_ssize_t>STEP):
                memcpy(&out[STEP * y + row, STEP * x], middle + row * stride, STEP)
