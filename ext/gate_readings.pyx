"""The picture gate's readings, from a few patches of the picture. docs/picture-gate.md defines each reading.

Pixels are summed as integers. The few doubles per patch use only + - * / and sqrt, which every CPU rounds alike.
"""
from libc.math cimport sqrt
from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t

from memory cimport prefetch
from readings cimport rounded
from rows cimport hot, in_i16, in_u8, out_i16, out_i32

cdef enum:
    SIDE = 32  # of a patch, px
    AREA = SIDE * SIDE
    MOST_PATCHES = 32
    MOST_TRIES = 4096
    LEVELS = 3
    BRIGHT = 200  # would clip under 1.25 times the light
    CLIPPED = 250

PATCH_SIDE = SIDE

cdef struct Tensor:  # mean products of the slopes across and down
    double xx, yy, xy

cdef struct Patch:
    double brightness, noise
    int32_t bright, clipped
    Tensor slopes[LEVELS]

# Level n takes Sobel slopes over 2**n px, on every 2**n-th row of the patch smoothed n times.
cdef int[LEVELS] ROWS = [30, 13, 5]
cdef int[LEVELS] COLUMNS = [30, 26, 18]
cdef int[LEVELS] GAIN = [8, 16, 16]  # Sobel's 8; smoothed pixels are doubled, to keep half grey levels
cdef double[LEVELS] NOISE_GAIN = [0.1875, 0.03223, 0.007217]  # the energy that white noise of variance 1 adds
cdef double MOST_NOISE = 25  # variance; beyond it, what looks like noise is a very fine weave

# A patch is one long row. These masks drop the places where a filter wraps from one of its rows to the next.
cdef int16_t[LEVELS][AREA] VALID
for _level in range(LEVELS):
    for _place in range(AREA):
        VALID[_level][_place] = -(_place % SIDE < COLUMNS[_level])


cdef hot gather(in_u8 pixels, Py_ssize_t stride, bint colour, out_i16 grey, out_i16 top) noexcept nogil:
    """Copies a patch: its grey values, and each pixel's highest channel."""
    cdef Py_ssize_t x, y
    cdef uint8_t blue, green, red
    if colour:
        for y in range(SIDE):
            for x in range(SIDE):
                blue = pixels[y * stride + 3 * x]
                green = pixels[y * stride + 3 * x + 1]
                red = pixels[y * stride + 3 * x + 2]
                grey[y * SIDE + x] = <uint16_t>(29 * blue + 150 * green + 77 * red + 128) >> 8
                top[y * SIDE + x] = max(blue, green, red)
    else:
        for y in range(SIDE):
            for x in range(SIDE):
                grey[y * SIDE + x] = top[y * SIDE + x] = pixels[y * stride + x]


cdef hot exposure(in_i16 grey, in_i16 top, in_i16 valid, out_i32 sums) noexcept nogil:
    """The sum, the bright and clipped counts, and the sum of Immerkaer's noise filter (1996), unsigned."""
    cdef Py_ssize_t i
    cdef int32_t total = 0, noise = 0
    cdef int16_t bright = 0, clipped = 0, ripple
    cdef int16_t[AREA] bend
    for i in range(AREA):
        total += grey[i]
        bright += top[i] >= BRIGHT
        clipped += top[i] >= CLIPPED
        bend[i] = grey[i] - 2 * grey[i + 1] + grey[i + 2]
    for i in range(AREA - 2 * SIDE):
        ripple = <int16_t>(bend[i] - 2 * bend[i + SIDE] + bend[i + 2 * SIDE]) & valid[i]
        noise += max(ripple, <int16_t>-ripple)
    sums[0], sums[1], sums[2], sums[3] = total, bright, clipped, noise


cdef hot slopes(in_i16 p, in_i16 valid, Py_ssize_t count, Py_ssize_t step, out_i32 sums) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t xx = 0, yy = 0, xy = 0
    cdef int16_t falling, rising, across, down
    for i in range(count):
        falling = p[i + 2 * SIDE + 2 * step] - p[i]
        rising = p[i + 2 * step] - p[i + 2 * SIDE]
        across = <int16_t>(falling + rising + 2 * (p[i + SIDE + 2 * step] - p[i + SIDE])) & valid[i]
        down = <int16_t>(falling - rising + 2 * (p[i + 2 * SIDE + step] - p[i + step])) & valid[i]
        xx += across * across
        yy += down * down
        xy += across * down
    sums[0], sums[1], sums[2] = xx, yy, xy


