"""Takes every request from the link, and sees that it is answered."""

import logging
import re
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from pickglass.errors import PickglassError
from pickglass.mqtt.messages import (
    MALFORMED,
    MAX_PUSH_REQUEST_BYTES,
    MAX_REQUEST_BYTES,
    MAX_UPLOAD_BYTES,
    PUSHED_TOO_MUCH,
    VERBS,
    Counters,
    Request,
    Response,
    Transaction,
    TriggerRequest,
    UploadRequest,
)
from pickglass.station.link.delivery import first_that_fits
from pickglass.station.link.outbox import Outbox
from pickglass.station.worker import Worker

log = logging.getLogger(__name__)

WAITING_BYTES = 4 << 20  # of requests, for each worker
_LEAST_WEIGHT = 16 << 10  # so at most 256 small ones wait
_LONGEST_VERB = 32
_LONGEST_ERROR = 400
_QUEUE_FULL = PickglassError("too many requests are waiting", "ask more slowly")
_CLOSED = PickglassError("the station is stopping", "ask again once it is online")


class Handler(NamedTuple):
    """`serve` gives the answer, then shorter forms for a small packet limit; or None, and calls `answer` later."""

    serve: Callable[[Any], Iterable[Response] | None]
    worker: Worker | None = None  # None: on the link's thread, so it must not block


class _Envelope(msgspec.Struct):
    transaction: Transaction = None


class Dispatcher:
    """Decodes each request, runs the handler of its verb, and puts the response in the outbox."""

    def __init__(self, outbox: Outbox, counters: Counters) -> None:
        self.handlers: dict[str, Handler] = {}  # by verb; messages.VERBS has the types
        self._outbox, self._counters = outbox, counters
        self._closed = False
        self._lock = threading.Lock()

    def receive(self, verb: str, payload: bytes) -> None:
        """Never raises and never blocks."""
        try:
            request = self._decoded(verb, payload)
        except PickglassError as error:
            # The answer's topic is made from the verb, and must be one that the broker accepts.
            safe = re.sub(r"[^\w/.-]", "_", verb[:_LONGEST_VERB])
            self.refuse(safe, _transaction_of(payload), error)
            return
        worker = self.handlers[verb].worker
        with self._lock:
            if self._closed:
                self.refuse(verb, request.transaction, _CLOSED)
            elif worker is None:
                self._serve(verb, request)
            elif not worker.offer(lambda: self._serve(verb, request), max(len(payload), _LEAST_WEIGHT)):
                self.refuse(verb, request.transaction, _QUEUE_FULL)

    def close(self) -> None:
        """Refuses all later requests, since the loop and the workers stop before the link does."""
        with self._lock:
            self._closed = True

    def answer(self, verb: str, transaction: Transaction, forms: Iterable[Response]) -> None:
        """Responds with the first of `forms` that fits the broker's packet limit."""
        if payload := first_that_fits(forms, min(self._outbox.limit, MAX_UPLOAD_BYTES)):
            self._outbox.respond(verb, payload)
        else:
            error = PickglassError("the answer is larger than the broker allows", "raise its max_packet_size")
            self.refuse(verb, transaction, error)

    def refuse(self, verb: str, transaction: Transaction, error: PickglassError) -> None:
        """Responds with an error."""
        self._counters.requests_refused += 1
        text = str(PickglassError(error.cause[:_LONGEST_ERROR], error.remedy))
        self._outbox.respond(verb, msgspec.json.encode(Response(transaction=transaction, ok=False, error=text)))

    def _decoded(self, verb: str, payload: bytes) -> Request:
        if verb not in self.handlers:
            raise PickglassError(f"unknown verb {verb[:_LONGEST_VERB]!r}", f"use one of {', '.join(self.handlers)}")
        kind = VERBS[verb].request
        limit = MAX_UPLOAD_BYTES if kind is UploadRequest else MAX_REQUEST_BYTES
        if kind is TriggerRequest and b'"picture"' in payload:
            if len(payload) > MAX_PUSH_REQUEST_BYTES:
                raise PickglassError(*PUSHED_TOO_MUCH)
        elif len(payload) > limit:
            raise PickglassError(f"the request has {len(payload)} bytes", f"send at most {limit}")
        try:
            return msgspec.json.decode(payload, type=kind)
        except MALFORMED as error:
            remedy = f"send a JSON object with the keys {', '.join(kind.__struct_fields__)}"
            raise PickglassError(f"the request is malformed: {error}", remedy) from error

    def _serve(self, verb: str, request: Request) -> None:
        try:
            if (forms := self.handlers[verb].serve(request)) is not None:
                self.answer(verb, request.transaction, forms)
        except PickglassError as error:
            self.refuse(verb, request.transaction, error)
        except Exception as error:
            log.exception("the request %s failed", verb)
            self.refuse(verb, request.transaction, PickglassError(f"it failed: {error!r}", "see the station's log"))


def _transaction_of(payload: bytes) -> Transaction:
    try:
        return msgspec.json.decode(payload, type=_Envelope).transaction
    except MALFORMED:
        return None
