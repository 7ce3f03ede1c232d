"""What is wrong with the station now."""

import logging
import threading
from collections.abc import Callable, Mapping

from pickglass.messages import Alarm, timestamp
from pickglass.station.stalls import StallWatch

log = logging.getLogger(__name__)


class Alarms:
    """Logs each alarm as it comes and goes. Any thread may use it."""

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.process_stalls, self.broker_stalls = StallWatch(), StallWatch()
        self._raised: dict[str, Alarm] = {}
        self._mirrored: set[str] = set()
        self._lock = threading.Lock()

    def set(self, name: str, message: object | None) -> None:
        """`message` gives the cause and the remedy. None clears the alarm."""
        if message is None and name not in self._raised:
            return
        with self._lock:
            before = self._raised.pop(name, None)
            if message is not None:
                self._raised[name] = Alarm(name, str(message), before.since if before else timestamp())
        if before is None and message is not None:
            log.warning("alarm %s: %s", name, message)
        elif before and message is None:
            log.info("alarm %s has cleared", name)
        else:
            return
        self.on_change()

    def mirror(self, present: Mapping[str, str]) -> None:
        """Takes over the alarms of parts that keep their own. One thread calls it."""
        for name in self._mirrored | present.keys():
            self.set(name, present.get(name))
        self._mirrored = {*present}

    def __contains__(self, name: str) -> bool:
        return name in self._raised

    def raised(self) -> list[Alarm]:
        with self._lock:
            return sorted(self._raised.values(), key=lambda alarm: alarm.name)
