"""Where the station meets the production line."""

from typing import Any

from pickglass.devices.cameras import Frame
from pickglass.finding import Finding
from pickglass.model import Model
from pickglass.station.triggers import Trigger


class Line:
    def accept(self, trigger: Trigger) -> Trigger:
        """Sees every trigger as it is made, on its source's thread."""
        return trigger

    def wants(self, trigger: Trigger, frame: Frame) -> bool:
        """Whether a free-running frame is to be judged."""
        return True

    def settle(
        self, trigger: Trigger, frame: Frame | None, finding: Finding, model: Model
    ) -> tuple[Finding, dict[str, Any]]:
        """Takes each final finding before the journal does. Returns it, and more fields for its result."""
        return finding, {}

    def beat(self, ready: bool) -> None:
        """Called on each turn of the inspection loop, also when idle."""

    def counters(self) -> dict[str, int]:
        return {}

    def alarms(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        pass
