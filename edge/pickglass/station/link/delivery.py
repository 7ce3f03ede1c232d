"""Sends the journal's results in order, and again until the broker has acknowledged them."""

import time
from collections import deque
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import structs

from pickglass.mqtt.messages import Result
from pickglass.station.storage.recorder import ResultRecorder

_RETRY_S = 1.0
_READ_ROWS = 200
_SHORT_REASON = 60  # characters


def first_that_fits(forms: Iterable[object], limit: int) -> bytes | None:
    """The JSON of the first form that is at most `limit` bytes."""
    return next((payload for payload in map(msgspec.json.encode, forms) if len(payload) <= limit), None)


def shorter_results(result: Result) -> Iterator[Result]:
    """The result, then with ever less of its explanation, for a broker with a small packet limit."""
    yield result
    while result.regions:
        result = structs.replace(result, regions=result.regions[: len(result.regions) // 2], abridged=True)
        yield result
    yield (result := structs.replace(result, counts={}, measures={}, health={}, abridged=True))
    if result.cloth:
        yield (result := structs.replace(result, cloth=structs.replace(result.cloth, marks=[])))
    # Results go in order, so one that never fitted would hold back all the rest.
    yield (
        result := structs.replace(
            result, context={}, source=None, reason=result.reason and result.reason[:_SHORT_REASON]
        )
    )
    yield (result := structs.replace(result, transaction=None))
    yield structs.replace(result, cloth=None)


class Delivery:
    """One connection's cursor in the journal. It starts after `recorder.sent`, and advances that."""

    def __init__(self, recorder: ResultRecorder) -> None:
        self._recorder = recorder
        self._rows: deque[tuple[int, bytes]] = deque()
        self._unacknowledged: set[int] = set()
        self._last_taken = recorder.sent
        self._retry_at = 0.0

    def take(self, limit: int) -> tuple[int, bytes | None] | None:
        """The next `seq` to send, and its payload unless no form of it fits."""
        if not self._rows:
            last = self._recorder.journal.last
            if self._last_taken >= last or time.monotonic() < self._retry_at:
                return None
            rows = self._recorder.journal.payloads_without_repair(self._last_taken + 1, last, _READ_ROWS)
            if rows == []:  # the rest were lost to damage
                self._last_taken = last
                self._advance()
            if not rows:
                return None
            self._rows.extend(rows)
        self._last_taken, payload = self._rows.popleft()
        self._unacknowledged.add(self._last_taken)
        if len(payload) > limit:
            return self._last_taken, first_that_fits(shorter_results(msgspec.json.decode(payload, type=Result)), limit)
        return self._last_taken, payload

    def acknowledge(self, seq: int) -> None:
        """Notes the broker's PUBACK. `recorder.sent` advances up to the first result that still lacks one."""
        if seq in self._unacknowledged:
            self._unacknowledged.remove(seq)
            self._advance()

    def rewind(self) -> None:
        """After a refusal: pause, then go on from the first result that the broker lacks."""
        self._rows.clear()
        self._unacknowledged.clear()
        self._last_taken = self._recorder.sent
        self._retry_at = time.monotonic() + _RETRY_S

    def _advance(self) -> None:
        self._recorder.sent = min(self._unacknowledged, default=self._last_taken + 1) - 1
