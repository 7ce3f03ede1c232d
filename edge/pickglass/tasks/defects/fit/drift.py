"""Drifted copies of the good pictures, which stand in for the rolls and the days that were not taught."""

from typing import NamedTuple

import cv2
import numpy as np

from pickglass.inspection import gate
from pickglass.inspection.coverage import CoverageReadings, magnification
from pickglass.io.pictures import Image
from pickglass.simulation.drift import drifted
from pickglass.tasks.defects.features import WindowFeatures, filter_window, window_features
from pickglass.tasks.defects.settings import FeatureConfig
from pickglass.training.learner import Readings

WINDOW_COPIES = 96  # in all, but at least one of each picture
_GOLDEN = 0.6180339887  # its multiples, modulo 1, are evenly spread however many are taken


class Copy(NamedTuple):
    """What is measured of a drifted window."""

    features: WindowFeatures
    readings: Readings


def copy_of(image: Image, number: int, config: FeatureConfig, seed: int, border: int = cv2.BORDER_REFLECT) -> Image:
    """Copies that are numbered in turn cover the web's speeds evenly, and both of its directions."""
    speed_range, rng = config.speed_range or 1, np.random.default_rng([seed, number])
    stretch = speed_range ** (2 * (number * _GOLDEN % 1) - 1)
    return drifted(image, rng, -stretch if speed_range > 1 and number % 2 else stretch, border)


def measure_copy(window: Image, number: int, config: FeatureConfig, seed: int) -> Copy:
    copy = copy_of(window, number, config, seed, cv2.BORDER_WRAP)  # a reflection would make a twill a herringbone
    sides = (side for side in magnification.SIDES if side <= min(copy.shape[:2]))
    spectra = {side: magnification.spectrum(copy, None, side) for side in sides}
    features = window_features(filter_window(copy, config.max_shift, config.colour), config.max_shift)
    return Copy(features, (gate.measure(copy, None), CoverageReadings({}, spectra)))
