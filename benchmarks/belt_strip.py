"""A running belt of real frames, which were taken seconds apart: they are joined end to end, for a view to slide on."""

import cv2
import numpy as np

from pickglass.simulation.conveyor import Load

JOIN = 16  # rows over which one frame fades into the next
CLEAR = 24  # rows between a part and the end of its stretch
LIGHT_SIGMA = 40  # px


class BeltStrip:
    """`samples` are (label, picture, the part's region). Every third is followed by a view's length of bare belt."""

    def __init__(self, samples, seed=0):
        self._random = np.random.default_rng(seed)
        self.height, self.width = samples[0][1].shape[:2]
        # The lamp's light stays with the camera.
        usual = np.median([image for _, image, _ in samples[:25]], axis=0).astype(np.float32)
        self._light = cv2.GaussianBlur(usual, (0, 0), LIGHT_SIGMA)
        stretches, bare, self.loads = [], [], []

        def length():
            return sum(len(stretch) - JOIN for stretch in stretches)

        def add_bare(rows):
            end = length() + rows
            while length() < end:
                stretches.append(bare[self._random.integers(len(bare))])

        even = [self._levelled(image) for _, image, _ in samples]
        for image, (_, _, box) in zip(even, samples, strict=True):
            sides = image[: max(box.y - CLEAR, 0)], image[box.y + box.height + CLEAR :]
            bare += [side for side in sides if len(side) > 8 * JOIN]
        add_bare(self.height)
        for number, (image, (label, _, box)) in enumerate(zip(even, samples, strict=True)):
            place = length() - box.y - box.height / 2
            self.loads.append(Load(label, place, (box.x + box.width / 2) / self.width))
            stretches.append(image)
            add_bare(self.height * (number % 3 == 2))
        add_bare(2 * self.height)
        self._strip = np.zeros((length() + JOIN, self.width, 3), np.float16)
        top, fade = 0, np.linspace(0, 1, JOIN)[:, None, None]
        for stretch in stretches:
            under = self._strip[top : top + JOIN].copy()
            self._strip[top : top + len(stretch)] = stretch[::-1]
            if top:
                self._strip[top : top + JOIN] = fade * stretch[::-1][:JOIN] + (1 - fade) * under
            top += len(stretch) - JOIN

    def view(self, travel):
        """The picture after so many pixels of travel, under new noise."""
        scene = self._strip[round(travel) : round(travel) + self.height][::-1] * self._light
        return np.clip(scene + self._random.standard_normal(scene.shape, np.float32), 0, 255).astype(np.uint8)

    def _levelled(self, image):
        even = image / self._light
        return (even / np.median(even[::8, ::8], axis=(0, 1))).astype(np.float16)
