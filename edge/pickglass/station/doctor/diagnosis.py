"""What a check gives."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from pickglass.errors import PickglassError

Level = Literal["ok", "warning", "fault"]
Outcome = tuple[Level, str]
Figures = dict[str, object]  # what was measured, by name, for the file that `--hardware` writes


class Diagnosis(NamedTuple):
    """The outcome of one check: a line of the report."""

    subject: str
    level: Level
    text: str


def checked(*checks: Callable[[], Outcome | None], subject: str | None = None) -> Iterator[Diagnosis]:
    """Runs each check. It is named for its subject, gives None if it does not apply, and may raise PickglassError."""
    for check in checks:
        name = subject or check.__name__
        try:
            if outcome := check():
                yield Diagnosis(name, *outcome)
        except PickglassError as error:
            yield Diagnosis(name, "fault", str(error))
        except OSError as error:
            yield Diagnosis(name, "fault", f"cannot use {error.filename}: {error.strerror}; run this with sudo")
