"""Checks what comes from the broker. What passes is safe to store, sort and show; the rest raises one of MALFORMED."""

from datetime import datetime

import msgspec

from pickglass.mqtt.messages import Result, Status, timestamp

MAX_MESSAGE_BYTES = 1 << 20
MAX_SNAPSHOT_BYTES = 4 << 20
MAX_SEQ = 2**53  # a browser's largest whole number

_results = msgspec.json.Decoder(Result)
_statuses = msgspec.json.Decoder(Status)


def utc(text: str) -> str:
    """Any ISO 8601 time with a zone, as a `messages.timestamp`."""
    moment = datetime.fromisoformat(text)
    _require(moment.tzinfo is not None, "the time has no zone")
    return timestamp(moment.timestamp())


def parse_result(station: str, payload: bytes) -> Result:
    """The result in a payload from that station's topic."""
    _require(len(payload) <= MAX_MESSAGE_BYTES, "too large")
    return checked_result(station, _results.decode(payload))


def checked_result(station: str, result: Result) -> Result:
    """The result, with its time in UTC, if its station, `seq` and time are sound."""
    _require(result.station == station, "it names another station than its topic")
    _require(1 <= result.seq <= MAX_SEQ, "seq is out of range")
    time = utc(result.time)
    return result if time == result.time else msgspec.structs.replace(result, time=time)


def parse_status(station: str, payload: bytes) -> Status:
    """The status in a payload from that station's topic, with its time in UTC."""
    _require(len(payload) <= MAX_MESSAGE_BYTES, "too large")
    status = _statuses.decode(payload)
    _require(status.station == station, "it names another station than its topic")
    _require(0 <= status.seq <= MAX_SEQ and 0 <= status.backlog <= MAX_SEQ, "seq or backlog is out of range")
    for change in status.changes:
        utc(change.time)
    return msgspec.structs.replace(status, time=utc(status.time))


def parse_snapshot(payload: bytes) -> bytes:
    """The payload, if it starts as a JPEG does and is not too large."""
    _require(payload.startswith(b"\xff\xd8") and len(payload) <= MAX_SNAPSHOT_BYTES, "not a JPEG, or too large")
    return payload


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
