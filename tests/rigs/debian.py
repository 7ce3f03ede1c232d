"""Debian roots and wheels for the rigs: built on first use, and kept in the user's cache folder."""

import fcntl
import hashlib
import inspect
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pickglass-rigs"
PYTHONS = {"bookworm": "3.11", "trixie": "3.13"}
PROJECT = tomllib.loads((SOURCE / "pyproject.toml").read_text())
DEPENDENCIES = PROJECT["project"]["dependencies"]


def run(*command, check=True, timeout=850, **options):
    done = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout, **options
    )
    assert not (check and done.returncode), f"{command}:\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
    return done


def need_packages(*packages):
    """Like the `need` fixture, but for libraries too. The rigs are those of Debian on x86-64."""
    if platform.machine() != "x86_64" or not shutil.which("dpkg-query"):
        _unable("needs Debian on x86-64")
    installed = run("dpkg-query", "--show", "--showformat=${db:Status-Status} ", *packages, check=False).stdout.split()
    if installed.count("installed") < len(packages):
        _unable(f"needs packages: sudo apt-get install {' '.join(packages)}")


def need_root():
    need_packages("mmdebstrap", "debian-archive-keyring")
    if os.geteuid() != 0:
        _unable("this rig builds a Debian root of its own: run the test as root")


def _unable(reason):
    (pytest.fail if os.environ.get("PICKGLASS_NO_SKIPS") else pytest.skip)(reason)


def cached(build):
    """Turns build(folder, *recipe) into a function of the recipe that gives the finished folder."""

    def fetch(*recipe):
        key = hashlib.sha256(repr((inspect.getsource(build), recipe)).encode()).hexdigest()[:12]
        folder = CACHE / f"{build.__name__}-{key}"
        CACHE.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                build(draft, *recipe)
                draft.rename(folder)
        return folder

    return fetch


def mirror():
    """The Debian mirror that this machine's apt uses."""
    query = "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"
    mirrors = run(*query).stdout.split()
    assert mirrors, "apt knows no Debian mirror: run apt-get update"
    return mirrors[0]


@cached
def bootstrap(folder, suite, packages, architecture=None):
    """A root with these packages. One for another architecture is only unpacked, so nothing of it has to run."""
    variant = ["--variant=extract", f"--architectures={architecture}"] if architecture else ["--variant=apt"]
    suites = [suite] + [f"{suite}-backports"] * any("/" in package for package in packages)
    sources = [f"deb {mirror()} {name} main" for name in suites]
    preferred = [f'--aptopt=APT::Default-Release "{suites[-1]}"'] if len(suites) > 1 else []
    # A mount namespace of its own, so that no mount outlives a build that is killed.
    command = "unshare", "--mount", "mmdebstrap", "--aptopt=Acquire::Retries 3", *variant, *preferred
    run(*command, f"--include={','.join(packages)}", suite, folder, *sources)


def _pip(verb, python, machine, *arguments):
    platforms = [f"--platform=manylinux{glibc}_{machine}" for glibc in ("_2_34", "_2_28", "_2_26", "2014", "1")]
    run(sys.executable, "-m", "pip", verb, "--only-binary=:all:", f"--python-version={python}", *platforms, *arguments)


@cached
def site(folder, python, machine, *requirements):
    """A folder for PYTHONPATH."""
    _pip("install", python, machine, "--target", folder, "--ignore-installed", *requirements)


@cached
def wheels(folder, python, *requirements):
    """A folder for pip's --find-links."""
    _pip("download", python, "x86_64", "--dest", folder, *requirements)


def layered(root, place, binds):
    """The start of a command that sees, at `place`, a scratch copy of the root with these folders in it, read-only.

    The command has mounts and processes of its own, so all of them go when it does.
    """
    place.mkdir()
    pairs = [f"{inside}={outside}" for inside, outside in binds.items()]
    alone = "unshare", "--mount", "--pid", "--fork", "--kill-child"
    return [*alone, "sh", Path(__file__).with_name("layer.sh"), root, place, *pairs, "--"]


def in_own_network(*arguments, **options):
    """What Python prints, run in a network namespace that holds only a loopback interface, which is down."""
    need_packages("iproute2")
    if os.geteuid() != 0:
        _unable("this rig makes a network namespace: run the test as root")
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    alone = "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"
    return run(*alone, sys.executable, *arguments, cwd=SOURCE, env=os.environ | {"PATH": path}, **options).stdout
