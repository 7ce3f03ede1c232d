import os
import shutil
import subprocess
import sys

import pytest

from tests import fuzzing

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


@pytest.mark.parametrize(
    ("target", "cases"),
    [
        ("labels", 1500),
        ("pictures", 1500),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in (("workbooks", 500), ("station_files", 1000), ("tunings", 50), ("videos", 200))
        ),
        ("damaged_models", 300),
        ("resealed_models", 200),
        ("hostile_models", 60),
        ("odd_pictures", 30),
        ("requests", 600),
    ],
)
def test_mutated_input_is_taken_or_refused(pilling_model, target, cases):
    found = fuzzing.fuzz(target, cases, pilling_model.parent)
    assert found["faults"] == {}
    assert bool(found["accepted"]) == (target != "damaged_models")


@pytest.mark.slow
def test_every_task_under_the_address_and_undefined_behaviour_sanitizers(need, tmp_path):
    compiler = need("gcc", "gcc")
    for name in ("edge", "ext"):
        shutil.copytree(fuzzing.ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("pyproject.toml", "README.md", "setup.py"):  # -O3 would take minutes longer to compile
        (tmp_path / name).write_text(
            (fuzzing.ROOT / name).read_text().replace('"-O3"', '"-O1"').replace('"-O2"', '"-O0"')
        )
    flags = {"CC": compiler, "CFLAGS": SANITIZERS, "LDFLAGS": SANITIZERS}
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=tmp_path, env=os.environ | flags, check=True
    )

    # OpenCV throws, and the sanitizer can intercept that only if the C++ library is there from the start.
    libraries = [
        subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    environment = os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2:quarantine_size_mb=32",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(tmp_path / "edge"),
        "OPENBLAS_NUM_THREADS": "1",
    }
    code = "import pickglass.kernels.gate_readings as kernel; print(kernel.__file__)"
    kernel = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()
    assert kernel.startswith(str(tmp_path))
    assert b"__asan_report_load" in (tmp_path / kernel).read_bytes()

    fuzzing.run("teach", tmp_path, env=environment)
    for target in ("odd_pictures", "hostile_models"):
        found = fuzzing.run(target, tmp_path, 0, 400, env=environment)
        assert found["faults"] == {}
        assert found["accepted"] > 50
