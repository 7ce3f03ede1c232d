"""Pickglass cross-built for aarch64, and Debian 12's arm64 Python to run it under qemu-user."""

import hashlib
import os
import shutil
import sys

from tests.rigs.debian import SOURCE, bootstrap, cached, need_packages, need_root, run, site

PACKAGES = "python3", "python3-numpy", "libpython3-dev", "libstdc++6"
# What each line adds to that root. The first is Raspberry Pi OS 12's.
LINES = {
    "numpy 1.24, OpenCV 4.11": ("cortex-a72", "--no-deps", "opencv-python-headless==4.11.0.86", "msgspec"),
    "numpy 2, newest OpenCV": ("cortex-a76", "numpy>=2", "opencv-python-headless", "msgspec"),
}


def need_arm():
    need_root()
    need_packages("qemu-user-static", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross", "binutils-aarch64-linux-gnu")


def kernels():
    """The folder of the modules that setup.py builds for aarch64."""
    sources = [SOURCE / "setup.py", *sorted((SOURCE / "ext").rglob("*.p[xy]?"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return cross_build(_root(), digest) / "pickglass/kernels"


def python(line, folder, *options):
    """The start of a command that runs Python on aarch64, with this checkout copied into `folder`."""
    cpu, *requirements = LINES[line]
    shutil.copytree(SOURCE / "edge", folder, ignore=shutil.ignore_patterns("*.so"), dirs_exist_ok=True)
    shutil.copytree(kernels(), folder / "pickglass/kernels", dirs_exist_ok=True)
    root = _root()
    libraries = ":".join(f"{root}/usr/lib/aarch64-linux-gnu/{name}" for name in ("blas", "lapack"))
    modules = f"{folder}:{site('3.11', 'aarch64', *requirements)}"
    environment = "-E", f"LD_LIBRARY_PATH={libraries}", "-E", f"PYTHONPATH={modules}", "-E", "OPENBLAS_NUM_THREADS=1"
    return ["qemu-aarch64-static", "-cpu", cpu, "-L", root, *environment, *options, root / "usr/bin/python3.11", "-s"]


def _root():
    return bootstrap("bookworm", PACKAGES, "arm64")


@cached
def cross_build(folder, root, digest):
    source = folder / "source"
    shutil.copytree(SOURCE / "ext", source / "ext")
    shutil.copy(SOURCE / "setup.py", source)
    compiler = {
        "CC": "aarch64-linux-gnu-gcc",
        "LDSHARED": "aarch64-linux-gnu-gcc -shared",
        "CFLAGS": f"-DNDEBUG -fwrapv -I{root}/usr/include/python3.11 -idirafter {root}/usr/include",
        "SETUPTOOLS_EXT_SUFFIX": ".cpython-311-aarch64-linux-gnu.so",
    }
    run(sys.executable, "setup.py", "build_ext", "--build-lib", folder, cwd=source, env=os.environ | compiler)
    shutil.rmtree(source)
