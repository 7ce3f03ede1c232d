# distutils: define_macros=PG_LONG_ROWS
"""Runs a convolutional network in 16-bit integers, several filters at a time so that they share their loads.

A channel is one long run: its rows, each followed by a few idle places that pad it and the next one. A weight then
scales the run at a fixed offset, whatever the picture's width. The picture streams through all layers in bands of rows,
so each layer holds only a band, and the rows before it that it still reads.
"""

from libc.stdint cimport int16_t, int32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memmove, memset

from rows cimport hot, in_i16, in_i32, out_i16

cpdef enum:
    MAX_ACTIVATION = 32767
    INPUT_GAIN = 16  # an input is clipped so that it fits 16 bits when multiplied by this
    # A filter's outputs are kept plus this arbitrary number. Products with 0 would lose nothing in rounding, so a sum's
    # loss would follow the number of idle inputs; that at least doubled the logits' noise.
    IDLE = -12345
    GROUP = 4  # filters that run together. A layer has whole groups
    BLOCK = 2  # cells a side. The first layer has a channel for each cell of a block and input, the last for each cell

cdef enum:
    STRIP = 32  # places whose sums stay in registers, for a whole group, even with AVX2 or NEON
    NO_TAP = 2147483647
    LINE = 32  # places in a cache line
    BAND_PLACES = 1024  # a band has about so many, and at least BAND_ROWS rows
    BAND_ROWS = 6

cdef struct Bands:  # of all layers' channels
    int16_t* start
    Py_ssize_t columns, stride, rows, length  # the picture's blocks in a row, a row with padding, a band, a channel


cdef hot filter_strip(
    in_i16 maps, in_i32 offsets, in_i16 weights, in_i32 group, out_i16 out, Py_ssize_t length
) noexcept nogil:
    # Each product keeps its upper half. A count of taps in place of the closing mark would stop GCC 12 vectorising.
    cdef int16_t sums[GROUP][STRIP]
    cdef int16_t gain, ceiling
    cdef Py_ssize_t x, own, k = 0
    for own in range(GROUP):
        for x in range(STRIP):
            sums[own][x] = group[4 * own + 1]
    while offsets[k] != NO_TAP:
        for x in range(STRIP):
            for own in range(GROUP):
                sums[own][x] += <int16_t>((maps[offsets[k] + x] * weights[GROUP * k + own]) >> 16)
        k += 1
    for own in range(GROUP):
        gain, ceiling = group[4 * own + 2], group[4 * own + 3]
        for x in range(STRIP):
            out[own * length + x] = min(max(sums[own][x], <int16_t>0), ceiling) * gain + IDLE


cdef inline int16_t as_input(int16_t cell) noexcept nogil:
    cdef int16_t most = MAX_ACTIVATION // INPUT_GAIN
    return min(max(cell, <int16_t>-most), most) * INPUT_GAIN


