"""What the set-up screen may do with the station that `pickglass start` runs beside the dashboard."""

from typing import Literal, Protocol

from msgspec import Struct

Pace = Literal["request", "free"]  # as `kind` under [trigger]


class CameraOffer(Struct, frozen=True):
    """A camera that was found, or the photographs that stand in for one."""

    id: str
    name: str
    detail: str
    table: dict[str, str | int]  # the [camera] table of its station file


class SetupState(Struct, frozen=True, kw_only=True):
    """What has been chosen, and how the station fares."""

    station: str
    file: str  # the station file
    is_fixed: bool  # the user named that file, so the page does not write it
    camera: CameraOffer | None = None
    pace: Pace = "request"
    revision: int = 0  # grows with each choice
    is_running: bool = False
    problem: str | None = None  # why the station ended last, until it runs again
    note: str | None = None

    @property
    def stage(self) -> Literal["needed", "done"]:
        """Whether the page should lead to the set-up screen."""
        return "done" if self.is_fixed or self.camera else "needed"


class LocalStation(Protocol):
    """Its calls are thread-safe, and raise PickglassError."""

    def state(self) -> SetupState:
        """Never waits."""

    def search(self, industrial: bool) -> tuple[list[CameraOffer], list[str]]:
        """The cameras on offer, and why others may be missing. `industrial` also asks the network."""

    def choose(self, camera: str, pace: Pace, revision: int) -> None:
        """Restarts the station with the offer of that id, unless someone has chosen since `revision`."""
