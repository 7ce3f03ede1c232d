"""Changing a station's model from afar: the sender's side of the signed requests."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from pickglass.mqtt import signing
from pickglass.mqtt.client import NoAnswer, Refused, StationClient
from pickglass.mqtt.messages import (
    MAX_PIECE_BYTES,
    ChangeResponse,
    HeldModel,
    ModelsRequest,
    ModelsResponse,
    SignedRequest,
    UploadRequest,
)

_SPARE_BYTES = 200  # for the transaction, and a topic with a long station name
_TRIES = 3


def fetch_models(client: StationClient, station: str, match: str | None = None) -> ModelsResponse:
    """The station's live, previous and shadow models. `match` lists held ones too, as in ModelsRequest."""
    return client.call(station, "models", ModelsRequest(match=match), ModelsResponse)


def held_model(client: StationClient, station: str, model: str) -> HeldModel | None:
    """What the station says of the model with that hash."""
    return next((held for held in fetch_models(client, station, model).held if held.model == model), None)


@dataclass(frozen=True)
class ModelDeployer:
    """Sends signed changes of model to one station.

    Each method returns the hash of the model that it concerned, or raises Refused or NoAnswer.
    """

    client: StationClient
    secret_key: bytes
    station: str
    allow_looser: bool = False  # the station may take a model whose pass rule lets more pass
    by: str = ""  # the person for whom the key signs, for the change log
    # It may raise, to stop a change. Any signed change spends the challenge, so none can come between it and this one.
    check: Callable[[ModelsResponse], None] = lambda state: None

    def upload(self, verb: str, content: bytes, name: str) -> str:
        """`deploy` or `shadow`, in pieces that fit the broker's packet limit."""
        model = hashlib.sha256(content).hexdigest()

        def send(state: ModelsResponse) -> None:
            signed = msgspec.structs.asdict(self._signed(verb, model, name, state))

            def piece(offset: int, data: bytes) -> UploadRequest:
                return UploadRequest(**signed, name=name, size=len(content), offset=offset, data=data)

            room = self.client.payload_limit - len(msgspec.json.encode(piece(len(content), b""))) - _SPARE_BYTES
            length = max(1, min(room * 3 // 4, MAX_PIECE_BYTES))  # JSON holds bytes in base 64
            for offset in range(0, len(content) or 1, length):
                self.client.call(self.station, verb, piece(offset, content[offset : offset + length]), ChangeResponse)

        self._send_with_retries(verb, model, fetch_models(self.client, self.station), send)
        return model

    def rollback(self) -> str:
        """Returns to the previous model."""
        state = fetch_models(self.client, self.station)
        if state.previous is None:
            raise Refused("it has no earlier model", "choose one with `pickglass use`, or deploy one")
        return self._send_order("rollback", state.previous, state)

    def use(self, match: str) -> str:
        """By name, article or the start of the hash. Of several with one name or article, the latest used."""
        state = fetch_models(self.client, self.station, match)
        if not state.held:
            raise Refused(f"it holds no model called {match!r}", "list them with `pickglass models`, or deploy it")
        if sum(held.model.startswith(match.lower()) for held in state.held) > 1:
            raise Refused(f"several of its models begin with {match}", "give more of the hash")
        # A candidate is on trial: it goes live by `promote`, or by its own name or hash.
        proven = [held for held in state.held if state.shadow is None or held.model != state.shadow.model]
        return self._send_order("use", (proven or state.held)[-1].model, state)

    def settle(self, verb: str) -> str:
        """`promote` or `drop` the candidate."""
        state = fetch_models(self.client, self.station)
        if state.shadow is None:
            raise Refused("it has no candidate", "send one with `pickglass deploy --shadow`")
        return self._send_order(verb, state.shadow.model, state)

    def _send_order(self, verb: str, model: str, state: ModelsResponse) -> str:
        def send(state: ModelsResponse) -> None:
            self.client.call(self.station, verb, self._signed(verb, model, "", state), ChangeResponse)

        self._send_with_retries(verb, model, state, send)
        return model

    def _send_with_retries(
        self, verb: str, model: str, state: ModelsResponse, send: Callable[[ModelsResponse], None]
    ) -> None:
        """After a lost answer, asks what the station runs, and sends the request again only if it did not act."""
        for _ in range(_TRIES - 1):
            with suppress(NoAnswer):
                return send(state)
            state = fetch_models(self.client, self.station)
            candidate = state.shadow and state.shadow.model
            if {"shadow": candidate == model, "drop": candidate != model}.get(verb, state.live == model):
                return None
        return send(state)

    def _signed(self, verb: str, model: str, name: str, state: ModelsResponse) -> SignedRequest:
        self.check(state)
        order = signing.Order(verb, self.station, model, name, state.challenge, self.allow_looser, self.by)
        key, signature = signing.sign(order, self.secret_key)
        return SignedRequest(model=model, challenge=state.challenge, key=key, signature=signature, by=self.by)
