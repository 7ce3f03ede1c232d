"""A model taught here finds the same on a Pi's processor, and on an x86-64 with narrower vectors."""

import json
import os
import sys

import pytest

from tests.portability import probe
from tests.portability.cases import write_cases
from tests.rigs import arm
from tests.rigs.debian import need_packages, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("cases"))


@pytest.fixture(scope="module")
def here(cases):
    return json.loads(probe.findings(cases))["findings"]


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    branches = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, branch in branches for name, leaf in leaves(branch, f"{path}/{key}").items()}


def assert_same(here, there):
    here, there = leaves(here), leaves(there)
    # A part's score is summed in floating point, in an order that suits the processor, so its last digit may differ.
    scores = (name for name in here if name.startswith("/parts") and name.endswith("/score") and here[name])
    here |= {name: pytest.approx(here[name], abs=0.0011) for name in scores}
    unlike = [name for name in sorted(here | there) if here.get(name) != there.get(name)]
    assert not unlike, "\n".join(f"{name}: {here.get(name)} here, {there.get(name)} there" for name in unlike)


def test_the_cases_reach_every_verdict(here):
    assert {finding["verdict"] for finding in here.values()} == {"pass", "fail", "review", "invalid"}
    assert any(finding["regions"] for finding in here.values())


@pytest.mark.parametrize("line", arm.LINES)
def test_aarch64(line, cases, here, tmp_path):
    arm.need_arm()
    there = json.loads(run(*arm.python(line, tmp_path), probe.__file__, cases).stdout)
    assert line.startswith(f"numpy {there['versions'][0][0]}")
    assert_same(here, there["findings"])


@pytest.mark.parametrize("cpu", ["Nehalem", "Haswell"], ids=["without AVX2", "without AVX-512"])
def test_an_older_x86_64(cpu, cases, here):
    need_packages("qemu-user-static")
    emulated = "qemu-x86_64-static", "-cpu", cpu, sys.executable
    # OpenBLAS must choose for the emulated processor. NumPy's own sort for AVX2 goes wrong under QEMU 7.2.
    environment = os.environ | {"OPENBLAS_CORETYPE": cpu, "NPY_DISABLE_CPU_FEATURES": "X86_V3"}
    assert_same(here, json.loads(run(*emulated, probe.__file__, cases, env=environment).stdout)["findings"])
