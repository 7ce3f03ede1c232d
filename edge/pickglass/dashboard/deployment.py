"""Changing a station's model from the pages: shadow, make live, drop and roll back."""

from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pickglass.dashboard.monitor import StationMonitor
from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.inspection.pass_rule import loosening, may_share_article, rule_in_words
from pickglass.mqtt import signing
from pickglass.mqtt.client import Refused, StationClient
from pickglass.mqtt.deploy import ModelDeployer, fetch_models
from pickglass.mqtt.messages import Change, HeldModel, ModelsResponse, Shadow, Text

NO_KEY = (
    "this dashboard was given no key, so it cannot change a model",
    "start it with --key, or use `pickglass deploy`",
)
_CACHED_CARDS = 16


class Seen(Struct, frozen=True):
    """The hashes of the models that a person was shown. Empty: there was none."""

    live: Text
    candidate: Text


class Order(Struct, frozen=True, kw_only=True):
    """A person's wish for a station. `deploy` and `shadow` come with a model file."""

    station: Text
    verb: Literal["deploy", "shadow", "promote", "drop", "rollback"]
    by: Annotated[str, Meta(max_length=64)]
    seen: Seen
    accepted: str | None = None  # the `looser` of an earlier answer, which the person has read


class Answer(Struct, frozen=True):
    """What came of an order."""

    seen: Seen  # as they are now
    looser: str | None = None  # nothing was changed, since more would pass: in what way


class ModelSummary(Struct, frozen=True):
    """A held model, in words."""

    model: str
    name: str
    task: str
    article: str | None
    rule: str


class StationModels(Struct, frozen=True, kw_only=True):
    """What the page shows of a station's models."""

    cannot_sign: str | None
    seen: Seen
    live: ModelSummary | None
    previous: ModelSummary | None
    candidate: ModelSummary | None
    shadow: Shadow | None
    changes: list[Change]  # the latest first


class Deployment:
    """Each method asks the station, so it belongs on the station pool. Each raises PickglassError if it cannot."""

    def __init__(self, monitor: StationMonitor, client: StationClient, secret_key: bytes | None) -> None:
        self._monitor, self._client, self._secret_key = monitor, client, secret_key
        self.card = lru_cache(_CACHED_CARDS)(self._card)

    def models(self, station: str) -> StationModels:
        """The live, previous and shadow models, and the change log."""
        status = self._monitor.live_statuses().get(station)
        if status is None:
            raise PickglassError(f"{station[:80]} is not running", "start it, and its models will show here")
        state = fetch_models(self._client, station, "")
        held, seen = {one.model: _summary(one) for one in state.held}, _seen(state)
        return StationModels(
            cannot_sign=None if self._secret_key else str(PickglassError(*NO_KEY)),
            seen=seen,
            live=held.get(state.live),
            previous=held.get(state.previous or ""),
            candidate=held.get(seen.candidate),
            shadow=state.shadow,
            changes=status.changes[::-1],
        )

    def carry_out(self, order: Order, content: bytes = b"", name: str = "") -> Answer:
        """Changes nothing if the station's models are not those seen, or more would pass than was accepted."""
        if self._secret_key is None:
            raise PickglassError(*NO_KEY)
        by = order.by.strip()
        if not by or not by.isprintable():
            raise PickglassError("the change log must say who made the change", "fill in your name")
        if bool(content) != (order.verb in ("deploy", "shadow")):
            raise PickglassError(f"{order.verb} cannot be asked for in this way", "load the page again")
        station = self._monitor.station(order.station).name
        deployer = ModelDeployer(self._client, self._secret_key, station, by=by, check=lambda now: _check(order, now))
        if order.verb == "rollback":
            looser = self._loosening_of_rollback(order)
        else:
            looser = _sent(deployer, order.verb, content, name)
        if looser and looser != order.accepted:
            return Answer(order.seen, looser)
        if order.verb == "rollback":
            deployer.rollback()
        elif looser:
            _sent(replace(deployer, allow_looser=True), order.verb, content, name)
        return Answer(_seen(fetch_models(self._client, station)))

    def _card(self, station: str, model: str) -> model_file.Card:
        return model_file.unpack(self._client.model_file(station, model), f"the model {model[:12]}").card

    def _loosening_of_rollback(self, order: Order) -> str | None:
        """A station goes back without asking, so here the dashboard compares the two rules itself."""
        _check(order, state := fetch_models(self._client, order.station))
        if state.previous is None:
            return None
        live, previous = (self.card(order.station, model) for model in (state.live, state.previous))
        looser = may_share_article(live.article, previous.article) and loosening(live, previous)
        return f"{signing.LOOSER} the live model: {looser}" if looser else None


def _sent(deployer: ModelDeployer, verb: str, content: bytes, name: str) -> str | None:
    """None if the station took it; or else how its rule is looser."""
    try:
        if content:
            deployer.upload(verb, content, name[-100:])
        else:
            deployer.settle(verb)
    except Refused as refusal:
        if not refusal.cause.startswith(signing.LOOSER):
            raise
        return refusal.cause.rpartition("; ")[0]  # without the remedy, which is for the command line
    return None


def _check(order: Order, state: ModelsResponse) -> None:
    if _seen(state) != order.seen:
        raise PickglassError(
            f"the models of {order.station} have changed since you looked, so nothing was done",
            "read what has changed, then try again",
        )


def _seen(state: ModelsResponse) -> Seen:
    return Seen(state.live, state.shadow.model if state.shadow else "")


def _summary(held: HeldModel) -> ModelSummary:
    return ModelSummary(
        held.model, held.name, held.task, held.article, rule_in_words(held.labels) if held.labels else ""
    )
