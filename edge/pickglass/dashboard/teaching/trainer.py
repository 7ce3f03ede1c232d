"""Training runs, each in a process of its own, so that the pages stay quick and a run can be ended at once.

A run is a folder in its data set. All that the page shows is read from there, so it outlasts a reload and a restart.
"""

import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from pickglass.dashboard.teaching import run_files
from pickglass.dashboard.teaching.data_set import DataSet, disk_errors, revision_of
from pickglass.dashboard.teaching.readiness import readiness
from pickglass.dashboard.teaching.run_files import Job, Result, Rules, Stage
from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.io.pictures import shown
from pickglass.mqtt.messages import timestamp


class Running(Struct, frozen=True):
    """A run that has no model yet."""

    run: str
    seconds: int
    stage: Stage | None


class TrainingState(Struct, frozen=True, kw_only=True):
    """A data set's latest run, and its latest model."""

    running: Running | None = None
    failure: str | None = None  # of a run after that of `result`
    run: str | None = None  # that gave `result`
    result: Result | None = None
    report: Literal["ready", "coming", "none"] = "none"


class OldModel(NamedTuple):
    """The model whose rules are kept."""

    model: str
    content: bytes


class _Process(NamedTuple):
    process: "subprocess.Popen[bytes]"
    data_set: DataSet
    begun: float


class Trainer:
    """Thread-safe. One model is trained at a time, since that takes every core."""

    def __init__(self) -> None:
        self._processes: dict[Path, _Process] = {}  # by the run's folder
        self._lock = threading.RLock()

    def state(self, data_set: DataSet) -> TrainingState:
        """Reads the disk."""
        with self._lock:
            self._collect_ended()
            runs = _runs(data_set)
            results = {run: result for run in runs if (result := run_files.read(run / run_files.RESULT, Result))}
            running, failure = None, None
            if runs and (last := runs[-1]) not in results:
                if own := self._processes.get(last):
                    stage = run_files.read(last / run_files.PROGRESS, Stage)
                    running = Running(last.name, round(time.monotonic() - own.begun), stage)
                else:
                    failure = run_files.read(last / run_files.FAILURE, str) or _INTERRUPTED
            if not results:
                return TrainingState(running=running, failure=failure)
            run, result = results.popitem()
            has_report, is_busy = (run / run_files.REPORT).exists(), run in self._processes
            report: Literal["ready", "coming", "none"] = "ready" if has_report else "coming" if is_busy else "none"
            return TrainingState(running=running, failure=failure, run=run.name, result=result, report=report)

    def start(self, data_set: DataSet, rules: Rules, like: OldModel | None) -> None:
        """Trains on the pictures as they are now. The last model stays until there is a new one."""
        with self._lock, disk_errors(data_set.folder):
            for other in {own.data_set for own in self._processes.values()}:
                if self.state(other).running:
                    raise PickglassError(f"{other.name!r} is being trained", "wait for that, or cancel it")
            if missing := readiness(data_set, data_set.pictures()).missing:
                raise PickglassError("training cannot start yet", missing[0].rstrip("."))
            runs, latest = _runs(data_set), self.state(data_set).run
            for old in runs:
                if old.name != latest:
                    self._discard(old)
            number = int(runs[-1].name.partition("-")[0]) + 1 if runs else 1
            run = data_set.folder / "training" / f"{number:06}-{secrets.token_hex(4)}"
            run.mkdir(parents=True)
            try:
                _prepare(run, data_set, rules, like)
                self._processes[run] = _Process(_spawn(run), data_set, time.monotonic())
            except (OSError, PickglassError):
                self._discard(run)
                raise

    def cancel(self, data_set: DataSet, run: str) -> None:
        """Ends that run, unless it has its model by now."""
        with self._lock:
            if (running := self.state(data_set).running) and running.run == run:
                self._discard(data_set.folder / "training" / run)

    def folder_of(self, data_set: DataSet, run: str) -> tuple[Path, Result]:
        """Raises PickglassError unless that run gave the set's latest model."""
        state = self.state(data_set)
        if state.run != run or state.result is None:
            raise PickglassError("there is a newer model of these pictures", "read what the page now says of it")
        return data_set.folder / "training" / run, state.result

    def end_orphans(self) -> None:
        """Ends the runs whose data set has been removed."""
        with self._lock:
            for run in [run for run in self._processes if not run.exists()]:
                self._end(run)

    def close(self) -> None:
        """Ends every run."""
        with self._lock:
            for run in list(self._processes):
                self._end(run)

    def _discard(self, run: Path) -> None:
        self._end(run)
        shutil.rmtree(run, ignore_errors=True)

    def _end(self, run: Path) -> None:
        if own := self._processes.pop(run, None):
            with own.process:  # closes its pipe, and waits
                own.process.kill()
        shutil.rmtree(run / run_files.DATA, ignore_errors=True)

    def _collect_ended(self) -> None:
        for run, own in list(self._processes.items()):
            if (status := own.process.poll()) is not None:
                self._end(run)
                if status and run.exists() and not (run / run_files.FAILURE).exists():
                    run_files.write(run / run_files.FAILURE, _crash(run, status))


_INTERRUPTED = "the dashboard was stopped during training; train again"


def _runs(data_set: DataSet) -> list[Path]:
    return sorted(data_set.folder.glob(f"training/{'[0-9]' * 6}-*"))


def _prepare(run: Path, data_set: DataSet, rules: Rules, like: OldModel | None) -> None:
    pictures = data_set.copy_to(run / run_files.DATA)
    if like:
        write_whole(run / run_files.LIKE, like.content)
    job = Job(
        task=data_set.task,
        source=shown(data_set.data),
        name=f"{data_set.name} {datetime.now().astimezone():%Y-%m-%d %H.%M}",
        time=timestamp(),
        rules=rules,
        like=like.model if like else None,
        revision=revision_of(pictures),
        pictures={shown(one.paths[0].relative_to(data_set.data)): (one.key, one.source) for one in pictures},
    )
    run_files.write(run / run_files.JOB, job)


def _spawn(run: Path) -> "subprocess.Popen[bytes]":
    """In a session of its own, so that Ctrl-C is the dashboard's to handle. It ends when its input closes."""
    command = [sys.executable, "-P", "-m", f"{__package__}.worker", str(run)]
    with (run / run_files.LOG).open("wb") as log:
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)


def _crash(run: Path, status: int) -> str:
    if status == -signal.SIGKILL:
        return "training was killed, most likely for lack of memory; use fewer or smaller pictures, or a larger machine"
    return f"training broke off with an error of its own; please report it, with {shown(run / run_files.LOG)}"
