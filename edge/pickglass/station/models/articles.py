"""The article that a trigger, the context or a PLC names chooses the model, among those that a station holds."""

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.inspection.pass_rule import may_share_article
from pickglass.mqtt.messages import Context
from pickglass.station.models.index import ModelIndex
from pickglass.station.models.store import ModelStore


class ArticleSelector:
    """For any thread. It needs no key, since it chooses only among models that were made live by one."""

    def __init__(self, model_store: ModelStore) -> None:
        self._model_store = model_store
        self._standing: str | None = None
        self._refused: tuple[ModelIndex, str, Reason] | None = None  # so that a free run does not try on every frame

    def follow(self, standing: Context) -> None:
        """Switches as soon as the standing context names another article, so that the next frame need not wait."""
        if (named := article_of(standing)) != self._standing:
            self._standing = named
            self.model_for(standing)

    def model_for(self, context: Context) -> tuple[Model, Reason | None]:
        """The model to judge with, which is live from now on; or the live one, and why it may not judge."""
        store, named = self._model_store, article_of(context)
        live = store.live  # read once, since a swap may come at any moment
        if may_share_article(named, live.card.article):
            return live, None
        assert named is not None
        if (refused := self._refused) and refused[0] is store.index and refused[1] == named:
            return live, refused[2]
        index = store.index
        try:
            return store.switch_to_article(named), None
        except PickglassError as error:
            reason = Reason("wrong_article", f"wrong article: {error}")
            self._refused = index, named, reason
            return live, reason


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
