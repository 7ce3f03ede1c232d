"""Tells from a station's last status whether the history can have all of its results."""

import time
from pathlib import Path

import msgspec

from pickglass.history import database
from pickglass.mqtt.messages import Context

PATIENCE_S = 6.0  # three statuses of a station: the dashboard calls it silent after as many
_POLL_S = 0.1


class LastStatus(msgspec.Struct, frozen=True):
    """What the history keeps of a station's latest status."""

    journal: str = ""
    seq: int = 0  # its last result, sent or not
    stopped: bool = False
    heard_at: float = 0.0  # by this machine's clock; 0 if it came only as a retained message
    context: Context = {}


def read_last_status(path: Path, station: str) -> LastStatus:
    """Empty if there is none, as in a history of the first release."""
    with database.reading(path) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'statuses'").fetchone():
            return LastStatus()
        query = "SELECT journal, seq, stopped, heard_at, context FROM statuses WHERE station = ?"
        if (row := connection.execute(query, (station,)).fetchone()) is None:
            return LastStatus()
        journal, seq, stopped, heard_at, context = row
        return LastStatus(journal, seq, bool(stopped), heard_at, msgspec.json.decode(context, type=Context))


def await_results(path: Path, station: str, since: float) -> tuple[LastStatus, bool]:
    """The status that says how many results there were at the time `since`, and whether one does.

    For a station that is live, it waits for the next status, and then for the results that this has announced.
    """
    status = read_last_status(path, station)
    deadline = time.monotonic() + min(PATIENCE_S, status.heard_at + 2 * PATIENCE_S - time.time())
    while True:
        last_seqs = database.read_last_seqs(path, station)
        held = last_seqs.get(status.journal, 0)
        has_stopped = status.stopped and held <= status.seq and status.journal == next(reversed(last_seqs), None)
        is_current = has_stopped or since <= status.heard_at <= time.time()
        if (is_current and held >= status.seq) or time.monotonic() >= deadline:
            return status, is_current
        time.sleep(_POLL_S)
        status = status if is_current else read_last_status(path, station)
