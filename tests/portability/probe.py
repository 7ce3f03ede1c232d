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
        for picture in sorted(folder.glob(f"{model.task}-*.npy")):
            found[f"{path.stem} on {picture.stem}"] = model.inspect(np.load(picture))
    return msgspec.json.encode({"versions": [np.__version__, cv2.__version__], "findings": found})


if __name__ == "__main__":
    sys.stdout.buffer.write(findings(Path(sys.argv[1])))
