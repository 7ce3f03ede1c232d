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
        self._raised: dict[tuple[AlarmCode, str | None], Alarm] = {}  # by code and camera
        self._lock = threading.Lock()

    def set(self, code: AlarmCode, message: object | None, camera: str | None = None) -> None:
        """`message` gives the cause and the remedy. None clears the alarm."""
        key, name = (code, camera), in_words(code)
        if message is None and key not in self._raised:
            return
        text = f"camera {camera}: {message}" if camera else str(message)
        with self._lock:
            before = self._raised.pop(key, None)
            if message is not None:
                self._raised[key] = Alarm(name, text, before.since if before else timestamp(), code, camera)
        if before is None and message is not None:
            log.warning("alarm %s: %s", name, text)
        elif before and message is None:
            log.info("alarm %s%s has cleared", name, f" of camera {camera}" if camera else "")
        else:
            return
        self.on_change()

    def has(self, code: AlarmCode, camera: str | None) -> bool:
        """Whether that camera has the alarm."""
        return (code, camera) in self._raised

    def __contains__(self, code: AlarmCode) -> bool:
        return any(raised == code for raised, _ in list(self._raised))

    def raised(self) -> list[Alarm]:
        """The present alarms, in order of name."""
        with self._lock:
            return sorted(self._raised.values(), key=lambda alarm: (alarm.name, alarm.camera or ""))


class AlarmSource:
    """The alarms of one camera, or of a group of components."""

    def __init__(self, alarms: Alarms, camera: str | None = None) -> None:
        self._alarms, self._camera = alarms, camera
        self._mirrored: frozenset[AlarmCode] = frozenset()

    def set(self, code: AlarmCode, message: object | None) -> None:
        """As `Alarms.set`."""
        self._alarms.set(code, message, self._camera)

    def mirror(self, present: Mapping[AlarmCode, str]) -> None:
        """Sets the alarms of components that are polled, and clears those that have gone. One thread calls it."""
        for code in self._mirrored | present.keys():
            self.set(code, present.get(code))
        self._mirrored = frozenset(present)

    def __contains__(self, code: AlarmCode) -> bool:
        return self._alarms.has(code, self._camera)
