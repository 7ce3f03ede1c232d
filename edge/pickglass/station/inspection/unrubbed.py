"""Keeps each lot's picture at 0 rubs, and has its later specimens graded against it. It outlives a restart."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.finding import Finding, reviewed
from pickglass.inspection.model import Model
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, png_bytes, read_picture
from pickglass.mqtt.messages import Context
from pickglass.station.line.context import key_of
from pickglass.station.worker import BACKGROUND, Worker

FOLDER = "unrubbed"
KEPT = 200  # files; the oldest go first
_WAITING_BYTES = 32 << 20

NOT_CLEAN = Reason(
    "bad_reference",
    "the unrubbed piece shows pills or neps, which will not count against its lot; have a grader confirm that it is "
    "unrubbed, or photograph one that is at 0 rubs",
)

log = logging.getLogger(__name__)


class UnrubbedPieces:
    """For the inspection thread. A worker writes the files, each a view's frames one above the other."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / FOLDER
        self._worker = Worker("keeping unrubbed pieces", _WAITING_BYTES, BACKGROUND)
        self._unwritten: dict[Path, Image] = {}
        self._last: tuple[Model, Path, Model] | None = None  # a model, a file, and that model against it

    def graded(self, model: Model, context: Context, frames: Sequence[Image]) -> Finding:
        """The finding against the specimen's own unrubbed picture, or else its lot's, if any."""
        paths = self._paths(context, model.card.lamps) if model.takes_reference else []
        if paths and key_of(context, "rubs") in ("0", "0.0"):
            return self._at_no_rubs(model, paths, frames)
        path = next((path for path in paths if path in self._unwritten or path.exists()), None)
        if path is None:
            return model.inspect(*frames)
        if not (self._last and self._last[0] is model and self._last[1] == path):
            try:
                stacked = self._unwritten.get(path)
                own = np.split(read_picture(path) if stacked is None else stacked, model.card.lamps)
            except (PickglassError, ValueError) as error:
                text = f"the lot's unrubbed picture is damaged ({error}); photograph the piece again at 0 rubs"
                return model.refuse(Reason("bad_reference", text))
            self._last = model, path, model.against(own)
        return self._last[2].inspect(*frames)

    def close(self) -> None:
        """Writes the pictures that still wait."""
        self._worker.close()

    def _at_no_rubs(self, model: Model, paths: Sequence[Path], frames: Sequence[Image]) -> Finding:
        """Against itself any piece is of grade 5, so it passes only if it also does alone."""
        view = frames[: model.card.lamps]
        alone, finding = model.inspect(*frames), model.inspect(*frames, reference=view)
        if finding.verdict == "invalid":
            return alone if alone.verdict == "invalid" else finding
        stacked, self._last = np.concatenate(view), None
        self._unwritten.update(dict.fromkeys(paths, stacked))
        if not self._worker.offer(lambda: self._write(paths, stacked), stacked.nbytes):
            log.warning("an unrubbed picture could not be saved in time, and will be lost at a restart")
        return reviewed(finding, NOT_CLEAN) if finding.verdict == "pass" and alone.verdict != "pass" else finding

    def _paths(self, context: Context, lamps: int) -> list[Path]:
        """The specimen's own file, if one is named, and the lot's."""
        lot, article, specimen = (key_of(context, name) for name in ("lot", "article", "specimen"))
        keys = dict.fromkeys([(lot, article, specimen, lamps), (lot, article, "", lamps)] if lot else [])
        return [self._folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:32]}.png" for key in keys]

    def _write(self, paths: Sequence[Path], stacked: Image) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            content = png_bytes(stacked)
            for path in paths:
                write_whole(path, content)
                if self._unwritten.get(path) is stacked:
                    del self._unwritten[path]
            for path in sorted(self._folder.glob("*.png"), key=lambda path: path.stat().st_mtime)[:-KEPT]:
                path.unlink()
        except (OSError, PickglassError) as error:
            log.warning("an unrubbed picture will be lost at a restart: %s; check %s", error, self._folder)
