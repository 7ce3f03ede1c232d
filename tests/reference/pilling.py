"""The pilling paper's equations, in floating point and to the letter."""

import numpy as np


def fft_low_pass(grey, sigma):
    """Equations 2-4, with the filter whose width in space is `sigma` px."""
    v, u = np.fft.fftfreq(grey.shape[0])[:, None], np.fft.rfftfreq(grey.shape[1])
    gaussian = np.exp(-2 * (np.pi * sigma) ** 2 * (u**2 + v**2))
    return np.fft.irfft2(np.fft.rfft2(grey) * gaussian, grey.shape)


def parameters(network, input_count):
    """Centres, spreads, sigmas, slopes, constants and R of a fixed-point network; a row a hypercube."""
    centres, spreads, inverses, slopes, constants, recurrent = np.split(
        network, [input_count, 2 * input_count, 3 * input_count, 4 * input_count, 4 * input_count + 1], 1
    )
    return centres / 2**14, spreads / 2**14, 256 / inverses, slopes / 2**12, constants[:, 0] / 2**12, recurrent / 2**14


def t2fcmac(network, inputs, state=None):
    """Equations 7-18 for each column of `inputs`. Returns the grades, and layer 4's output for a next step."""
    centres, spreads, sigmas, slopes, constants, recurrent = parameters(network, len(inputs))
    first, second, sigmas = (centres - spreads)[..., None], (centres + spreads)[..., None], sigmas[..., None]
    to_first, to_second = -0.5 * ((inputs - first) / sigmas) ** 2, -0.5 * ((inputs - second) / sigmas) ** 2
    upper = np.where(inputs < first, to_first, np.where(inputs > second, to_second, 0))  # eq. 10, as logarithms
    lower = np.where(inputs <= (first + second) / 2, to_second, to_first)  # eq. 11
    firing = np.stack([upper.sum(1), lower.sum(1)])  # eq. 13
    if state is None:
        firing -= firing.max(1, keepdims=True)  # cancels in eq. 17, and keeps doubles from underflowing
    weights = recurrent / len(network)
    temporal = (1 - weights.sum(1))[:, None] * np.exp(firing)  # eq. 15
    if state is not None:
        temporal += weights @ state
    consequents = constants[:, None] + slopes @ inputs  # eq. 16
    ends = (temporal * consequents).sum(1) / temporal.sum(1)  # eq. 17
    return np.clip(ends.mean(0), 1, 5), temporal  # eq. 18


def choquet(values, measure):
    """The discrete Choquet integral, summed over the members from the highest value down."""
    total, members = 0.0, 0
    for member in np.argsort(values)[::-1]:
        total += values[member] * (measure[members | 1 << member] - measure[members])
        members |= 1 << member
    return total


def leaders(positions, fitness):
    """Equations 23-26."""
    leader_of = np.full(len(positions), -1)
    while (leader_of < 0).any():
        leader = max(np.flatnonzero(leader_of < 0), key=lambda bee: fitness[bee])
        leader_of[leader] = leader
        rest = np.flatnonzero(leader_of < 0)
        if len(rest):
            distance, gap = np.abs(positions[rest] - positions[leader]).sum(1), np.abs(fitness[rest] - fitness[leader])
            leader_of[rest[(distance < distance.mean()) & (gap < gap.mean())]] = leader
    return leader_of
