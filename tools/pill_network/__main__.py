"""Trains the pill network, and writes its weights: python -m tools.pill_network SCANS OUT.npz

It needs PyTorch, which nothing else here does. docs/developing.md names the scans.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pickglass.kernels.pilling.convolution import BLOCK, INPUT_GAIN, MAX_ACTIVATION
from pickglass.tasks.pilling.network import LOGIT_ONE, LOGIT_ZERO, MAX_LOGIT
from tools.pill_network.examples import example, read_scans

INPUTS = 3
INPUT_ONE = 256  # the integer input that the float network reads as 1
# Filters, size, stride and dilation. It sees 34 cells each way. The last layer gives a logit for each cell of a block.
LAYERS = (32, 3 * BLOCK, BLOCK, 1), (32, 3, 1, 1), (32, 3, 1, 2), (32, 3, 1, 3), (16, 3, 1, 1), (BLOCK**2, 1, 1, 1)
BATCH, LEARNING_RATE, WEIGHT_DECAY = 16, 8e-3, 0.02
HEADROOM = 1.3  # of an activation, over the greatest in the examples that set its scale
LARGEST = 32000  # of a weight or a sum, which leaves room for rounding in 16 bits


def float_network():
    steps, channels = [], INPUTS
    for filters, size, stride, dilation in LAYERS:
        steps.append(nn.Conv2d(channels, filters, size, stride, (dilation * (size - 1) + 1 - stride) // 2, dilation))
        steps += [nn.PixelShuffle(BLOCK)] if size == 1 else [nn.BatchNorm2d(filters), nn.ReLU()]
        channels = filters
    nn.init.constant_(steps[-2].bias, -4)
    return nn.Sequential(*steps).to(memory_format=torch.channels_last)


def as_floats(inputs):
    return torch.from_numpy(np.ascontiguousarray(inputs)).permute(0, 3, 1, 2).float() / INPUT_ONE


def trained(inputs, targets, steps):
    """Minimises the cross-entropy, on examples that are flipped and transposed at random."""
    torch.manual_seed(0)
    rng, network, losses = np.random.default_rng(0), float_network(), []
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.1)
    for step in range(1, steps + 1):
        rows = rng.integers(len(inputs), size=BATCH)
        x, y = (np.rot90(own[rows].swapaxes(1, 1 + step % 2), step // 2, (1, 2)) for own in (inputs, targets))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(as_floats(x))[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(logits.float(), torch.from_numpy(y.copy()) / 255)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 1000 == 0:
            print(f"step {step}: {np.mean(losses[-1000:]):.5f}", flush=True)
    return network.eval()


@torch.no_grad()
def quantised(network, inputs):
    """The arrays of the weights file. Batch normalisation is folded in, and each channel gets its own scale.

    That scale is the greatest at which a weight fits 16 bits, and so does the sum, whatever the inputs.
    """
    arrays, maps = {"dilations": np.array([layer[3] for layer in LAYERS], np.int32)}, as_floats(inputs)
    scales = np.full(INPUTS * BLOCK**2, float(INPUT_ONE * INPUT_GAIN))
    for k, (filters, size, stride, _) in enumerate(LAYERS):
        convolution = network[3 * k] if size == 1 else nn.utils.fuse_conv_bn_eval(network[3 * k], network[3 * k + 1])
        weights = nn.functional.pixel_unshuffle(convolution.weight, stride)
        weights, biases = weights.double().numpy() / scales[:, None, None], convolution.bias.double().numpy()
        maps = convolution(maps).relu()
        peaks = HEADROOM * maps.amax((0, 2, 3)).clamp(min=1).numpy()
        # Only the first layer's inputs may be negative.
        signed = [abs(weights) if k == 0 else (sign * weights).clip(0) for sign in (1, -1)]
        extremes = MAX_ACTIVATION * np.max(np.sum(signed, (2, 3, 4)), 0) + abs(biases)
        most = LARGEST / np.maximum(extremes, 2**16 * abs(weights).max((1, 2, 3))).clip(1e-9)
        if size == 1:
            assert (LOGIT_ONE * extremes + LOGIT_ZERO <= LARGEST).all() and (most >= LOGIT_ONE).all()
            gains, sum_scales, ceilings = np.ones(filters), np.full(filters, LOGIT_ONE), np.full(filters, MAX_LOGIT)
        else:
            gains = np.ceil(MAX_ACTIVATION / peaks / most)
            sum_scales, ceilings = MAX_ACTIVATION / peaks / gains, MAX_ACTIVATION // gains
        rounded = np.rint(2**16 * weights * sum_scales[:, None, None, None])
        # A product is rounded down, by a half on average. After the first layer, `tap_tables` makes up for that.
        lost = (k == 0) * (rounded != 0).sum((1, 2, 3)) / 2
        biases = np.rint(biases * sum_scales + lost + (size == 1) * LOGIT_ZERO)
        arrays[f"weights{k}"] = rounded.astype(np.int16)
        for name, values in {"biases": biases, "gains": gains, "ceilings": ceilings}.items():
            arrays[f"{name}{k}"] = values.astype(np.int32)
        scales = sum_scales * gains
    return arrays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--examples", type=int, default=20_000)
    parser.add_argument("--steps", type=int, default=28_000)
    arguments = parser.parse_args()
    scans = read_scans(arguments.scans)
    inputs, targets = map(np.array, zip(*(example(seed, scans) for seed in range(arguments.examples)), strict=True))
    np.savez_compressed(arguments.out, **quantised(trained(inputs, targets, arguments.steps), inputs[:500]))


if __name__ == "__main__":
    main()
