"""`pickglass report shift` on a million results, beside reading and decoding the same rows. Times are CPU time."""

import json
import resource
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.endurance_reports import HEALTH, PICKGLASS
from benchmarks.harness import header, row
from pickglass.station.storage.journal import FILE_NAME, Journal
from tests.rigs.cloth import result

SHIFT_S = 8 * 3600
GRADED = {"grade": 4.0, "score": 3.9, "band": (3.7, 4.2), "measures": {"pills": 3.0, "area": 0.01}, "health": HEALTH}


def write_shift(folder, count):
    """One result in twenty fails, and the lot changes every 10,000."""
    with Journal(folder, writable=True) as journal:
        for first in range(1, count, 1000):
            fields = GRADED | {"context": {"lot": f"A{first // 10_000}"}, "journal": journal.id}
            seqs = range(first, first + 1000)
            journal.write([result(n, n * SHIFT_S / count, "pass" if n % 20 else "fail", **fields) for n in seqs])


def command_s(folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [PICKGLASS, "report", "shift", folder, "-o", folder / "shift.html", "-o", folder / "shift.csv"]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peer_s(folder):
    began = time.process_time()
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        sum(json.loads(text)["verdict"] == "pass" for (text,) in database.execute("SELECT json FROM results"))
    return time.process_time() - began


def main():
    header("results", "`report shift`", "counting the passes with sqlite3 and json")
    for count in 10_000, 1_000_000:
        with tempfile.TemporaryDirectory() as scratch:
            write_shift(Path(scratch), count)
            row(f"{count:,}", f"{command_s(Path(scratch)):.2f} s", f"{peer_s(Path(scratch)):.2f} s")
