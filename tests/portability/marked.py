"""marked.py [MODEL PICTURE]... inspects each picture between two marks on stderr, where qemu writes its trace.

Then it prints the addresses of the compiled kernels, in the form that qemu's -dfilter takes.
"""

import os
import sys
from pathlib import Path

import numpy as np

import pickglass

for model_path, picture_path in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    model, picture = pickglass.load(model_path), np.load(picture_path)
    os.write(2, b"mark\n")
    finding = model.inspect(picture)
    os.write(2, b"mark\n")
    assert finding.verdict != "invalid", finding.reason
mapped = [line.split()[0] for line in Path("/proc/self/maps").read_text().splitlines() if "/kernels/" in line]
print(",".join("0x" + addresses.replace("-", "..0x") for addresses in mapped))
