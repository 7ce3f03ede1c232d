"""Covers or blurs a part of a picture, and gives that part a sensor's noise again."""

import cv2
import numpy as np


def noisy(values):
    return np.clip(np.random.default_rng(0).normal(values, 1.5), 0, 255).astype(np.uint8)


def covered(image, where, level):
    image = image.copy()
    image[where] = noisy(np.full(image[where].shape, level))
    return image


def blurred(image, where, sigma):
    image = image.copy()
    image[where] = noisy(cv2.GaussianBlur(image, (0, 0), sigma)[where])
    return image
