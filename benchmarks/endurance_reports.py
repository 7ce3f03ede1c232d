"""A roll of 100,000 results from four cameras: `report roll`, and the dashboard's live map. Times are CPU time."""

import itertools
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs

from benchmarks.harness import header, row
from pickglass.dashboard.live_rolls import LiveRolls
from pickglass.history.recorder import HistoryWriter
from pickglass.station.storage.journal import Journal
from tests.rigs.cloth import Flaw, result
from tests.rigs.wide_roll import CAMERAS, STEP, WIDTH, frame

RESULTS = 100_000
LATER = 12  # results, which arrive between two readings of the live map
PICKGLASS = str(Path(sys.executable).with_name("pickglass"))
HEALTH = dict.fromkeys(("brightness", "sharpness", "clipped", "streak", "contrast", "noise"), 0.123456)


def results(flawed_share, journal):
    """So many of the frames have a small defect of their own."""
    rng, context = np.random.default_rng(0), {"roll": "R-1", "article": "Plain weave"}
    shots = ((step * STEP, camera) for step in itertools.count() for camera in CAMERAS.items())
    for seq, (start, (camera, offset)) in zip(range(1, RESULTS + LATER + 1), shots, strict=False):
        across = min(offset + rng.uniform(60, 400), WIDTH - 20)
        flaws = [Flaw(start + rng.uniform(80, 200), across, 6, 6)] if rng.random() < flawed_share else []
        fields = frame(camera, offset, float(start), flaws) | {"kept": False}
        yield structs.replace(result(seq, seq / 12, context=context, health=HEALTH, **fields), journal=journal)


def command(folder):
    """Seconds, peak MB, and the page's MB."""
    outputs = ["-o", folder / "roll.html", "-o", folder / "roll.csv"]
    # A new interpreter starts it, since a child's peak memory begins at that of its parent.
    measure = "import os, sys; _, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)"
    measure += "; print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000); sys.exit(bool(status))"
    printed = subprocess.check_output([sys.executable, "-c", measure, PICKGLASS, "report", "roll", folder, *outputs])
    return *map(float, printed.split()[-2:]), (folder / "roll.html").stat().st_size / 1e6


def live_map(rolls):
    """Seconds, and the kB that the page is sent."""
    began = time.process_time()
    with rolls.looking_at("line-1", "R-1", None, fresh=True) as snapshot:
        sent = msgspec.json.encode(snapshot.view((snapshot.roll.from_mm, snapshot.roll.to_mm), None))
    return time.process_time() - began, len(sent) / 1000


def main():
    header("frames with a defect", "`report roll`", "its peak", "its page", "opening the live map", "each update")
    for share in 0.01, 1:
        with (
            tempfile.TemporaryDirectory() as scratch,
            closing(HistoryWriter(Path(scratch, "dashboard"), 10**9)) as history,
        ):
            with Journal(Path(scratch), writable=True) as journal:
                made = results(share, journal.id)
                for _ in range(RESULTS // 1000):
                    journal.write(batch := list(itertools.islice(made, 1000)))
                    history.add(batch)
            seconds, peak, page = command(Path(scratch))
            rolls = LiveRolls(history.path, lambda result: None)
            first, _ = live_map(rolls)
            history.add(made)
            update, size = live_map(rolls)
            figures = f"{seconds:.1f} s", f"{peak:.0f} MB", f"{page:.1f} MB", f"{first:.1f} s"
            row(f"{share:.0%}", *figures, f"{update:.2f} s, {size:.0f} kB")


if __name__ == "__main__":
    main()
