"""Triggers that come over MQTT. A transaction that is repeated acts once."""

import math
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass

import msgspec

from pickglass.codes import Reason
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import Result, Transaction, TriggerRequest, TriggerResponse
from pickglass.station.config.settings import StationFile
from pickglass.station.health.alarms import Alarms
from pickglass.station.inspection.camera_loops import CameraLoops
from pickglass.station.inspection.loop import MOST_WAITING
from pickglass.station.inspection.triggers import Trigger
from pickglass.station.link.delivery import shorter_results
from pickglass.station.link.dispatcher import Dispatcher
from pickglass.station.link.pushed_pictures import PushedPictures
from pickglass.station.storage.journal import Journal
from pickglass.station.storage.recorder import Deferred

REMEMBER_S = 600.0
_REFUSED = 0  # in place of a `seq`: the trigger left no result, so its transaction may be used again
_REMEMBERED = 2 * MOST_WAITING
_DUPLICATE_NAME = Reason(
    "name_clash",
    "name clash: another station has this name, so the picture may be of the wrong line; rename one of them",
)


@dataclass(slots=True)
class _TransactionState:
    at: float
    digest: int
    seq: int | None = None  # None until it has a result
    pushed_bytes: int = 0  # of its pictures, until it has an outcome
    repeats: int = 0  # that wait for the result
    deferred: Deferred | None = None  # the answer while its result waits for the disk


class TriggerHandler:
    """Makes triggers idempotent: it remembers each transaction for `REMEMBER_S`, and repeats its answer."""

    def __init__(
        self, settings: StationFile, loop: CameraLoops, dispatcher: Dispatcher, journal: Journal, alarms: Alarms
    ) -> None:
        self._loop, self._dispatcher, self._journal, self._alarms = loop, dispatcher, journal, alarms
        self._pushed = PushedPictures(settings)
        self._transactions: OrderedDict[Transaction, _TransactionState] = OrderedDict()
        self._lock = threading.Lock()

    def serve(self, request: TriggerRequest) -> None:
        """Queues the trigger. The response follows once its result is in the journal."""
        if self._loop.cameras > 1:  # one camera's pass would be read as the whole width's
            raise PickglassError("a station with several cameras runs free, and takes no trigger", "read its results")
        now, transaction = time.monotonic(), request.transaction
        pictures = self._pushed.of(request)
        particulars = msgspec.json.encode([request.context, request.views], order="sorted")
        state = _TransactionState(now, hash((particulars, pictures)))
        while self._transactions and (
            len(self._transactions) > _REMEMBERED or next(iter(self._transactions.values())).at < now - REMEMBER_S
        ):
            self._transactions.popitem(last=False)
        if (earlier := self._transactions.get(transaction)) and earlier.seq != _REFUSED:
            self._repeat(transaction, earlier, state.digest)
            return
        if self._loop.waiting >= MOST_WAITING:
            raise PickglassError(f"{MOST_WAITING} triggers are waiting already", "trigger more slowly")
        state.pushed_bytes = self._pushed.admit(pictures)
        if transaction not in (None, ""):
            self._transactions[transaction] = state
        trigger = Trigger(
            at=now,
            source="request",
            context=request.context,
            views=len(pictures) or request.views,
            pictures=pictures,
            transaction=transaction,
            keep=request.keep,
            reply=lambda outcome: self._finish(transaction, state, outcome),
            timeout=request.timeout_ms / 1000 if request.timeout_ms else math.inf,
            problem=_DUPLICATE_NAME if "clash" in self._alarms else None,
        )
        self._loop.submit(trigger)

    def _repeat(self, transaction: Transaction, earlier: _TransactionState, digest: int) -> None:
        if digest != earlier.digest:
            raise PickglassError("this transaction was used for a different trigger", "give each trigger its own")
        with self._lock:
            if earlier.seq is None:
                if earlier.deferred:
                    raise earlier.deferred
                earlier.repeats += 1
                return
        gone = PickglassError("this transaction was served, and its result is gone", "give each trigger its own")
        self._answer(transaction, self._journal.result(earlier.seq) or gone, repeated=True)

    def _finish(self, transaction: Transaction, state: _TransactionState, outcome: Result | PickglassError) -> None:
        with self._lock:
            self._pushed.release(state.pushed_bytes)
            state.pushed_bytes = 0
            answers = 0 if state.deferred else 1 + state.repeats
            if isinstance(outcome, Deferred):
                state.deferred = outcome
            else:
                state.seq = outcome.seq if isinstance(outcome, Result) else _REFUSED
        for repeat in range(answers):
            self._answer(transaction, outcome, repeated=repeat > 0)

    def _answer(self, transaction: Transaction, outcome: Result | PickglassError, repeated: bool) -> None:
        if isinstance(outcome, PickglassError):
            self._dispatcher.refuse("trigger", transaction, outcome)
            return
        forms = (
            TriggerResponse(transaction=transaction, ok=True, result=result, repeated=repeated)
            for result in shorter_results(outcome)
        )
        self._dispatcher.answer("trigger", transaction, forms)
