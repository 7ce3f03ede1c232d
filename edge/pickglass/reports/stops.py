"""The stops that results raised, with who acknowledged them."""

from typing import NamedTuple

from msgspec import structs

from pickglass.mqtt.messages import Acknowledgement, Result, Stop
from pickglass.reports.common import Records, local_time
from pickglass.rolls.merging import moved


class MachineStop(NamedTuple):
    """A stop, as a sheet lists it."""

    station: str
    journal: str
    stop: Stop
    acknowledgement: Acknowledgement | None = None

    @property
    def release(self) -> str:
        """Who acknowledged it and when, for a sentence."""
        if self.acknowledgement is None:
            return "no acknowledgement is on record"
        by = self.acknowledgement.by.strip()
        return f"acknowledged{by and ' by '}{by} on {local_time(self.acknowledgement.time):%-d %b at %H:%M:%S}"

    def moved(self, mm: float) -> "MachineStop":
        """With its place so much further along the roll."""
        place = self.stop.place
        return self._replace(stop=structs.replace(self.stop, place=moved(place, mm))) if place and mm else self

    def acknowledged_in(self, records: Records) -> "MachineStop":
        """With its acknowledgement, if the records of its station have one."""
        return self._replace(acknowledgement=records.acknowledgements.get((self.journal, self.stop.number)))


def stops_of(result: Result) -> list[MachineStop]:
    """Those that it raised, under its own time, which has been checked."""
    return [
        MachineStop(result.station, result.journal, structs.replace(each, time=result.time)) for each in result.stops
    ]
