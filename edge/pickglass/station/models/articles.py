"""The article that a trigger, the context or a PLC names chooses the model, among those that a station holds."""

import time
from typing import NamedTuple

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.inspection.pass_rule import may_share_article
from pickglass.labels import name_key
from pickglass.mqtt.messages import Context
from pickglass.station.models.index import ModelIndex
from pickglass.station.models.store import ARTICLE, ModelStore

RETRY_S = 2.0  # after which a model that could not be made live is tried again, as the disk may have recovered


class _Refusal(NamedTuple):
    held: ModelIndex
    article: str
    until: float
    reason: Reason


class ArticleSelector:
    """For one camera's thread. It needs no key, since it chooses only among models that were made live by one."""

    def __init__(self, model_store: ModelStore) -> None:
        self._model_store = model_store
        self._standing: str | None = None
        self._last: Model | None = None  # that it chose
        self._refused: _Refusal | None = None  # so that a free run does not try on every frame

    def follow(self, standing: Context) -> None:
        """Switches as soon as the standing context names another article, so that the next frame need not wait."""
        if (named := article_of(standing)) != self._standing:
            self._standing = named
            self.model_for(standing)

    def model_for(self, context: Context) -> tuple[Model, Reason | None]:
        """The model to judge with; or the live one, and why it may not judge."""
        store, named = self._model_store, article_of(context)
        if model := store.live_for(named):
            self._last = model
            return model, None
        assert named is not None
        if self._last and self._lags_behind(self._last, named):
            return self._last, None
        index, refused = store.index, self._refused
        if refused and refused.held is index and refused.article == named and time.monotonic() < refused.until:
            return store.live, refused.reason
        try:
            self._last = store.switch_to_article(named)
        except PickglassError as error:
            reason = Reason("wrong_article", f"wrong article: {error}")
            self._refused = _Refusal(index, named, time.monotonic() + RETRY_S, reason)
            return store.live, reason
        return self._last, None

    def _lags_behind(self, last: Model, named: str) -> bool:
        """Whether another camera has gone on to the next article. This one's older frames must not switch back."""
        store = self._model_store
        was_switched = bool(store.changes) and store.changes[-1].verb == ARTICLE
        return was_switched and store.index.in_force().get(name_key(named)) == last.sha256


def article_of(context: Context) -> str | None:
    """The article that a context names, if any."""
    return str(value).strip() or None if (value := context.get("article")) is not None else None


def wrong_article(context: Context, model: Model) -> Reason | None:
    """Why a picture that this model has already judged may not be filed under that context."""
    if may_share_article(named := article_of(context), model.card.article):
        return None
    return Reason(
        "wrong_article",
        f"wrong article: it was judged as {model.card.article!r} before {named!r} was named; run it through again",
    )
