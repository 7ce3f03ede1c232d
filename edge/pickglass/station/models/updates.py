"""Signed requests that change a station's model. They run on one thread, away from inspection."""

import hashlib
import secrets
import time
from collections.abc import Iterator

from msgspec import structs

from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.inspection.model_file import MAX_BYTES
from pickglass.inspection.pass_rule import loosening
from pickglass.labels import name_key
from pickglass.mqtt import signing
from pickglass.mqtt.messages import ChangeResponse, ModelsRequest, ModelsResponse, SignedRequest, UploadRequest
from pickglass.station.config.settings import StationFile
from pickglass.station.models.shadow import ShadowRun
from pickglass.station.models.store import ModelStore

CHALLENGE_LIFE_S = 600.0  # on the monotonic clock; it bounds how long a withheld request stays good
_CHALLENGE_REUSE_S = 60.0  # so that asking for many cannot push out one that is in use
_SHORTEST_HASH = 4


class UpdateHandler:
    """Serves `models` and the signed verbs. A challenge that is good for one change prevents replay."""

    def __init__(self, settings: StationFile, model_store: ModelStore, shadow_run: ShadowRun) -> None:
        self._station, self._model_store, self._shadow_run = settings.station, model_store, shadow_run
        keys = {signing.read_public_key(path): path for path in settings.updates.trusted_keys}
        self._trusted = {key: f"{path.stem} {signing.fingerprint(key)}" for key, path in keys.items()}
        self._challenges: dict[str, float] = {}  # when each was issued
        self._upload = bytearray()
        self._uploading: signing.Order | None = None

    def models(self, request: ModelsRequest) -> Iterator[ModelsResponse]:
        """Lists the held models that match, with a challenge to sign; then shorter forms of that."""
        model_store, match, shadow = self._model_store, request.match, self._shadow_run.report()
        held = [
            model_store.with_labels(model)
            for model in (model_store.index.held if match is not None else [])
            if match in ("", model.name, model.name.removesuffix(".npz"))
            or (model.article and name_key(model.article) == name_key(match))
            or (match and len(match) >= _SHORTEST_HASH and model.model.startswith(match.lower()))
        ]
        response = ModelsResponse(
            transaction=request.transaction,
            ok=True,
            challenge=self._challenge(),
            live=model_store.live.sha256,
            previous=model_store.previous,
            held=held,
            shadow=shadow,
        )
        yield response
        yield (response := structs.replace(response, held=[structs.replace(model, labels=None) for model in held]))
        while shadow and shadow.differences:
            shadow = structs.replace(shadow, differences=shadow.differences[(len(shadow.differences) + 1) // 2 :])
            yield structs.replace(response, shadow=shadow)

    def change(self, verb: str, request: SignedRequest) -> Iterator[ChangeResponse]:
        """Checks the signature, and carries out the verb once the last piece of any upload has come."""
        name = request.name if isinstance(request, UploadRequest) else ""
        order, key = self._authorised(
            signing.Order(verb, self._station, request.model, name, request.challenge, by=request.by), request
        )
        if isinstance(request, UploadRequest) and not self._received_whole(order, request):
            yield ChangeResponse(
                transaction=request.transaction, ok=True, live=self._model_store.live.sha256, done=False
            )
            return
        # The challenge is spent even if the change is refused, or a replay of this request could succeed later.
        self._challenges.clear()
        content, self._upload, self._uploading = bytes(self._upload), bytearray(), None
        self._carry_out(order, content, key)
        yield ChangeResponse(transaction=request.transaction, ok=True, live=self._model_store.live.sha256, done=True)

    def _carry_out(self, order: signing.Order, content: bytes, key: str) -> None:
        model_store, verb = self._model_store, order.verb
        if verb in ("deploy", "shadow"):
            if hashlib.sha256(content).hexdigest() != order.model:
                raise PickglassError("the model arrived damaged: it is not the file that was signed", "deploy it again")
            model = model_store.examine(content, order.name or "the model")
            if verb == "deploy":
                self._check_rule(order, model)
                model_store.store(model, content)
                model_store.switch(verb, model, key, order.name)
            else:
                model_store.store(model, content)
                model_store.nominate(model, key, order.name)
        elif verb == "rollback" and order.model != model_store.previous:
            raise PickglassError(f"{order.model[:12]} is not the previous model", "see `pickglass models`")
        elif verb in ("promote", "drop") and order.model != model_store.index.candidate:
            raise PickglassError(f"{order.model[:12]} is not the candidate", "see `pickglass models`")
        elif verb == "drop":
            model_store.drop(key)
        elif verb == "rollback":
            model_store.switch(verb, model_store.open(order.model, going_back=True), key)
        else:
            model = model_store.open(order.model)
            self._check_rule(order, model)
            model_store.switch(verb, model, key)

    def _check_rule(self, order: signing.Order, model: Model) -> None:
        for sha256, card in [] if order.allow_looser else self._model_store.predecessors(model):
            if looser := loosening(card, model.card):
                name = self._model_store.name_of(sha256) or sha256[:12]
                raise PickglassError(
                    f"{signing.LOOSER} {name}: {looser}",
                    "train it with --like and that model's file, or add --allow-looser if this is meant",
                )

    def _challenge(self) -> str:
        now = time.monotonic()
        self._challenges = {
            text: issued_at for text, issued_at in self._challenges.items() if now < issued_at + CHALLENGE_LIFE_S
        }
        if not any(now < issued_at + _CHALLENGE_REUSE_S for issued_at in self._challenges.values()):
            self._challenges[secrets.token_hex(16)] = now
        return next(reversed(self._challenges))

    def _authorised(self, order: signing.Order, request: SignedRequest) -> tuple[signing.Order, str]:
        """The order as it was signed, with or without consent to a looser rule, and who signed it."""
        if request.key not in self._trusted:
            cause = f"the key {signing.fingerprint(request.key)} is not trusted"
            raise PickglassError(
                cause if self._trusted else "this station trusts no key, so it refuses every update",
                "add the .pub file to `trusted_keys` under [updates], and restart the station",
            )
        variants = (order, order._replace(allow_looser=True))
        signed = next((each for each in variants if signing.is_signed(each, request.key, request.signature)), None)
        if signed is None:
            raise PickglassError("the signature is not for this verb, station and model", "sign the request anew")
        issued_at = self._challenges.get(order.challenge)
        if issued_at is None or time.monotonic() > issued_at + CHALLENGE_LIFE_S:
            raise PickglassError(
                "the request is a replay, has expired, or was overtaken by another change", "run the command again"
            )
        key = self._trusted[request.key]
        return signed, f"{key} for {' '.join(order.by.split())}" if order.by else key

    def _received_whole(self, order: signing.Order, piece: UploadRequest) -> bool:
        if piece.size > MAX_BYTES:
            raise PickglassError(f"{piece.name} is larger than a model may be ({MAX_BYTES >> 20} MB)", "check the file")
        if order != self._uploading:
            self._upload, self._uploading = bytearray(), order
        end = piece.offset + len(piece.data)
        if piece.offset > len(self._upload) or end > piece.size:
            raise PickglassError("a piece of the model is missing, or another upload came between", "deploy it again")
        self._upload[piece.offset : end] = piece.data
        return end == piece.size