cdef hot smooth(in_i16 p, Py_ssize_t rows, Py_ssize_t step, int16_t weight, out_i16 out) noexcept nogil:
    """A 1-2-1 filter both ways, times `weight`, on every second row."""
    cdef Py_ssize_t x, y
    cdef int16_t[16 * SIDE] down
    for y in range(rows + 1):
        for x in range(SIDE):
            down[y * SIDE + x] = p[2 * y * SIDE + x] + 2 * p[(2 * y + 1) * SIDE + x] + p[(2 * y + 2) * SIDE + x]
    for x in range(rows * SIDE):
        out[x] = <int16_t>(weight * (down[x] + 2 * down[x + step] + down[x + 2 * step]) + 8) >> 4


cdef void read_patch(const uint8_t* pixels, Py_ssize_t stride, bint colour, Patch* patch) noexcept nogil:
    cdef int16_t[LEVELS][AREA + SIDE] pyramid  # a spare row each, for the wrap
    cdef int16_t[AREA] top
    cdef int32_t[4] sums
    cdef int level, x
    cdef double scale
    gather(pixels, stride, colour, pyramid[0], top)
    for x in range(SIDE):
        pyramid[0][AREA + x] = pyramid[1][15 * SIDE + x] = pyramid[1][16 * SIDE + x] = pyramid[2][7 * SIDE + x] = 0
    smooth(pyramid[0], 15, 1, 2, pyramid[1])
    smooth(pyramid[1], 7, 2, 1, pyramid[2])
    exposure(pyramid[0], top, VALID[0], sums)
    patch.brightness, patch.bright, patch.clipped = sums[0] / <double>AREA, sums[1], sums[2]
    patch.noise = sums[3] * (1.2533 / 6) / (ROWS[0] * COLUMNS[0])  # a standard deviation; sqrt(pi / 2)
    for level in range(LEVELS):
        slopes(pyramid[level], VALID[level], ROWS[level] * SIDE, 1 << level, sums)
        scale = 1.0 / (ROWS[level] * COLUMNS[level] * GAIN[level] * GAIN[level])
        patch.slopes[level] = Tensor(sums[0] * scale, sums[1] * scale, sums[2] * scale)


cdef struct Places:
    int count
    int[MOST_PATCHES] x, y


cdef inline void add_place(Places* places, int x, int y, int wanted) noexcept nogil:
    if places.count < wanted:
        places.x[places.count], places.y[places.count] = x, y
        places.count += 1


cdef inline bint covers(
    const uint8_t[:, :] region, Py_ssize_t left, Py_ssize_t upper, Py_ssize_t right, Py_ssize_t lower
) noexcept nogil:
    """Whether the region holds the corners of a box, as far as it lies in the mask."""
    left, upper = max(left, 0), max(upper, 0)
    right, lower = min(right, region.shape[1] - 1), min(lower, region.shape[0] - 1)
    return region[upper, left] and region[upper, right] and region[lower, left] and region[lower, right]


