"""Trains the pill network, and writes its weights: python -m tools.pill_network SCANS OUT.npz

It needs PyTorch, which nothing else here does. docs/developing.md names the scans.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pickglass.kernels.pilling.convolution import MAX_ACTIVATION, TAP_BLOCK
from pickglass.tasks.pilling.network import INPUTS, LAYERS, LOGIT_ONE, LOGIT_ZERO
from tools.pill_network.examples import example, read_scans

INPUT_ONE = 256  # the integer input that the float network reads as 1
BATCH, LEARNING_RATE, WEIGHT_DECAY = 16, 8e-3, 0.02
HEADROOM = 1.3  # of an activation, over the greatest in the examples that set its scale


def float_network():
    steps, channels = [], INPUTS
    for layer in LAYERS:
        steps.append(nn.Conv2d(channels, layer.filters, layer.size, layer.stride, layer.padding, layer.dilation))
        steps += [nn.PixelShuffle(2)] if layer is LAYERS[-1] else [nn.BatchNorm2d(layer.filters), nn.ReLU()]
        channels = layer.filters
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
    """The arrays of the weights file. Batch normalisation is folded in, and each channel gets its own scale."""
    arrays, shifts, maps, scales = {}, [], as_floats(inputs), np.full(INPUTS, float(INPUT_ONE))
    for k, layer in enumerate(LAYERS):
        is_last, convolution = layer is LAYERS[-1], network[3 * k]
        if not is_last:
            convolution = nn.utils.fuse_conv_bn_eval(convolution, network[3 * k + 1])
        maps = convolution(maps).relu()
        peaks = maps.amax((0, 2, 3)).clamp(min=1).numpy()
        out_scales = np.full(layer.filters, LOGIT_ONE) if is_last else MAX_ACTIVATION / HEADROOM / peaks
        weights = convolution.weight.permute(0, 2, 3, 1).double().numpy() / scales
        weights = weights.reshape(layer.filters, -1) * out_scales[:, None]
        biases = convolution.bias.double().numpy() * out_scales + is_last * LOGIT_ZERO + 0.5
        # The greatest shift at which a weight fits 16 bits, and no sum can pass 31.
        greatest_sum = (abs(weights).sum(1) * MAX_ACTIVATION + abs(biases)).max()
        shift = int(np.log2(min(32000 / abs(weights).max(), 2e9 / greatest_sum)))
        padded = np.pad(weights, ((0, 0), (0, -weights.shape[1] % TAP_BLOCK)))
        arrays[f"weights{k}"] = np.rint(padded * 2**shift).astype(np.int16)
        arrays[f"biases{k}"] = np.rint(biases * 2**shift).astype(np.int32)
        shifts.append(shift)
        scales = out_scales
    return arrays | {"shifts": np.array(shifts, np.int32)}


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
