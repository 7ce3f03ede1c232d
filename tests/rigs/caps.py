"""Caps on a child's memory and CPU time. CPU time, unlike the clock, does not depend on the machine's load."""

import os
import resource


def capped(megabytes=600, seconds=30):
    """Options for subprocess.run. The cap is on data, since libraries map far more than they use."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    return {"preexec_fn": limit, "env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}}
