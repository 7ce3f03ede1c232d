"""The model whose rules a new one keeps, and those rules as the page's fields."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from pickglass.dashboard.deployment import Deployment
from pickglass.dashboard.teaching.run_files import Rules
from pickglass.errors import PickglassError
from pickglass.inspection.model_file import Card
from pickglass.inspection.pass_rule import mask_of, may_share_article, options_like, rule_in_words
from pickglass.labels import Flaws, name_key
from pickglass.mqtt.client import StationClient
from pickglass.mqtt.deploy import fetch_models


class BaseModel(Struct, frozen=True):
    """A station's model that a new one can be trained like."""

    model: str
    name: str
    rule: str  # in words
    rules: dict[str, Any]


def base_model(
    client: StationClient, deployment: Deployment, station: str, task: str, article: str | None
) -> BaseModel | None:
    """The live model; or, while that is for another article than this, the last that ran for this one."""
    state = fetch_models(client, station, "")
    suited = [
        held for held in state.held if held.task == task and not (state.shadow and state.shadow.model == held.model)
    ]
    live = [held for held in suited if held.model == state.live and may_share_article(held.article, article)]
    own = [held for held in suited if article and held.article and name_key(held.article) == name_key(article)]
    if not (live or own):
        return None
    held = (live or own)[-1]
    card = deployment.card(station, held.model)
    return BaseModel(held.model, held.name, rule_of(card), fields_of(card))


def fields_of(card: Card) -> dict[str, Any]:
    """The model's values for the fields of `Rules`."""
    options: dict[str, Any] = {"article": card.article}
    with suppress(PickglassError):  # a rule that no option gives; training says so
        options = options_like(card)
    options["mm_per_px"] = card.mm_per_px
    return {name: options[name] for name in Rules.__struct_fields__ if options.get(name) is not None}


def rule_of(card: Card) -> str:
    """What passes, as a phrase."""
    words = rule_in_words(card.labels)
    if isinstance(card.labels, Flaws) and not card.labels.per_100m and (share := fields_of(card).get("false_alarms")):
        words += f" (set so that about {100 * share:.2g}% of good pictures fail)"
    return words + ("" if mask_of(card) is None else ", and leaves out what its mask covers")
