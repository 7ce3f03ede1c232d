"""Numbers and lists in sentences."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from pickglass.io.pictures import shown

_ALIKE = 0.75  # by difflib's ratio, which takes `hoel` for `hole` and `width` for `width_mm`


def count(number: int, noun: str) -> str:
    """As in "1 picture" or "1,200 pictures"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str | Path], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    rest = len(names) - most
    return ", ".join(map(shown, names[:most])) + (f" and {rest:,} more" if rest > 0 else "")


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100%."""
    if share is None:
        return "unknown"
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def mistaken_for(word: str, known: Sequence[str]) -> str | None:
    """The known word that this one seems a slip for, if it is none of them."""
    close = [] if word in known else get_close_matches(word.casefold(), known, 1, _ALIKE)
    return close[0] if close else None
