"""python -m benchmarks {speed|accuracy|endurance} [TOPIC...] runs main() of each KIND_TOPIC.py.

An accuracy run also saves each topic's tables, and writes docs/accuracy.md.
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import page


def run(module):
    """What the module's main() printed, or None if it failed. It is shown as it comes."""
    # A process each, so that one's pinning and memory do not reach the next.
    command = [sys.executable, "-c", f"from benchmarks.{module} import main; main()"]
    environment, lines = os.environ | {"OPENBLAS_NUM_THREADS": "1"}, []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return None if process.returncode else "".join(lines)


kind, *topics = sys.argv[1:]
known = [path.stem.removeprefix(f"{kind}_") for path in sorted(Path(__file__).parent.glob(f"{kind}_*.py"))]
if kind == "accuracy" and topics == ["page"]:
    page.write()
    sys.exit()
if unknown := [topic for topic in topics if topic not in known]:
    sys.exit(f"there is no topic {unknown[0]!r}; choose from {', '.join(known)}")
failed = False
for topic in topics or known:
    print(f"\n## {kind}_{topic}\n", flush=True)
    printed = run(f"{kind}_{topic}")
    failed |= printed is None
    if kind == "accuracy" and printed is not None:
        page.save(topic, printed)
if kind == "accuracy":
    page.write()
sys.exit(failed)
