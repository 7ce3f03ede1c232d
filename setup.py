"""Builds each ext/NAME.pyx into pickglass.kernels.NAME, and ext/TASK/NAME.pyx into pickglass.kernels.TASK.NAME."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# GCC 12 leaves the row loops scalar at -O2. Fused multiply-add would make aarch64 round unlike x86-64.
FLAGS = ["-O3", "-g0", "-ffp-contract=off"]
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}
SHARED = "pickglass.kernels._memoryviews"  # Cython's own support code, compiled once and not into every module

kernels = [
    Extension(
        ".".join(["pickglass", "kernels", *source.with_suffix("").parts[1:]]),
        [source.as_posix()],
        extra_compile_args=FLAGS,
    )
    for source in sorted(Path("ext").rglob("*.pyx"))
]
setup(
    ext_modules=cythonize(
        [Extension(SHARED, ["build/_memoryviews.c"], extra_compile_args=["-O2", "-g0"]), *kernels],
        build_dir="build",
        include_path=["ext"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        quiet=True,
    ),
    options={"build_ext": {"parallel": min(os.cpu_count() or 1, 4)}},
)
