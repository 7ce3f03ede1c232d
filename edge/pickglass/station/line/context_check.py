"""Finds what is amiss with the standing context, for the alarms and for whoever sets it."""

from collections.abc import Iterator

from pickglass.codes import AlarmCode
from pickglass.mqtt.messages import ContextRequest, ContextResponse
from pickglass.station.config.line_settings import RollSettings
from pickglass.station.line.context import StandingContext
from pickglass.station.line.roll_terms import misspelt_keys, terms_of
from pickglass.station.models.articles import article_of
from pickglass.station.models.store import ModelStore


class ContextCheck:
    """A wrong name is set all the same: the cloth has changed, and must not go on under the last roll's."""

    def __init__(self, context: StandingContext, roll: RollSettings | None, model_store: ModelStore) -> None:
        self._context, self._roll, self._model_store = context, roll, model_store

    def alarms(self) -> dict[AlarmCode, str]:
        """Why every frame is `invalid` under the context as it stands."""
        keys, alarms = self._context.keys, dict[AlarmCode, str]()
        if fault := self._model_store.fault_of(article_of(keys)):
            alarms["article"] = str(fault)
        if self._roll and (problem := terms_of(self._roll, keys).problem):
            alarms["context"] = problem.text
        return alarms

    def serve(self, request: ContextRequest) -> Iterator[ContextResponse]:
        """Sets the context on the link's thread, so that it holds for the very next trigger."""
        self._context.update(request.context)
        keys = self._context.keys
        warnings = [*self.alarms().values(), *(misspelt_keys(request.context) if self._roll else [])]
        return iter([ContextResponse(transaction=request.transaction, ok=True, context=keys, warnings=warnings)])
