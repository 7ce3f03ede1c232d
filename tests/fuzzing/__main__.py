"""python -m tests.fuzzing TARGET MODELS FIRST COUNT runs those cases; each depends on its number alone.

python -m tests.fuzzing teach MODELS writes a small model of each task and method into that folder.
"""

import faulthandler
import json
import random
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import cv2

from pickglass.errors import PickglassError
from tests.fuzzing.targets import TARGETS

HANG = 10  # CPU seconds


def run(target, models, first, count):
    outcomes, faults, slowest = Counter(), {}, 0.0
    with tempfile.TemporaryDirectory() as scratch:
        attempt = TARGETS[target](Path(scratch), sorted(models.glob("*.npz")))
        for case in range(first, first + count):
            print(f"case {case}", file=sys.stderr)  # the last one names a crash
            start = time.process_time()
            signal.setitimer(signal.ITIMER_PROF, HANG)
            try:
                attempt(random.Random(case))
                outcomes["accepted"] += 1
            except PickglassError as error:
                outcomes["refused"] += 1
                assert "\n" not in str(error)
            except Exception as error:
                outcomes["faults"] += 1
                frame = [f for f in traceback.extract_tb(error.__traceback__) if "/numpy/" not in f.filename][-1]
                faults.setdefault(
                    f"{frame.filename}:{frame.lineno}", f"case {case}: {error!r:.300} {getattr(error, '__notes__', '')}"
                )
            slowest = max(slowest, time.process_time() - start)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return {"accepted": outcomes["accepted"], "refused": outcomes["refused"], "faults": faults, "slowest": slowest}


faulthandler.enable()
faulthandler.register(signal.SIGPROF, chain=True)
cv2.setNumThreads(0)
target, folder, *numbers = sys.argv[1:]
if target == "teach":
    from tests.fuzzing.models import teach_all

    print(json.dumps(teach_all(Path(folder))))
else:
    warnings.simplefilter("ignore")
    print(json.dumps(run(target, Path(folder), *map(int, numbers))))
