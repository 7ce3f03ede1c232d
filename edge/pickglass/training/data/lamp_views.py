"""Joins the frames that several lamps gave of one view into one sample."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pickglass.errors import PickglassError
from pickglass.inspection import MAX_LAMPS
from pickglass.io.data_folders import origin_of
from pickglass.io.pictures import shown
from pickglass.training.data.label_files import Row
from pickglass.training.data.spelling import folded
from pickglass.training.records import Sample
from pickglass.wording import count, some


def joined_lamps(samples: Sequence[Sample], rows: Sequence[Row], notes: list[str]) -> list[Sample]:
    """A view is a frame under each lamp, of one group and grade. Several views pair up in the order of their names."""
    lamps = {folded(_lamp_of(row)) for row in rows}
    if len(lamps - {""}) < 2:
        return list(samples)
    views: dict[tuple[str, ...], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample, row in zip(samples, rows, strict=True):
        origin = origin_of(row.path)
        view = (origin and origin.view) or ""
        if not _lamp_of(row) or not (view or sample.group):
            raise PickglassError(
                f"{row.place}: {shown(row.path.name)} lacks its {'group' if _lamp_of(row) else 'lamp'}",
                "with several lamps, give every picture its lamp and its specimen",
            )
        views[view, sample.group, sample.label, sample.article][folded(_lamp_of(row))].append(sample)
    if len(lamps) > MAX_LAMPS:
        raise PickglassError(f"DATA names {len(lamps)} lamps: {some(sorted(lamps))}", f"use at most {MAX_LAMPS}")
    joined = [sample for by_lamp in views.values() for sample in _views(by_lamp, sorted(lamps))]
    notes.append(f"Joined the frames of {len(lamps)} lamps into {count(len(joined), 'view')}.")
    return joined


def _lamp_of(row: Row) -> str:
    origin = origin_of(row.path)
    return row.lamp or (origin and origin.lamp) or ""


def _views(by_lamp: dict[str, list[Sample]], lamps: Sequence[str]) -> list[Sample]:
    name = next(iter(by_lamp.values()))[0].short_name
    frames = [sorted(by_lamp[lamp], key=lambda sample: sample.path) for lamp in lamps]
    if len(set(map(len, frames))) > 1:
        counts = Counter(dict(zip(lamps, map(len, frames), strict=True)))
        raise PickglassError(
            f"the specimen of {name} lacks a frame under lamp {counts.most_common()[-1][0]}",
            "list one under each lamp, with the same group and label",
        )
    views = []
    for first, *others in zip(*frames, strict=True):
        reference = tuple(path for sample in (first, *others) for path in sample.reference)
        if len(set(reference)) not in (0, len(lamps)):
            raise PickglassError(
                f"the unrubbed piece of {first.short_name} is not given under every lamp",
                "in each row, name its frame under that row's lamp",
            )
        views.append(replace(first, other_lamps=tuple(other.path for other in others), reference=reference))
    return views
