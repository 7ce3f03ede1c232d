"""probe.py FOLDER prints, as JSON, what each model in the folder finds in each of its pictures."""

import sys
from pathlib import Path

import cv2
import msgspec
import numpy as np

import pickglass


def findings(folder):
    found = {}
    for path in sorted(folder.glob("*.npz")):
        model = pickglass.load(path)
        has_lamps = model.card.lamps > 1
        pictures = sorted(folder.glob("lamps-*.npy" if has_lamps else f"{model.task}-*.npy"))
        views = [list(np.load(picture)) if has_lamps else [np.load(picture)] for picture in pictures]
        for picture, view in zip(pictures, views, strict=True):
            found[f"{path.stem} on {picture.stem}"] = model.inspect(*view)
        if model.takes_reference:
            found[f"{path.stem} against a reference"] = model.inspect(*views[0], reference=views[1])
    return msgspec.json.encode({"versions": [np.__version__, cv2.__version__], "findings": found})


if __name__ == "__main__":
    sys.stdout.buffer.write(findings(Path(sys.argv[1])))
