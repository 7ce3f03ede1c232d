"""Seeded fuzzing of the readers of users' files and requests, in a child process with caps."""

import json
import subprocess
import sys
from pathlib import Path

from tests.rigs.caps import capped

ROOT = Path(__file__).parents[2]


def run(*arguments, **options):
    """Runs `python -m tests.fuzzing`, and gives what it printed: its counts, and the faults that it found."""
    command = [sys.executable, "-m", "tests.fuzzing", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stderr[-6000:]}"
    return json.loads(done.stdout)


def fuzz(target, cases, models=".", first=0):
    return run(target, models, first, cases, **capped(megabytes=1500, seconds=60 + cases // 4))
