import os
import threading
from functools import partial

import cv2
import pytest

from pickglass import spare_cores
from pickglass.process_pool import parallel_map

PATIENCE = 30  # seconds

run_all = partial(spare_cores.run_all, pixels=spare_cores.SHARED_FROM)


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(spare_cores, "cores", lambda: 2)
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 2)


def threads_used(_=None):
    """By jobs that leave a helper time to start."""
    seen = set()

    def job():
        seen.add(threading.get_ident())
        threading.Event().wait(0.005)

    run_all([job] * 6)
    return len(seen)


def test_two_cores_run_two_jobs_at_once_and_each_job_once():
    meeting, done = threading.Barrier(2, timeout=PATIENCE), []
    run_all([meeting.wait, meeting.wait, *(lambda n=n: done.append(n) for n in range(200))])
    assert sorted(done) == list(range(200))


def test_a_helper_s_error_reaches_the_caller():
    meeting, caller = threading.Barrier(2, timeout=PATIENCE), threading.get_ident()

    def job():
        meeting.wait()
        if threading.get_ident() != caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        run_all([job, job])


def test_a_frame_stays_on_its_core_while_another_camera_has_the_other():
    begun, over = threading.Event(), threading.Event()
    camera = threading.Thread(target=run_all, args=([lambda: (begun.set(), over.wait(PATIENCE))],))
    camera.start()
    begun.wait(PATIENCE)
    used = threads_used()
    over.set()
    camera.join()
    assert used == 1


def test_it_keeps_to_the_threads_that_opencv_may_use(monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 1)
    assert threads_used() == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a pool needs two cores")
def test_a_pool_s_processes_work_alone_and_their_parent_does_not():
    meeting = threading.Barrier(2, timeout=PATIENCE)
    run_all([meeting.wait] * 2)
    assert list(parallel_map(threads_used, range(4))) == [1] * 4
    run_all([meeting.wait] * 2)
