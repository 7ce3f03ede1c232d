"""A kit: so many of each of several parts, which a picture must hold exactly."""

import re
from collections.abc import Mapping

from msgspec import structs

from pickglass.finding import Finding
from pickglass.labels import Classes, Labels

_ITEM = re.compile(r"\s*(.+?)\s*=\s*([0-9]{1,9})\s*(?:,|$)")


def parse_kit(text: str) -> list[tuple[str, int]]:
    """The names and numbers of a text like `nut=4,washer=4`. Empty if it is not of that form."""
    items, at = [], 0
    while item := _ITEM.match(text, at):
        items.append((item[1], int(item[2])))
        at = item.end()
    return items if at == len(text) else []


def kit_text(kit: Mapping[str, int]) -> str:
    """As `--expect` takes it."""
    return ",".join(f"{name}={number}" for name, number in kit.items())


def checked(finding: Finding, labels: Labels) -> Finding:
    """A pass becomes a fail unless its counts are the kit's."""
    kit = labels.kit if isinstance(labels, Classes) else {}
    if finding.verdict != "pass" or not kit or finding.counts == kit:
        return finding
    found = {name: finding.counts.get(name, 0) for name in kit}
    wrong = ", ".join(f"{name} {number} of {kit[name]}" for name, number in found.items() if number != kit[name])
    return structs.replace(finding, verdict="fail", reason=f"wrong count: {wrong}", code="wrong_count")
