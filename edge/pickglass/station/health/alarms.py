"""What is wrong with the station now."""

import logging
import threading
from collections.abc import Callable, Mapping

from pickglass.codes import AlarmCode, in_words
from pickglass.mqtt.messages import Alarm, timestamp

log = logging.getLogger(__name__)


class Alarms:
    """Logs each alarm as it comes and goes. Any thread may use it."""

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._raised: dict[AlarmCode, Alarm] = {}
        self._mirrored: set[AlarmCode] = set()
        self._lock = threading.Lock()

    def set(self, code: AlarmCode, message: object | None) -> None:
        """`message` gives the cause and the remedy. None clears the alarm."""
        if message is None and code not in self._raised:
            return
        with self._lock:
            before = self._raised.pop(code, None)
            if message is not None:
                self._raised[code] = Alarm(in_words(code), str(message), before.since if before else timestamp(), code)
        if before is None and message is not None:
            log.warning("alarm %s: %s", in_words(code), message)
        elif before and message is None:
            log.info("alarm %s has cleared", in_words(code))
        else:
            return
        self.on_change()

    def mirror(self, present: Mapping[AlarmCode, str]) -> None:
        """Sets the alarms of components that are polled, and clears those that have gone. One thread calls it."""
        for code in self._mirrored | present.keys():
            self.set(code, present.get(code))
        self._mirrored = {*present}

    def __contains__(self, code: AlarmCode) -> bool:
        return code in self._raised

    def raised(self) -> list[Alarm]:
        """The present alarms, in order of name."""
        with self._lock:
            return sorted(self._raised.values(), key=lambda alarm: alarm.name)
