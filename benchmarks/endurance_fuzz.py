"""Mutated inputs, under caps on memory and time. Repeat one with python -m tests.fuzzing."""

import tempfile

from benchmarks.harness import duration, header, row
from tests import fuzzing

CASES = {
    "labels": 35_000,
    "workbooks": 3_000,
    "station_files": 10_000,
    "tunings": 1_000,
    "videos": 3_000,
    "pictures": 30_000,
    "damaged_models": 15_000,
    "resealed_models": 10_000,
    "hostile_models": 7_000,
    "odd_pictures": 3_000,
    "requests": 20_000,
}


def main():
    faults = {}
    with tempfile.TemporaryDirectory() as models:
        fuzzing.run("teach", models)
        header("input", "cases", "accepted", "refused", "kinds of fault", "slowest case")
        for target, cases in CASES.items():
            found = fuzzing.fuzz(target, cases, models)
            row(
                target.replace("_", " "),
                cases,
                found["accepted"],
                found["refused"],
                len(found["faults"]),
                duration(found["slowest"]),
            )
            faults |= found["faults"]
    assert not faults, faults
