"""The context that is set once, such as the lot or the roll, and outlives a restart."""

import math
import re
import threading
import time
from pathlib import Path
from typing import Literal

import msgspec

from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.labels import name_key
from pickglass.mqtt.messages import MAX_CONTEXT_KEYS, Context
from pickglass.station.line import roll_terms

FILE_NAME = "context.json"
INSPECTION = "inspection"  # the key whose new value starts a roll again
NEXT_ROLL = "next_roll"  # the key that names the roll after the next seam
MOST_NAME = 240  # characters of a roll's name before its count, within the 256 of a context's value
_OF_ONE_ROLL = (INSPECTION, *roll_terms.KEYS)  # naming the next roll removes them
_REMEMBERED = 16  # earlier versions


def key_of(context: Context, name: str) -> str:
    """The `name_key` of the lot, roll or the like that a context names, or "" if it names none."""
    return "" if (value := context.get(name)) is None else name_key(value)


def starts_again(context: Context, inspection: str) -> bool:
    """Whether a context asks for another inspection of its roll than the one with that key."""
    return key_of(context, INSPECTION) not in ("", inspection)


def name_after(roll: str) -> str:
    """R-7 is followed by R-7+1, and that by R-7+2. R-8 might be the name of another roll."""
    stem, count = found.groups() if (found := re.fullmatch(r"(.*)\+([0-9]{1,9})", roll)) else (roll, "0")
    return f"{stem[:MOST_NAME] or 'roll'}+{int(count) + 1}"


class _Stored(msgspec.Struct):
    format: Literal[1]
    context: Context


class StandingContext:
    """What was set by request, over the station file's [context]."""

    def __init__(self, state_dir: Path, defaults: Context) -> None:
        self._path, self._defaults = state_dir / FILE_NAME, defaults
        try:
            self._set = msgspec.json.decode(self._path.read_bytes(), type=_Stored).context
        except FileNotFoundError:
            self._set = {}
        except (OSError, msgspec.MsgspecError) as error:
            raise PickglassError(
                f"cannot read {self._path}: {error}", "delete it, and set the context again"
            ) from error
        # Each with the moment from which it stood. The list is replaced whole, so any thread may read it.
        self._versions = [(-math.inf, defaults | self._set)]
        self._lock = threading.Lock()

    @property
    def keys(self) -> Context:
        """As it stands now."""
        return self._versions[-1][1]

    def at(self, moment: float) -> Context:
        """As it stood at a recent moment of time.monotonic(), so that a frame that has waited keeps its roll."""
        versions = self._versions
        return next((keys for since, keys in reversed(versions) if since <= moment), versions[0][1])

    def update(self, given: Context) -> None:
        """Sets these keys, and removes those whose value is empty. From any thread."""
        with self._lock:
            self._update(given)

    def start_next_roll(self, ended: Context) -> None:
        """At a seam: the next piece keeps the width and the limit. If someone has named a roll since, that stands."""
        with self._lock:
            keys, roll = self.keys, key_of(ended, "roll")
            if key_of(keys, "roll") == roll:
                is_named = key_of(keys, NEXT_ROLL) not in ("", roll)
                name = keys[NEXT_ROLL] if is_named else name_after(str(keys.get("roll") or ""))
                self._update(self._set | {"roll": name, NEXT_ROLL: None})

    def _update(self, given: Context) -> None:
        asked = self._set | given
        if key_of(self._defaults | asked, "roll") != key_of(self.keys, "roll"):
            asked = {key: value for key, value in asked.items() if key in given or key not in _OF_ONE_ROLL}
        changed: Context = {key: value for key, value in asked.items() if value not in (None, "")}
        if len(self._defaults | changed) > MAX_CONTEXT_KEYS:
            raise PickglassError(f"the context would have over {MAX_CONTEXT_KEYS} keys", "remove some, with null")
        if changed != self._set:
            write_whole(self._path, msgspec.json.encode(_Stored(1, changed)))
            self._set = changed
            self._versions = [*self._versions[-_REMEMBERED:], (time.monotonic(), self._defaults | changed)]
