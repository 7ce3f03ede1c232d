import subprocess
import sys

START = """
import os, signal
from pickglass import process_pool
from pickglass.errors import PickglassError
process_pool.cores = lambda: 3
"""


def run(code):
    """In a process of its own, which has no threads. It returns only once every worker has closed its output."""
    return subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True, timeout=120)


def test_results_come_in_order_from_every_worker():
    code = "numbers, pids = zip(*process_pool.parallel_map(lambda n: (n, os.getpid()), range(5000)))"
    assert run(code + "\nprint(numbers == tuple(range(5000)), len(set(pids)))").stdout == "True 3\n"


def test_an_error_arrives_after_the_results_before_it():
    done = run("""
def work(n):
    if n == 4:
        raise PickglassError("the disk is full", "make room")
    return n
for n in process_pool.parallel_map(work, range(99)):
    print(n, end="", flush=True)
""")
    assert done.stdout == "0123"
    assert "the disk is full; make room" in done.stderr


def test_a_worker_that_dies_is_noticed():
    assert (
        "a worker stopped at picture 8 of 99"
        in run("list(process_pool.parallel_map(lambda n: n == 7 and os._exit(1), range(99)))").stderr
    )


def test_workers_end_with_a_killed_parent():
    done = run("for _ in process_pool.parallel_map(bytes, [10**5] * 999): os.kill(os.getpid(), signal.SIGKILL)")
    assert (done.returncode, done.stderr) == (-9, "")


def test_workers_wait_for_a_slow_reader():
    done = run("""
started = os.memfd_create("started")
def work(n):
    os.pwrite(started, b"x", n)
    return bytes(10**6)
ahead = [os.pread(started, 99, 0).count(b"x") - n for n, _ in enumerate(process_pool.parallel_map(work, range(99)), 1)]
print(max(ahead))
""")
    assert int(done.stdout) <= 3
