"""The T2FCMAC (equations 7-18) and the Choquet integral, in fixed point.

A network has an int32 row for each hypercube. The row holds the centres of all inputs, their spreads (half the
distance between the two uncertain means), their inverse sigmas and their slopes; then the consequent's constant, and
the recurrent weights R that lead into it.
Inputs, centres, spreads and R are Q14 in 0..1, inverse sigmas Q8, slopes, constants and grades Q12.
tasks/pilling/classifier.py holds the ranges within which nothing here overflows.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t

import numpy as np

from rows cimport hot, in_i32, in_u32, out_i32, out_i64, out_u32

cpdef enum:
    MAX_HYPERCUBES = 16
    MAX_MEMBERS = 5

cdef enum:
    MAX_INPUTS = 5
    BATCH = 64  # specimens at a time


cdef hot accumulate_input(
    in_i32 inputs, int32_t centre, int32_t spread, uint32_t inverse, int32_t slope,
    out_u32 upper, out_u32 lower, out_i32 consequent, Py_ssize_t count,
) noexcept nogil:
    # Layers 2, 3 and 5 for one input. Memberships are kept as z squared in Q14, so their product is a sum.
    cdef Py_ssize_t s
    cdef int32_t distance
    cdef uint32_t z
    for s in range(count):
        distance = max(inputs[s] - centre, centre - inputs[s])
        z = (<uint32_t>max(distance - spread, 0) * inverse + 1024) >> 11
        upper[s] += z * z >> 8
        z = (<uint32_t>(distance + spread) * inverse + 1024) >> 11
        lower[s] += z * z >> 8
        consequent[s] += slope * inputs[s] >> 14


cdef hot running_minimum(in_u32 squares, out_u32 least, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t s
    for s in range(count):
        least[s] = min(least[s], squares[s])


cdef hot accumulate_output(
    in_u32 squares, in_u32 least, uint32_t gain, in_i32 consequent, out_i64 weighted, out_u32 total, Py_ssize_t count
) noexcept nogil:
    # Layers 4 and 6. Strengths are taken relative to the strongest hypercube, so they never all round to zero.
    cdef Py_ssize_t s
    cdef uint32_t power, part, strength
    for s in range(count):
        power = min(squares[s] - least[s], <uint32_t>(30 << 14)) * 5909 >> 13  # times log2(e) / 2
        part = power & 16383  # the fraction, for which a cubic polynomial gives the power of two
        strength = 65536 - (part * (45324 - (part * (15149 - (part * 2594 >> 14)) >> 14)) >> 14)  # 2 ** -part
        strength = strength * gain >> (10 + (power >> 14))
        # Negated, or GCC takes the strength as unsigned and finds no NEON multiply for it.
        weighted[s] -= <int64_t>(-<int32_t>strength) * consequent[s]
        total[s] += strength


cdef void infer_batch(
    const int32_t* network, Py_ssize_t cubes, Py_ssize_t input_count, const int32_t* inputs, Py_ssize_t stride,
    int32_t* grades, Py_ssize_t count,
) noexcept nogil:
    cdef uint32_t squares[2][MAX_HYPERCUBES][BATCH]
    cdef int32_t consequents[MAX_HYPERCUBES][BATCH]
    cdef uint32_t gains[MAX_HYPERCUBES]
    cdef uint32_t least[BATCH]
    cdef uint32_t total[BATCH]
    cdef int64_t weighted[BATCH]
    cdef Py_ssize_t i, j, s, side
    cdef const int32_t* cube
    cdef int32_t recurrent
    for j in range(cubes):
        cube = network + j * (4 * input_count + 1 + cubes)
        for s in range(count):
            squares[0][j][s] = 0
            squares[1][j][s] = 0
            consequents[j][s] = cube[4 * input_count]
        for i in range(input_count):
            accumulate_input(
                inputs + i * stride, cube[i], cube[input_count + i], cube[2 * input_count + i],
                cube[3 * input_count + i], squares[0][j], squares[1][j], consequents[j], count,
            )
        # Equation 15 with the state reset, as it is for every specimen: only the factor 1 - r is left.
        recurrent = 0
        for i in range(cubes):
            recurrent += cube[4 * input_count + 1 + i]
        gains[j] = 16384 - recurrent // <int32_t>cubes
    for s in range(count):
        grades[s] = 0
    for side in range(2):
        for s in range(count):
            least[s] = 0xFFFFFFFFu
            total[s] = 0
            weighted[s] = 0
        for j in range(cubes):
            running_minimum(squares[side][j], least, count)
        for j in range(cubes):
            accumulate_output(squares[side][j], least, gains[j], consequents[j], weighted, total, count)
        for s in range(count):
            grades[s] += weighted[s] // total[s]
    for s in range(count):
        grades[s] = min(max(grades[s] >> 1, 1 << 12), 5 << 12)  # layer 7, saturating


cdef void infer_all(
    const int32_t* network, Py_ssize_t cubes, const int32_t[:, ::1] inputs, int32_t* grades
) noexcept nogil:
    cdef Py_ssize_t s = 0, count = inputs.shape[1]
    while s < count:
        infer_batch(network, cubes, inputs.shape[0], &inputs[0, s], count, grades + s, min(count - s, BATCH))
        s += BATCH


cdef inline int32_t scaled(int32_t feature, const int32_t* limits) noexcept nogil:
    cdef int64_t low = limits[0], extent = limits[1] - low
    return min(max(feature - low, 0), extent) * 16384 // extent


cdef void scale_all(const int32_t[:, ::1] features, const int32_t* ranges, int32_t[:, ::1] inputs) noexcept nogil:
    cdef Py_ssize_t i, s
    for i in range(features.shape[0]):
        for s in range(features.shape[1]):
            inputs[i, s] = scaled(features[i, s], ranges + 2 * i)


def scale(const int32_t[:, ::1] features, const int32_t[:, ::1] ranges, int32_t[:, ::1] inputs):
    """Layer 1: maps each row of `features` from its range (low, high) to 0..1, saturating."""
    scale_all(features, &ranges[0, 0], inputs)


def infer(const int32_t[:, :, ::1] features, const int32_t[:, :, ::1] ranges, const int32_t[:, :, ::1] networks):
    """All seven layers, for several members at once: (member, feature, specimen) in, (member, specimen) out."""
    cdef Py_ssize_t k
    cdef int32_t[:, ::1] inputs = np.empty((features.shape[1], features.shape[2]), np.int32)
    out = np.empty((features.shape[0], features.shape[2]), np.int32)
    cdef int32_t[:, ::1] grades = out
    with nogil:
        for k in range(features.shape[0]):
            scale_all(features[k], &ranges[k, 0, 0], inputs)
            infer_all(&networks[k, 0, 0], networks.shape[1], inputs, &grades[k, 0])
    return out


cdef int32_t fuse(const int32_t* grades, Py_ssize_t stride, Py_ssize_t members, const int32_t* measure) noexcept nogil:
    cdef Py_ssize_t k, lowest, remaining = (1 << members) - 1
    cdef int64_t total = 0, floor = 0
    while remaining:
        lowest = -1
        for k in range(members):
            if remaining >> k & 1 and (lowest < 0 or grades[k * stride] < grades[lowest * stride]):
                lowest = k
        total += (grades[lowest * stride] - floor) * measure[remaining]
        floor = grades[lowest * stride]
        remaining ^= 1 << lowest
    return (total + 8192) >> 14


def choquet(const int32_t[:, ::1] grades, const int32_t[::1] measure, int32_t[::1] fused):
    """Fuses each column. `measure`, in Q14, is indexed by the bit set of the members."""
    cdef Py_ssize_t s
    for s in range(grades.shape[1]):
        fused[s] = fuse(&grades[0, s], grades.shape[1], grades.shape[0], &measure[0])


def grade(features, const int32_t[:, :, ::1] ranges, const int32_t[:, :, ::1] networks, const int32_t[::1] measure):
    """`infer` and `choquet` for one specimen, whose features are a sequence of numbers for each member."""
    cdef Py_ssize_t i, k, members = min(ranges.shape[0], MAX_MEMBERS), count = min(ranges.shape[1], MAX_INPUTS)
    cdef int32_t inputs[MAX_INPUTS]
    cdef int32_t grades[MAX_MEMBERS]
    for k in range(members):
        for i in range(count):
            inputs[i] = scaled(features[k][i], &ranges[k, i, 0])
        infer_batch(&networks[k, 0, 0], networks.shape[1], count, inputs, 1, grades + k, 1)
    return fuse(grades, 1, members, &measure[0])


cdef void decode_one(
    const double* parameters, const int32_t* layout, Py_ssize_t cubes, Py_ssize_t input_count, bint monotonic,
    int32_t* network,
) noexcept nogil:
    cdef Py_ssize_t i, j, length = 4 * input_count + 1 + cubes
    cdef int32_t* cube
    cdef int32_t* previous
    cdef int32_t ceiling
    for i in range(cubes * length):
        network[i] = <int32_t>parameters[layout[i]]
    if monotonic:
        for j in range(1, cubes):
            cube, previous = network + j * length, network + (j - 1) * length
            ceiling = previous[4 * input_count]
            for i in range(input_count):
                cube[i] = max(cube[i], previous[i])
                ceiling -= max(cube[3 * input_count + i] - previous[3 * input_count + i], 0)
            cube[4 * input_count] = max(min(cube[4 * input_count], ceiling), -(64 << 12))


def decode(const double[::1] parameters, const int32_t[:, ::1] layout, bint monotonic, int32_t[:, ::1] network):
    """The network whose every entry is the free parameter that `layout` gives the index of.

    If `monotonic`, each hypercube is then moved to lie beyond the one before it, with a consequent nowhere higher.
    """
    cdef Py_ssize_t cubes = layout.shape[0]
    decode_one(&parameters[0], &layout[0, 0], cubes, (layout.shape[1] - 1 - cubes) // 4, monotonic, &network[0, 0])


def mean_squared_errors(
    const double[:, ::1] candidates, const int32_t[:, ::1] layout, bint monotonic, const int32_t[:, ::1] inputs,
    const int32_t[::1] truth, const int32_t[::1] weights, double[::1] out,
):
    """The weighted mean squared error of each row of parameters, in grades squared, by the same code as `infer`."""
    cdef Py_ssize_t row, s, cubes = layout.shape[0]
    cdef int32_t[:, ::1] network = np.empty((cubes, layout.shape[1]), np.int32)
    cdef int32_t[::1] grades = np.empty(truth.shape[0], np.int32)
    cdef int64_t total, error, weight = 0
    with nogil:
        for s in range(truth.shape[0]):
            weight += weights[s]
        for row in range(candidates.shape[0]):
            decode_one(&candidates[row, 0], &layout[0, 0], cubes, inputs.shape[0], monotonic, &network[0, 0])
            infer_all(&network[0, 0], cubes, inputs, &grades[0])
            total = 0
            for s in range(truth.shape[0]):
                error = grades[s] - truth[s]
                total += error * error * weights[s]
            out[row] = total / (weight * 16777216.0)  # Q12 squared


def assign_leaders(const double[:, ::1] positions, const double[::1] fitness, Py_ssize_t[::1] leaders):
    """Sets each bee's leader (equations 23-26).

    The fittest ungrouped bee leads those that are closer to it than average, both in position and in fitness.
    """
    cdef Py_ssize_t i, j, leader, count = positions.shape[0], remaining = count
    cdef double[::1] distances = np.empty(count)
    cdef double distance, distance_sum, gap_sum
    cdef Py_ssize_t ungrouped
    with nogil:
        for i in range(count):
            leaders[i] = -1
        while remaining:
            leader = -1
            for i in range(count):
                if leaders[i] < 0 and (leader < 0 or fitness[i] > fitness[leader]):
                    leader = i
            leaders[leader] = leader
            remaining -= 1
            ungrouped, distance_sum, gap_sum = remaining, 0, 0
            for i in range(count):
                if leaders[i] < 0:
                    distance = 0
                    for j in range(positions.shape[1]):
                        distance += fabs(positions[i, j] - positions[leader, j])
                    distances[i] = distance
                    distance_sum += distance
                    gap_sum += fitness[leader] - fitness[i]
            for i in range(count):
                if leaders[i] < 0 and distances[i] * ungrouped < distance_sum:
                    if (fitness[leader] - fitness[i]) * ungrouped < gap_sum:
                        leaders[i] = leader
                        remaining -= 1
