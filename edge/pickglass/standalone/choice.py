"""The station of `pickglass start`: the user's own file, or one written from the choice on the set-up screen."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from pickglass.dashboard.local_station import CameraOffer, Pace, SetupState
from pickglass.errors import PickglassError
from pickglass.io.files import write_whole
from pickglass.io.pictures import shown
from pickglass.standalone.camera_search import Found, search_cameras
from pickglass.standalone.supervisor import Supervisor
from pickglass.station.config.settings import read_station_file

STATION_FILE = "station.toml"
STATION = "line-1"
FREE_FPS = 5  # of a camera that runs free: a start, which fills no disk overnight
PHOTOGRAPHS = CameraOffer("push", "Photographs", "No camera: drop pictures on the page", {"kind": "push"})


class _Choice(msgspec.Struct, frozen=True):
    format: Literal[1]
    camera: CameraOffer
    pace: Pace
    revision: int

    def station_file(self, station: str) -> bytes:
        """A JSON string or whole number is valid TOML too."""
        table = self.camera.table | ({"fps": FREE_FPS} if self.pace == "free" else {})
        keys = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
        head = "# Written by the set-up screen. You may edit it, and start again: see docs/station-file.md.\n"
        return f'{head}station = "{station}"\n\n[camera]\n{keys}\n[trigger]\nkind = "{self.pace}"\n'.encode()


class ChosenStation:
    """A `LocalStation`. It has the supervisor start the station as soon as there is a file."""

    def __init__(self, home: Path, own_file: Path | None, supervisor: Supervisor) -> None:
        self._file, self._is_fixed, self._supervisor = own_file or home / STATION_FILE, bool(own_file), supervisor
        self._choice_file, self._lock = home / "choice.json", threading.Lock()
        self._offers = {PHOTOGRAPHS.id: PHOTOGRAPHS}
        self._choice = None if own_file or not self._file.exists() else self._read_choice()
        self._note: str | None = None
        self._station = STATION
        if self._file.exists():
            with suppress(PickglassError):  # the station reports it, and the page shows that
                self._station = read_station_file(self._file).station
            supervisor.restart()

    def state(self) -> SetupState:
        """Never waits."""
        choice, problem = self._choice, self._supervisor.problem
        return SetupState(
            station=self._station,
            file=shown(self._file),
            is_fixed=self._is_fixed,
            camera=choice.camera if choice else None,
            pace=choice.pace if choice else "request",
            revision=choice.revision if choice else 0,
            is_running=self._supervisor.is_running,
            problem=problem and f"the station failed, and is being started again: {problem}",
            note=self._note,
        )

    def search(self, industrial: bool) -> Found:
        """The chosen camera is offered as it was, since it is busy and cannot be asked its size."""
        found, problems = search_cameras(industrial)
        chosen = [self._choice.camera] if self._choice else []
        offers = {offer.id: offer for offer in (*found, PHOTOGRAPHS, *chosen)}
        self._offers = self._offers | offers
        return list(offers.values()), problems

    def choose(self, camera: str, pace: Pace, revision: int) -> None:
        """A station file that was edited by hand is kept under another name."""
        with self._lock:
            old, offer = self._choice, self._offers.get(camera)
            if self._is_fixed:
                raise PickglassError(f"this station runs from {shown(self._file)}", "edit that, and start again")
            if offer is None:
                raise PickglassError("that camera is not on offer", "search again")
            pace = "request" if offer is PHOTOGRAPHS else pace
            if old and (old.camera, old.pace) == (offer, pace) and old.revision == revision + 1:
                return  # the same click again
            if revision != (old.revision if old else 0):
                raise PickglassError("someone else has just changed the set-up", "look at it, and choose again")
            new = _Choice(1, offer, pace, revision + 1)
            self._note = self._keep_edits(old)
            write_whole(self._file, new.station_file(self._station))
            write_whole(self._choice_file, msgspec.json.encode(new))
            self._choice = new
            self._supervisor.restart()

    def _keep_edits(self, old: _Choice | None) -> str | None:
        if not self._file.exists() or (content := self._file.read_bytes()) == (old and old.station_file(self._station)):
            return None
        copy = self._file.with_name(time.strftime("station-until-%Y%m%d-%H%M%S.toml"))
        write_whole(copy, content)
        return f"The station file had been edited by hand. That version is kept as {shown(copy)}."

    def _read_choice(self) -> _Choice | None:
        """Without it the station runs all the same, and the page asks again."""
        try:
            return msgspec.json.decode(self._choice_file.read_bytes(), type=_Choice)
        except (OSError, ValueError, msgspec.MsgspecError):
            return None
