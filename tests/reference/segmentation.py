"""The thresholds of ext/pilling/foreground.pyx, in NumPy and OpenCV."""

import cv2
import numpy as np

SMOOTH_RATIO, SHADE_RATIO, ROUGHER_THAN_BACKGROUND, MIN_BLOCKS = 0.27, 1.5, 1.6, 6
SQUARE = np.ones((3, 3), np.uint8)


def foreground(grey, roughness):
    """A mask of 0 and 1, or None if no background shows."""
    if min(grey.shape) < MIN_BLOCKS:
        return None
    roughness = cv2.medianBlur(roughness, 3)
    eroded = cv2.erode(roughness, SQUARE)
    threshold = SMOOTH_RATIO * cv2.minMaxLoc(cv2.blur(eroded, (5, 5)))[1]
    if cv2.minMaxLoc(cv2.dilate(roughness, SQUARE))[0] >= threshold:
        return _foreground_on_rough_background(grey)
    cloth_grey = cv2.mean(grey, (eroded > threshold).view(np.uint8))[0]
    grey = cv2.medianBlur(grey, 3)
    same_shade = (grey > cloth_grey / SHADE_RATIO) & (grey < cloth_grey * SHADE_RATIO)
    smooth = roughness < threshold
    if np.count_nonzero(smooth & same_shade) < min(np.count_nonzero(smooth) / 2, np.count_nonzero(same_shade) / 4):
        return same_shade.view(np.uint8)
    background = cv2.mean(roughness, smooth.view(np.uint8))[0]
    rough = roughness > min(ROUGHER_THAN_BACKGROUND * background, 2 * threshold)
    return (same_shade & rough & ~smooth).view(np.uint8)


def _foreground_on_rough_background(grey):
    """Thresholds halfway between the middle of the frame and its border, if all sides are lighter or all darker."""
    rows, columns = grey.shape
    middle = cv2.mean(grey[rows // 3 : -rows // 3, columns // 3 : -columns // 3])[0]
    sides = sorted(cv2.mean(side)[0] for side in sides_of(grey))
    if sides[1] > SHADE_RATIO * middle and sides[0] > middle:
        return (grey < (middle + sides[1]) / 2).view(np.uint8)
    if SHADE_RATIO * sides[2] < middle and sides[3] < middle:
        return (grey > (middle + sides[2]) / 2).view(np.uint8)
    return None


def sides_of(blocks):
    return blocks[0], blocks[-1], blocks[:, 0], blocks[:, -1]
