"""What the tuning screen shows: a station's live model, and what a tuned one would say of its kept pictures."""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from msgspec import Struct

from pickglass.dashboard.page_words import in_page_words
from pickglass.dashboard.picture_cache import views_of
from pickglass.dashboard.services import Services
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.history import database
from pickglass.inspection.model_file import Card
from pickglass.io.pictures import Image, decode_picture
from pickglass.labels import Labels
from pickglass.mqtt.client import NoAnswer
from pickglass.mqtt.messages import Result
from pickglass.tasks.tuning import Tuned, Tuner, Tuning
from pickglass.tasks.tuning_trials import is_for, judged_again

MAX_PICTURES = 60
MAX_PIXELS = 40_000_000  # of one screen's pictures together, so that judging them all takes about a second
MAX_HELD_BYTES = 256 << 20
FETCHING_S = 15  # after this, the screen opens with the pictures that it has
SEARCHED_RESULTS = 3000
HELD_MODELS = 4


class PictureSummary(Struct, frozen=True):
    """A kept picture, and the live model's finding for it."""

    id: str  # its key in the history
    seq: int
    width: int
    height: int
    reviewed_as: str | None
    finding: Finding


class Subject(Struct, frozen=True):
    """A station's live model, as the screen starts from it."""

    model: str
    name: str
    labels: Labels
    settings: Tuning  # those that apply
    mm_per_px: float | None  # the model's
    camera_mm_per_px: float | None
    pictures: list[PictureSummary]


class Preview(Struct, frozen=True):
    """A tuned model."""

    model: str
    changes: list[tuple[str, bool]]  # in words, and whether it is looser
    notes: list[str]
    findings: dict[str, Finding]  # by the picture's key. One that can no longer be had is left out


class KeptPicture(NamedTuple):
    """A result with its pictures."""

    result: Result
    frames: list[Image]


class TuningPreviews:
    """Thread-safe. Each method may ask a station, and raises PickglassError if it cannot do its work."""

    def __init__(self, services: Services) -> None:
        self._services, self._lock = services, threading.Lock()
        self._pictures: OrderedDict[str, KeptPicture] = OrderedDict()
        self.tuner = lru_cache(HELD_MODELS)(self._tuner)

    def subject(self, station: str) -> Subject:
        """The live model, with the latest kept pictures: as many that passed as did not, if there are enough."""
        status = self._services.monitor.live_statuses().get(station)
        if status is None:
            raise PickglassError(f"{station[:80]} is not running", "start it, and try again")
        if not status.model:
            raise PickglassError(f"{station} has no model yet", "teach it one first")
        tuner = self.tuner(station, status.model)
        card, deadline, pixels = tuner.model.card, time.monotonic() + FETCHING_S, 0
        pictures, scale = list[PictureSummary](), None
        for entry in self._candidates(station, card):
            if len(pictures) == MAX_PICTURES or pixels > MAX_PIXELS or time.monotonic() > deadline:
                break
            if kept := self.picture(entry.key):
                height, width = kept.frames[0].shape[:2]
                finding = judged_again(tuner.model, *kept)
                pictures.append(PictureSummary(entry.key, kept.result.seq, width, height, entry.reviewed_as, finding))
                pixels, scale = pixels + width * height * len(kept.frames), scale or kept.result.mm_per_px
        pictures.sort(key=lambda picture: -picture.seq)
        return Subject(status.model, status.model_name, card.labels, tuner.settings, card.mm_per_px, scale, pictures)

    def preview(self, tuned: Tuned, pictures: dict[str, KeptPicture]) -> Preview:
        """It asks no station."""
        findings = {key: judged_again(tuned.model, *kept) for key, kept in pictures.items()}
        changes, notes = [(text, way) for text, way in tuned.changes], list(map(in_page_words, tuned.notes))
        return Preview(tuned.model.sha256, changes, notes, findings)

    def pictures(self, keys: Sequence[str]) -> dict[str, KeptPicture]:
        """Those that can still be had."""
        return {key: kept for key in keys if (kept := self.picture(key))}

    def picture(self, key: str) -> KeptPicture | None:
        """None if it has made way for newer ones."""
        if not (kept := self._pictures.get(key) or self._fetched(key)):
            return None
        with self._lock:
            self._pictures[key] = kept
            self._pictures.move_to_end(key)
            while sum(frame.nbytes for one in self._pictures.values() for frame in one.frames) > MAX_HELD_BYTES:
                self._pictures.popitem(last=False)
        return kept

    def _tuner(self, station: str, model: str) -> Tuner:
        content = self._services.client.model_file(self._services.monitor.station(station).name, model)
        tuner = Tuner(content, "this model")
        if tuner.model.sha256 != model:
            raise PickglassError(f"{station} sent another model than was asked for", "try again")
        return tuner

    def _fetched(self, key: str) -> KeptPicture | None:
        try:
            result = self._services.reviews.find(key).result
            files = [self._services.pictures.read(result, view) for view in views_of(result)]
            return KeptPicture(result, [decode_picture(file, f"picture {result.seq}") for file in files])
        except NoAnswer:
            raise
        except PickglassError:
            return None

    def _candidates(self, station: str, card: Card) -> list[database.Entry]:
        with database.reading(self._services.history.path) as connection:
            stopped = database.latest(connection, station, SEARCHED_RESULTS, not_passed=True)
            latest = database.latest(connection, station, SEARCHED_RESULTS)
        passed = (entry for entry in latest if entry.result.verdict == "pass")
        both = ((entry for entry in own if is_for(card, entry.result)) for own in (stopped, passed))
        return list(islice(filter(None, chain.from_iterable(zip_longest(*both))), 2 * MAX_PICTURES))