cdef bint place_patches(
    const uint8_t[:, :] region, bint whole, Py_ssize_t width, Py_ssize_t height, Places* places
) noexcept nogil:
    """Spreads patches over the region by Sobol's sequence. True if it is thin, as an outline is."""
    cdef int wanted = 4 if width * height < 128 * 128 else 16 if width * height < 512 * 512 else MOST_PATCHES
    cdef uint32_t u = 0, v = 0, half = 32768 // wanted
    cdef uint32_t[16] turns
    cdef int i, bit, x, y, hits = 0, broad = 0
    cdef Py_ssize_t column, row, across = 0, down = 0
    cdef Places astride
    places.count = astride.count = 0
    turns[0] = 1 << 15
    for bit in range(1, 16):
        turns[bit] = turns[bit - 1] ^ turns[bit - 1] >> 1
    if not whole:
        across, down = (region.shape[1] << 24) // width, (region.shape[0] << 24) // height
    for i in range(MOST_TRIES):
        x, y = ((u + half) & 0xFFFF) * (width - SIDE + 1) >> 16, ((v + half) & 0xFFFF) * (height - SIDE + 1) >> 16
        column, row = (x + SIDE // 2) * across >> 24, (y + SIDE // 2) * down >> 24
        if whole:
            add_place(places, x, y, wanted)
        elif region[row, column]:
            hits += 1
            add_place(&astride, x, y, wanted)
            broad += covers(region, column - 2, row - 2, column + 2, row + 2)
            if covers(
                region, x * across >> 24, y * down >> 24, (x + SIDE - 1) * across >> 24, (y + SIDE - 1) * down >> 24
            ):
                add_place(places, x, y, wanted)
        if places.count == wanted or hits == 4 * wanted:
            break
        bit = 0
        while i >> bit & 1:
            bit += 1
        u, v = u ^ 0x8000 >> bit, v ^ turns[bit]
    if 4 * places.count >= hits and 4 * broad >= hits:
        return False
    places[0] = astride
    return True


cdef hot sort_few(const double* values, int count, double* ordered) noexcept nogil:
    """Counts each value's place, which for so few is faster than any sort that branches."""
    cdef int i, j
    cdef float[MOST_PATCHES] keys
    cdef int32_t[MOST_PATCHES] places
    for i in range(MOST_PATCHES):
        keys[i], places[i] = values[i] if i < count else 0, 0
    for j in range(count):
        for i in range(MOST_PATCHES):
            places[i] += (keys[j] < keys[i]) | (keys[j] == keys[i]) & (j < i)
    for i in range(count):
        ordered[places[i]] = values[i]


cdef inline double half_gap(Tensor t) noexcept nogil:
    """The eigenvalues lie this far either side of their mean."""
    return sqrt(0.25 * (t.xx - t.yy) * (t.xx - t.yy) + t.xy * t.xy)


cdef inline double least(Tensor t) noexcept nogil:
    return 0.5 * (t.xx + t.yy) - half_gap(t)


cdef inline Tensor padded(Tensor t, double share) noexcept nogil:
    """Positive definite, with a share of its energy spread over all directions."""
    cdef double pad = max(-least(t), 0.0) + share * max(t.xx + t.yy, 0.0) + 1e-9
    return Tensor(t.xx + pad, t.yy + pad, t.xy)


cdef (double, double) ratios(Tensor a, Tensor b) noexcept nogil:
    """The least and greatest ratio of a's amplitude to b's, over all directions."""
    cdef double size = b.xx * b.yy - b.xy * b.xy
    cdef double mean = 0.5 * (a.xx * b.yy + a.yy * b.xx - 2 * a.xy * b.xy) / size
    cdef double gap = sqrt(max(mean * mean - (a.xx * a.yy - a.xy * a.xy) / size, 0.0))
    return sqrt(max(mean - gap, 0.0)), sqrt(mean + gap)


cdef Tensor pooled(const Patch* patches, const double* weights, int count, int level, double noise) noexcept nogil:
    cdef Tensor total = Tensor(0, 0, 0)
    cdef int i
    for i in range(count):
        total.xx += weights[i] * (patches[i].slopes[level].xx - NOISE_GAIN[level] * noise)
        total.yy += weights[i] * (patches[i].slopes[level].yy - NOISE_GAIN[level] * noise)
        total.xy += weights[i] * patches[i].slopes[level].xy
    return total


cdef void remove_slope(double* values, const Places* places) noexcept nogil:
    """Subtracts the best plane, since a lamp at one side may light the cloth unevenly without harm."""
    cdef int i
    cdef double x, y, middle_x = 0, middle_y = 0, along_x = 0, along_y = 0, size
    cdef Tensor spread = Tensor(1, 1, 0)  # never singular
    for i in range(places.count):
        middle_x += places.x[i]
        middle_y += places.y[i]
    middle_x, middle_y = middle_x / places.count, middle_y / places.count
    for i in range(places.count):
        x, y = places.x[i] - middle_x, places.y[i] - middle_y
        spread = Tensor(spread.xx + x * x, spread.yy + y * y, spread.xy + x * y)
        along_x += x * values[i]
        along_y += y * values[i]
    size = spread.xx * spread.yy - spread.xy * spread.xy
    x, y = (spread.yy * along_x - spread.xy * along_y) / size, (spread.xx * along_y - spread.xy * along_x) / size
    for i in range(places.count):
        values[i] -= x * places.x[i] + y * places.y[i]


cdef struct Readings:
    double brightness, darkest, brightest, bright, clipped, fine, medium, coarse, sharpness, evenness, hotspot, clarity


cdef Readings summarise(const Patch* patches, const Places* places, bint outline) noexcept nogil:
    cdef Readings r
    cdef int i, level, count = places.count, middle = count // 2, eighth = min(max(1, count // 8), count - 1)
    cdef double[MOST_PATCHES] values, weights, ordered
    cdef double[LEVELS][MOST_PATCHES] detail
    cdef double[LEVELS] dullest
    cdef double grain, noise, low, high, bright = 0, clipped = 0
    cdef Tensor medium
    for i in range(count):
        values[i] = patches[i].brightness
        bright += patches[i].bright
        clipped += patches[i].clipped
    r.bright, r.clipped = bright / (count * AREA), clipped / (count * AREA)
    sort_few(values, count, ordered)
    r.darkest, r.brightness, r.brightest = ordered[eighth], ordered[middle], ordered[count - 1 - eighth]
    remove_slope(values, places)
    sort_few(values, count, ordered)
    r.hotspot = max(ordered[count - 1 - eighth] - ordered[eighth], 0.0) / (r.brightness + 4)

    for i in range(count):
        values[i] = patches[i].noise
    sort_few(values, count, ordered)
    grain = ordered[eighth]  # in other patches, edges pass for noise
    noise = min(grain * grain, MOST_NOISE)
    for level in range(LEVELS):
        for i in range(count):
            # Noise gives a small patch's weakest direction less than its mean share.
            low = least(patches[i].slopes[level]) - 0.7 * NOISE_GAIN[level] * noise
            detail[level][i] = 100 * sqrt(max(low, 0.0)) / (patches[i].brightness + 4)
        sort_few(detail[level], count, ordered)
        dullest[level] = ordered[eighth]
    r.fine, r.medium, r.coarse = dullest[0], dullest[1], dullest[2]
    r.clarity = r.medium * (r.brightness + 4) / (100 * grain + 10)

    # The kind of blur is read from the dullest patches, so that a sharp remainder or a defect does not mask it.
    for i in range(count):
        values[i] = patches[i].slopes[2].xx + patches[i].slopes[2].yy
    sort_few(values, count, ordered)
    for i in range(count):
        weights[i] = 1.0 if outline else (detail[1][i] <= 1.6 * r.medium) / (values[i] + ordered[middle] + 1e-3)
    medium = pooled(patches, weights, count, 1, noise)
    low, high = ratios(padded(medium, 0.03), padded(pooled(patches, weights, count, 2, noise), 0.03))
    r.sharpness = min(2 * low, 99.0)
    # An outline runs more one way than another, so there it is the sharpness that should be even, not the detail.
    r.evenness = low / high if outline else evenness(padded(medium, 0.0))
    return r


cdef inline double evenness(Tensor t) noexcept nogil:
    return sqrt(max(least(t), 0.0) / (least(t) + 2 * half_gap(t)))


def measure(const uint8_t[:, ::1] rows, bint colour, const uint8_t[:, :] region):
    """`rows` is at least PATCH_SIDE px each way, grey or interleaved BGR. `region` is None or not empty."""
    cdef Py_ssize_t channels = 3 if colour else 1, width = rows.shape[1] // channels, height = rows.shape[0]
    cdef bint whole = region is None, outline, found
    cdef Places places
    cdef Patch[MOST_PATCHES] patches
    cdef Readings r
    cdef int i, y
    with nogil:
        outline = place_patches(region, whole, width, height, &places)
        found = places.count > 0
        if not found:
            place_patches(region, True, width, height, &places)
        for i in range(places.count):
            if i + 1 < places.count:
                for y in range(places.y[i + 1], places.y[i + 1] + SIDE):
                    prefetch(&rows[y, channels * places.x[i + 1]], channels * SIDE + 32)
            read_patch(&rows[places.y[i], channels * places.x[i]], rows.strides[0], colour, &patches[i])
        r = summarise(patches, &places, outline)
    return {
        "brightness": rounded(r.brightness),
        "darkest": rounded(r.darkest),
        "brightest": rounded(r.brightest),
        "bright": rounded(r.bright),
        "clipped": rounded(r.clipped),
        "fine": rounded(r.fine),
        "medium": rounded(r.medium),
        "coarse": rounded(r.coarse),
        "clarity": rounded(r.clarity),
        "sharpness": rounded(r.sharpness),
        "evenness": rounded(r.evenness),
        "hotspot": rounded(r.hotspot),
        "region": 0.0 if not found else 1.0 if outline else 2.0,
    }