cdef hot split_row(in_i16 cells, out_i16 even, out_i16 odd, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(width // 2):
        even[x], odd[x] = as_input(cells[2 * x]), as_input(cells[2 * x + 1])
    if width % 2:
        even[width // 2], odd[width // 2] = as_input(cells[width - 1]), 0


cdef void read_band(const int16_t[:, :, :] inputs, Py_ssize_t top, Bands bands, int16_t* out) noexcept nogil:
    """Deals each block's cells out to channels (space to depth). Below the picture they are zero."""
    cdef Py_ssize_t channel, y
    cdef int16_t* row
    for channel in range(inputs.shape[0]):
        for y in range(BLOCK * bands.rows):
            row = out + BLOCK * (BLOCK * channel + y % BLOCK) * bands.length + y // BLOCK * bands.stride
            if BLOCK * top + y < inputs.shape[1]:
                split_row(&inputs[channel, BLOCK * top + y, 0], row, row + bands.length, inputs.shape[2])
            else:
                memset(row, 0, 2 * bands.columns)
                memset(row + bands.length, 0, 2 * bands.columns)


cdef void filter_band(
    const int16_t* maps, const int32_t* offsets, const int16_t* weights, const int32_t* filters, Py_ssize_t count,
    Py_ssize_t first, Py_ssize_t last, Bands bands, int16_t* out,
) noexcept nogil:
    """One layer, on the band's rows from `first` up to `last`. The other rows lie outside the picture, and are idle."""
    cdef Py_ssize_t k, x, y, place = first * bands.stride
    cdef const int32_t* group
    while place < last * bands.stride:
        for k in range(count // GROUP):
            group = filters + 4 * GROUP * k
            filter_strip(
                maps + place, offsets + group[0], weights + GROUP * group[0], group,
                out + GROUP * k * bands.length + place, bands.length,
            )
        place += STRIP
    for k in range(count):
        for x in range(bands.columns, bands.stride):
            for y in range(first, last):
                out[k * bands.length + y * bands.stride + x] = IDLE
        for x in range(last * bands.stride, bands.rows * bands.stride):
            out[k * bands.length + x] = IDLE


cdef void write_row(
    const int16_t* even, const int16_t* odd, const int16_t* table, Py_ssize_t start, Py_ssize_t stop, int16_t* out
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range((start + 1) // 2, (stop + 1) // 2):
        out[2 * x] = table[even[x] - IDLE]
    for x in range(start // 2, stop // 2):
        out[2 * x + 1] = table[odd[x] - IDLE]


def run(
    const int16_t[:, :, :] inputs, const int[:, ::1] spans, const int32_t[:, ::1] layers,
    const int32_t[:, ::1] filters, const int32_t[:, ::1] taps, const int16_t[:, ::1] weights,
    const int16_t[::1] table, int16_t[:, :] out,
):
    """Writes `table`'s entry for the last layer's output to each cell of `out` that `spans` holds.

    `inputs` is shaped (channel, row, column), with contiguous rows. Channels are numbered through all layers.
    A row of `layers` is (its first filter, its number of filters, how far it reaches each way).
    A row of `filters` is (its first tap, bias, gain, ceiling); it writes the channel that follows the one before.
    A row of `taps` is (channel, row, column). A group's filters share their taps, which end at a negative channel.
    A row of `weights` has each of their weights at one tap.
    """
    cdef Py_ssize_t k, y, channel, band, top, first, last, reach = 0, lag = 0
    cdef Py_ssize_t rows = (inputs.shape[1] + 1) // BLOCK, input_channels = BLOCK * BLOCK * inputs.shape[0]
    cdef Py_ssize_t channels = input_channels + filters.shape[0], kept, count
    cdef Bands bands
    cdef int16_t* row
    for k in range(layers.shape[0]):
        reach, lag = max(reach, layers[k, 2]), lag + layers[k, 2]
    bands.columns = (inputs.shape[2] + 1) // BLOCK
    bands.stride = bands.columns + reach
    bands.rows = max(BAND_PLACES // bands.stride, BAND_ROWS)
    cdef Py_ssize_t history = 2 * reach * bands.stride + reach
    # An odd number of cache lines keeps the channels from falling on the same sets of the cache.
    bands.length = (((history + bands.rows * bands.stride + reach + STRIP) // LINE + 1) | 1) * LINE
    cdef int32_t* offsets = <int32_t*>calloc(2 * taps.shape[0] + channels * bands.length, 2)
    if not offsets:
        raise MemoryError
    with nogil:
        bands.start = <int16_t*>(offsets + taps.shape[0]) + history
        for k in range(input_channels * bands.length, channels * bands.length):
            bands.start[k - history] = IDLE
        for k in range(taps.shape[0]):
            offsets[k] = taps[k, 0] * bands.length + taps[k, 1] * bands.stride + taps[k, 2]
            if taps[k, 0] < 0:
                offsets[k] = NO_TAP
        for band in range((rows + lag + bands.rows - 1) // bands.rows):
            top, channel, count = band * bands.rows, 0, input_channels
            read_band(inputs, top, bands, bands.start)
            for k in range(layers.shape[0]):
                # A layer's rows lag behind those that it reads, by its reach.
                top, kept = top - layers[k, 2], 2 * layers[k, 2] * bands.stride
                first, last = min(max(-top, 0), bands.rows), min(max(rows - top, 0), bands.rows)
                filter_band(
                    bands.start - kept // 2, offsets, &weights[0, 0], &filters[layers[k, 0], 0], layers[k, 1], first,
                    last, bands, bands.start + (channel + count) * bands.length,
                )
                for y in range(channel, channel + count):
                    row = bands.start + y * bands.length - kept
                    memmove(row, row + bands.rows * bands.stride, 2 * kept)
                channel, count = channel + count, layers[k, 1]
            for y in range(max(BLOCK * top, 0), min(BLOCK * (top + bands.rows), inputs.shape[1])):
                row = bands.start + (channel + y % BLOCK * BLOCK) * bands.length + (y // BLOCK - top) * bands.stride
                write_row(row, row + bands.length, &table[0], spans[y, 0], spans[y, 1], &out[y, 0])
        free(offsets)
