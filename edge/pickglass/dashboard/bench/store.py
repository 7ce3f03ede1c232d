"""Jobs on the disk: a numbered folder each, with `job.json` and the pictures. A file is only ever replaced whole."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from pickglass.dashboard.bench.job import FORMAT, Job, checked
from pickglass.dashboard.bench.photograph import Photograph
from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, jpeg_bytes, png_bytes, read_picture
from pickglass.labels import name_key
from pickglass.reports.bench_grades import Terms

FOLDER_NAME = "bench"
_JOB_FILE = "job.json"
_PREVIEW_SIDE, _PREVIEW_QUALITY = 1600, 92  # a choice: enough for half of a large screen


class _Version(msgspec.Struct):
    format: int


class JobStore:
    """Thread-safe. A change is on the disk before its method returns."""

    def __init__(self, state_dir: Path) -> None:
        self._root = state_dir / FOLDER_NAME
        self._lock = threading.Lock()

    def folder(self, number: int) -> Path:
        """Of one job."""
        return self._root / f"{number:06}"

    def numbers(self) -> list[int]:
        """Of all jobs, the newest first."""
        names = (path.parent.name for path in self._root.glob(f"*/{_JOB_FILE}"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def read(self, number: int) -> Job:
        """A copy, which the caller may change."""
        path = self.folder(number) / _JOB_FILE
        try:
            content = path.read_bytes()
            if (version := msgspec.json.decode(content, type=_Version).format) > FORMAT:
                raise PickglassError(f"{path} has format version {version}, not {FORMAT}", "upgrade Pickglass")
            return msgspec.structs.replace(msgspec.json.decode(content, type=Job), number=number)
        except FileNotFoundError:
            raise PickglassError(f"there is no job {number}", "choose one from the list") from None
        except (OSError, ValueError, msgspec.MsgspecError) as error:
            raise PickglassError(f"cannot read {path}: {error}", "restore it from a backup") from error

    def read_all(self) -> tuple[list[Job], list[str]]:
        """The jobs, the newest first, and what is wrong with those that cannot be read."""
        jobs, problems = [], []
        for number in self.numbers():
            try:
                jobs.append(self.read(number))
            except PickglassError as error:
                problems.append(str(error))
        return jobs, problems

    def create(self, terms: Terms, by: str, token: str) -> Job:
        """A request that is repeated with its `token` gives the same job."""
        with self._lock:
            jobs = self.read_all()[0]
            if repeated := next((job for job in jobs if token in job.tokens), None):
                return repeated
            job = Job(number=max(self.numbers(), default=0) + 1, terms=checked(terms), tokens=[token])
            _check_lot(job, jobs)
            job.note(by, "Began the job")
            try:
                self.folder(job.number).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                cause = f"cannot make a folder in {self._root}: {error.strerror}"
                raise PickglassError(cause, "check that it is writable and has space") from error
            return self._write(job)

    def change(self, number: int, token: str, action: Callable[[Job], None]) -> Job:
        """Applies `action` unless that `token` was served before. If it raises, nothing is changed."""
        with self._lock:
            job = self.read(number)
            if token in job.tokens:
                return job
            lot = job.terms.lot
            action(job)
            if job.terms.lot != lot:
                _check_lot(job, self.read_all()[0])
            job.tokens.append(token)
            return self._write(job)

    def frame_path(self, number: int, photograph_id: str, frame: int, *, preview: bool = False) -> Path:
        """A PNG file, or with `preview` a smaller JPEG."""
        return self.folder(number) / f"{photograph_id}-{frame}.{'jpg' if preview else 'png'}"

    def save_frames(self, number: int, photograph: Photograph, frames: Sequence[Image]) -> None:
        """Call it before the job names the photograph."""
        for index, frame in enumerate(frames):
            write_whole(self.frame_path(number, photograph.id, index), png_bytes(frame))
            preview = jpeg_bytes(frame, _PREVIEW_SIDE, _PREVIEW_QUALITY)
            write_whole(self.frame_path(number, photograph.id, index, preview=True), preview)

    def frames(self, number: int, photograph: Photograph) -> list[Image]:
        """All that were saved."""
        return [read_picture(self.frame_path(number, photograph.id, index)) for index in range(photograph.frames)]

    def _write(self, job: Job) -> Job:
        write_whole(self.folder(job.number) / _JOB_FILE, msgspec.json.encode(job))
        return job


def _check_lot(job: Job, jobs: Sequence[Job]) -> None:
    """A station files its results and its unrubbed pieces by lot, so two jobs of one lot would mix theirs."""
    for other in jobs:
        results = (cell.photograph.result for cell in other.cells if cell.photograph)
        lots = {other.terms.lot, *(result.context.get("lot") for result in results if result)}
        if other.number != job.number and name_key(job.terms.lot) in map(name_key, lots):
            raise PickglassError(
                f"job {other.number} has the lot {job.terms.lot!r} already",
                f"go on with that job, or name this test apart, as in {job.terms.lot + '-2'!r}",
            )
