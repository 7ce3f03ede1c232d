"""Simulated data sets for the defect tests and benchmarks."""

import cv2

from pickglass.training.records import Dataset, Sample


def dataset_of(folder, pictures, mm_per_px=None):
    """Saves {label: pictures} as class folders."""
    samples = []
    for label, images in pictures.items():
        (folder / label).mkdir(parents=True)
        for index, image in enumerate(images):
            path = folder / label / f"{index:03}.png"
            cv2.imwrite(str(path), image)
            samples.append(Sample(path, label, str(path)))
    return Dataset(samples, mm_per_px)
