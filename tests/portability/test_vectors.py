"""Every function that ext/ declares `hot` has vector arithmetic in it, for AVX2 and for NEON."""

import re
from functools import cache
from importlib import import_module

import pytest

from tests.rigs import arm
from tests.rigs.debian import SOURCE, need_packages, run

pytestmark = pytest.mark.slow


def whole_text(source):
    """With the files that it includes."""
    text = source.read_text()
    included = re.findall(r'^include "(.+)"', text, re.MULTILINE)
    return text + "".join((source.parent / name).read_text() for name in included)


HOT = [
    (".".join(source.relative_to(SOURCE / "ext").with_suffix("").parts), name)
    for source in sorted((SOURCE / "ext").rglob("*.pyx"))
    for name in re.findall(r"^cdef (?:inline )?hot (\w+)\(", whole_text(source), re.MULTILINE)
]
# Moves and zeroing do not count: a compiler uses vector registers for those in scalar code too.
AVX2 = re.compile(r"\tv(?!mov|p?xor\w* +%|p?broadcast|zero|insert|extract)\w+ .*%ymm")
NEON = re.compile(r"\t(?!mov|mvni|dup|ld|st|ins)\w+\tv\d+\.(16b|8h|4s|2d)")

BRANCH = re.compile(r"^ *([0-9a-f]+):\t(?:b|b\.\w+|[ct]bn?z)\t.*?([0-9a-f]+) <", re.MULTILINE)  # of aarch64: from, to


def has_loop(body):
    return any(int(to, 16) <= int(at, 16) for at, to in BRANCH.findall(body))


@cache
def functions(objdump, module):
    listing = run(objdump, "--disassemble", "--no-show-raw-insn", module).stdout
    return re.findall(r"^[0-9a-f]+ <(\S+)>:\n((?:.+\n)+)", listing, re.MULTILINE)


def bodies(objdump, module, name, clone=""):
    """The compiler may add a copy of a function for each constant argument."""
    symbol = re.compile(rf"__pyx_f_9pickglass_7kernels_\w+_{name}{clone}(\.(constprop|isra)\.\d+)*")
    found = [body for label, body in functions(objdump, module) if symbol.fullmatch(label)]
    assert found, f"{module} has no {name}"
    return found


def test_the_search_finds_every_hot_function():
    sources = [*(SOURCE / "ext").rglob("*.pyx"), *(SOURCE / "ext").rglob("*.pxi")]
    declared = sum(len(re.findall(r"\bhot \w+\(", source.read_text())) for source in sources)
    assert len(HOT) == declared > 0


@pytest.mark.parametrize(("module", "name"), HOT)
def test_avx2(module, name):
    need_packages("binutils")
    path = import_module(f"pickglass.kernels.{module}").__file__
    assert all(AVX2.search(body) for body in bodies("objdump", path, name, r"\.avx2"))
    assert not any("%ymm" in body for body in bodies("objdump", path, name, r"\.default"))


@pytest.mark.parametrize(("module", "name"), HOT)
def test_neon(module, name):
    arm.need_arm()
    (path,) = arm.kernels().glob(f"{module.replace('.', '/')}.*.so")
    # A copy for a constant count of one has no loop left.
    looping = list(filter(has_loop, bodies("aarch64-linux-gnu-objdump", path, name)))
    assert looping and all(map(NEON.search, looping))
