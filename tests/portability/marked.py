"""marked.py [MODEL PICTURE]... inspects each picture between two marks on stderr, where qemu writes its trace."""

import os
import sys

import cv2
import numpy as np

import pickglass

cv2.setNumThreads(1)
for model_path, picture_path in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    model, picture = pickglass.load(model_path), np.load(picture_path)
    model.inspect(picture)
    os.write(2, b"mark\n")
    finding = model.inspect(picture)
    os.write(2, b"mark\n")
    assert finding.verdict != "invalid", finding.reason
