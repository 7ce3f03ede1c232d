"""python -m benchmarks {speed|accuracy|endurance} [TOPIC...] runs main() of each KIND_TOPIC.py."""

import os
import subprocess
import sys
from pathlib import Path

kind, *topics = sys.argv[1:]
failed = False
for path in sorted(Path(__file__).parent.glob(f"{kind}_*.py")):
    if not topics or path.stem.removeprefix(f"{kind}_") in topics:
        print(f"\n## {path.stem}\n", flush=True)
        # A process each, so that one's pinning and memory do not reach the next.
        code = f"from benchmarks.{path.stem} import main; main()"
        done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        failed |= done.returncode != 0
sys.exit(failed)
