"""A kit: so many of each of several parts, which a picture must hold exactly."""

import re
from collections.abc import Mapping, Sequence

from msgspec import structs

from pickglass.errors import PickglassError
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


def expecting(names: Sequence[str], expect: str | None, max_parts: int) -> Classes:
    """The labels under which only that part or kit passes, or with None every part. Raises PickglassError."""
    names = tuple(names)
    if expect is None or expect in names:
        return Classes(names, names if expect is None else (expect,))
    items = parse_kit(expect) or [(expect, 1)]
    kit = dict(sorted(items))
    if unknown := [name for name in kit if name not in names]:
        remedy = f"choose one of {', '.join(names)}, or give a kit as {names[0]}=4,{names[1]}=2"
        raise PickglassError(f"--expect names {unknown[0]!r}, which is not a class", remedy)
    if len(kit) < len(items) or min(kit.values()) < 1 or sum(kit.values()) > max_parts:
        remedy = f"name each part once, with at least 1 of each and at most {max_parts} in all"
        raise PickglassError(f"--expect {expect} is not a kit that can be checked", remedy)
    return Classes(names, tuple(kit), kit)


def checked(finding: Finding, labels: Labels) -> Finding:
    """A pass becomes a fail unless its counts are the kit's."""
    kit = labels.kit if isinstance(labels, Classes) else {}
    if finding.verdict != "pass" or not kit or finding.counts == kit:
        return finding
    found = {name: finding.counts.get(name, 0) for name in kit}
    wrong = ", ".join(f"{name} {number} of {kit[name]}" for name, number in found.items() if number != kit[name])
    return structs.replace(finding, verdict="fail", reason=f"wrong count: {wrong}", code="wrong_count")
