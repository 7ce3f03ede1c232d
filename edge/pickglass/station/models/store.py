"""The models that a station holds, which of them is live, and the log of changes.

A model's file is on the disk before one journal transaction names it, so a kill leaves the old model or the new one.
"""

import hashlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.inspection.model_file import Card, read_bytes, unpack
from pickglass.inspection.pass_rule import may_share_article, rule_changes
from pickglass.io.files import write_whole
from pickglass.labels import name_key
from pickglass.mqtt.messages import Change, HeldModel, timestamp
from pickglass.station.config.settings import StationFile
from pickglass.station.line.roll_scale import scale_fault
from pickglass.station.line.suitability import check_suits
from pickglass.station.models.held_files import held_path, load_held
from pickglass.station.models.index import FACT, MOST_ARTICLES, read_index
from pickglass.station.models.starting import starting_model
from pickglass.station.models.untaught import is_untaught
from pickglass.station.storage.disk import Disk
from pickglass.station.storage.journal_format import Event
from pickglass.station.storage.recorder import ResultRecorder
from pickglass.tasks import load, load_bytes

log = logging.getLogger(__name__)

CHANGES_IN_STATUS = 20
ARTICLE = "article"  # in the change log, the verb of a switch that a named article caused


class ModelStore:
    """Any thread may change it, and read `live`, `candidate`, `index` and `changes`."""

    def __init__(
        self, settings: StationFile, recorder: ResultRecorder, disk: Disk, scales: Sequence[float | None]
    ) -> None:
        """`scales` are the cameras' millimetres per pixel. `live` and `candidate` are at the first."""
        self._settings, self._recorder, self._scales, self._mm_per_px = settings, recorder, scales, scales[0]
        self.lock = threading.RLock()  # held over a change, and over the checks that lead to it
        self.on_change: Callable[[], None] = lambda: None
        self._disk, self.index = disk, read_index(recorder.journal)
        self._protect_files()
        self.changes = recorder.journal.changes(CHANGES_IN_STATUS)
        self.candidate: Model | None = None
        start = starting_model(settings, recorder.journal)
        self._make_live(self._for_cameras(start.model))
        self.warning = start.warning
        if start.from_file and settings.model:
            self.store(self.live, read_bytes(settings.model))
            self.switch("file", self.live, None, settings.model.name)
            self.warning = start.warning
        if self.index.candidate:
            try:
                self.candidate = self.open(self.index.candidate)
            except PickglassError as error:
                log.warning("the candidate does not run: %s", error)

    @property
    def live(self) -> Model:
        """The model that judges now."""
        return self._live[0]

    @property
    def previous(self) -> str | None:
        """Where `rollback` leads. If an earlier model stands in for the last, that makes it the live one for good."""
        history = self.index.history
        if history and history[-1] != self.live.sha256:
            return self.live.sha256
        if len(history) < 2:
            return None
        # A model that its article chose has replaced none, and going back would leave that article without a model.
        articles, was_chosen = self.index.article_keys(), bool(self.changes) and self.changes[-1].verb == ARTICLE
        return None if was_chosen and articles.get(history[-2]) != articles.get(history[-1]) else history[-2]

    def name_of(self, sha256: str) -> str:
        """The name under which a model was deployed; "" if it is not held."""
        return next((held.name for held in self.index.held if held.model == sha256), "")

    def with_labels(self, held: HeldModel) -> HeldModel:
        """The first release's index lacks the labels, so they are read from the file."""
        card = None if held.labels else self._card(held.model)
        return structs.replace(held, labels=card.labels) if card else held

    def predecessors(self, model: Model) -> Iterator[tuple[str, Card]]:
        """The hashes and cards of the models whose pass rule this one would replace.

        They are the live model, unless it is for another article, and the last one that ran for this model's article.
        """
        article = model.card.article
        if is_untaught(self.live):
            return
        if may_share_article(self.live.card.article, article):
            yield self.live.sha256, self.live.card
        same = [h.model for h in self.index.held if article and h.article and name_key(h.article) == name_key(article)]
        proven = [sha256 for sha256 in same if sha256 != self.index.candidate]
        if proven and self.live.sha256 not in same and (card := self._card(proven[-1])):
            yield proven[-1], card

    def examine(self, content: bytes, name: str) -> Model:
        """Checks a model whole, and against the optics and the roll."""
        model, articles = self._scaled(load_bytes(content, name), self.live), self.index.in_force()
        if len(articles) >= MOST_ARTICLES and model.card.article and name_key(model.card.article) not in articles:
            raise PickglassError(
                f"it holds the models of {MOST_ARTICLES} articles already", "give the station a new state folder"
            )
        return model

    def store(self, model: Model, content: bytes) -> None:
        """Writes the model's file. The next change removes it, unless it names it."""
        path = held_path(self._settings.state_dir, model.sha256)
        with suppress(OSError):  # write_whole names the cause
            path.parent.mkdir(exist_ok=True)
        write_whole(path, content)

    def content_of(self, sha256: str) -> bytes:
        """A held model's file."""
        self._check_held(sha256)
        return read_bytes(held_path(self._settings.state_dir, sha256))

    def open(self, sha256: str, *, going_back: bool = False) -> Model:
        """A held model, checked again."""
        self._check_held(sha256)
        model = load_held(self._settings, sha256)
        # It may go back to the scale that the station was set up with, even if the live model has left that.
        if going_back and self._settings.model:
            with suppress(PickglassError):
                return self._scaled(model, load(self._settings.model, savable=False))
        return self._scaled(model, self.live)

    def switch(self, verb: str, model: Model, key: str | None, name: str | None = None) -> None:
        """Makes a model live from the next frame on."""
        history = self.index.history
        before = self._card(history[-1]) if verb == "file" and history else self.live.card
        if is_untaught(self.live):
            before = None
        if verb == "rollback":
            history = history[:-1]
        # Models that the station could not start with are no place to go back to.
        anchor = model.sha256 if verb == "rollback" else self.live.sha256
        while verb != "file" and anchor in history[:-1] and history[-1] != anchor:
            history = history[:-1]
        if history[-1:] != [model.sha256]:
            history = [*history, model.sha256]
        candidate = None if self.index.candidate == model.sha256 else self.index.candidate
        self._record(
            verb, self._entry_for(model, name), key, history=history, candidate=candidate, file=self._file_now()
        )
        self._make_live(model)
        self.candidate, self.warning = self.candidate if candidate else None, None
        for change in rule_changes(before, model.card) if before else []:
            log.warning("the pass rule is %s: %s", "looser" if change.is_looser else "stricter", change.text)
        self.on_change()

    def live_for(self, article: str | None) -> Model | None:
        """The live model, if it may judge that article.

        One that names no article stands in for the article that it took over from, and for any without a model.
        """
        live, waiting = self._live
        if live.card.article is None and article and name_key(article) in waiting:
            return None
        return live if may_share_article(article, live.card.article) else None

    def fault_of(self, article: str | None) -> PickglassError | None:
        """Why no model can judge that article, if the station holds none."""
        if article is None or self.live_for(article) or name_key(article) in self.index.in_force():
            return None
        return PickglassError(
            f"the model was taught for {self.live.card.article!r}, and the station holds none for {article!r}",
            "correct the name, or teach that article and deploy its model",
        )

    def switch_to_article(self, article: str) -> Model:
        """Makes the model that is in force for an article the live one, or raises PickglassError."""
        with self.lock:
            if live := self.live_for(article):  # another camera's frame came first
                return live
            if fault := self.fault_of(article):
                raise fault
            model = self.open(self.index.in_force()[name_key(article)])
            self._record(ARTICLE, self._entry_for(model, None), None, history=self.index.history_for(article))
            self._make_live(model)
        self.on_change()
        return model

    def nominate(self, model: Model, key: str, name: str) -> None:
        """Runs a model beside the live one."""
        self._record("shadow", self._entry_for(model, name), key, candidate=model.sha256)
        self.candidate = model
        self.on_change()

    def drop(self, key: str) -> None:
        """Ends the candidate's shadow run. `key` names who signed the request."""
        self._record("drop", next(h for h in self.index.held if h.model == self.index.candidate), key, candidate=None)
        self.candidate = None
        self.on_change()

    def _make_live(self, model: Model) -> None:
        self._live = model, self.index.waiting_articles()  # one assignment, since cameras read it without the lock

    def _protect_files(self) -> None:
        """Names the files that must survive the deletion of the state folder, the latest used last."""
        in_order = sorted(self.index.held, key=lambda held: held.model == self.index.candidate)
        self._disk.models = [held_path(self._settings.state_dir, held.model) for held in in_order]

    def _check_held(self, sha256: str) -> None:
        if not any(held.model == sha256 for held in self.index.held):
            raise PickglassError(f"the station does not hold the model {sha256[:12]}", "deploy it")

    def _scaled(self, model: Model, running: Model) -> Model:
        if not self._mm_per_px and (fault := scale_fault(self._settings.roll, model, running)):
            raise fault
        return self._for_cameras(model)

    def _for_cameras(self, model: Model) -> Model:
        check_suits(self._settings, model, self._mm_per_px)
        for scale in self._scales[1:]:
            model.at_scale(scale)  # raises if that camera's optics do not suit it
        return model.at_scale(self._mm_per_px)

    def _card(self, sha256: str) -> Card | None:
        try:
            return unpack(read_bytes(held_path(self._settings.state_dir, sha256)), sha256).card
        except PickglassError:
            return None

    def _entry_for(self, model: Model, name: str | None) -> HeldModel:
        name = name or self.name_of(model.sha256)
        card = model.card
        return HeldModel(model=model.sha256, name=name, task=card.task, article=card.article, labels=card.labels)

    def _file_now(self) -> str | None:
        """An edit of the model file that came before this change must not undo it at the next start."""
        try:
            return hashlib.sha256(read_bytes(self._settings.model)).hexdigest() if self._settings.model else None
        except PickglassError:
            return self.index.file

    def _record(self, verb: str, subject: HeldModel, key: str | None, **fields: object) -> None:
        before = self.index.history[-1] if self.index.history else None
        held = [subject if other.model == subject.model else other for other in self.index.held]
        if verb not in ("shadow", "drop"):
            held = [*(other for other in held if other is not subject), subject]
        elif subject not in held:  # so that `use ARTICLE` does not take a candidate for the article's latest model
            held = [subject, *held]
        index = structs.replace(self.index, held=held, **fields).trimmed(self._settings.updates.keep_models)
        change = Change(time=timestamp(), verb=verb, model=subject.model, name=subject.name, previous=before, key=key)
        events = [Event(change.time, "change", msgspec.json.encode(change))]
        facts = {FACT: msgspec.json.encode(index).decode()}
        try:
            self._recorder.with_room(lambda: self._recorder.journal.write((), events, facts))
        except (sqlite3.Error, OSError) as error:
            raise PickglassError(f"cannot log the change of model: {error}", "check the station's disk") from error
        self.index, self.changes = index, [*self.changes, change][-CHANGES_IN_STATUS:]
        self._protect_files()
        log.info("%s: model %s %r%s", verb, subject.model[:12], subject.name, f", signed by {key}" if key else "")
        if verb == ARTICLE:  # it drops no model, and frames are waiting for it
            return
        wanted = {held_path(self._settings.state_dir, other.model) for other in index.held}
        with suppress(OSError):
            for path in set(held_path(self._settings.state_dir, subject.model).parent.iterdir()) - wanted:
                path.unlink()
