"""A first look at every picture: which cannot be read, which are of an odd size, and which are copies of others."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.inspection.model import MIN_SIDE
from pickglass.io.pictures import Image, shown
from pickglass.training.data.near_duplicates import Detail, detail, near_copies
from pickglass.training.parallel import each
from pickglass.training.records import Dataset, Sample
from pickglass.vision.connected import components
from pickglass.wording import count, some

FINGERPRINT_BYTES = 6
MAX_FINGERPRINTS = 50_000  # in a model's card
MAX_NAMED = 20  # pictures that are left out get a line each
# So many near-copies, making up so much of a class, are how that class signatures, as with cloth of a very even weave.
LOOK_ALIKE_PICTURES, LOOK_ALIKE_SHARE = 3, 0.6


class Signature(NamedTuple):
    """What tells one picture from another."""

    fingerprint: bytes
    size: str  # the longer side first: a turned camera keeps its scale
    detail: Detail


def signature_of(image: Image) -> Signature:
    """A picture's hash, size and band-passed thumbnail."""
    fingerprint = hashlib.sha256(image.tobytes()).digest()[:FINGERPRINT_BYTES]
    return Signature(fingerprint, f"{max(image.shape[:2])}x{min(image.shape[:2])}", detail(image))


def fingerprints(samples: Sequence[Sample]) -> bytes:
    """For a model's card. The pictures cannot be recovered from them."""
    return b"".join(sorted({sample.fingerprint for sample in samples})[:MAX_FINGERPRINTS])


def among(samples: Sequence[Sample], seen: bytes) -> list[Sample]:
    """The samples whose fingerprints are in a model's `seen`."""
    known = {seen[start : start + FINGERPRINT_BYTES] for start in range(0, len(seen), FINGERPRINT_BYTES)}
    return [sample for sample in samples if sample.fingerprint in known]


def screened(dataset: Dataset) -> Dataset:
    """Without the pictures that cannot be read, and with near-copies in one group."""
    # Unlogged, so that a set that the task then refuses gives one line.
    results = each(_signature_or_fault, dataset.samples, "reading pictures", logged=False)
    faults = [result for result in results if isinstance(result, PickglassError)]
    if len(faults) == len(results):
        raise PickglassError(f"no picture can be read: {faults[0].cause}", faults[0].remedy)
    notes = [f"Left out: {fault}." for fault in faults[:MAX_NAMED]]
    if len(faults) > MAX_NAMED:
        notes.append(f"Left out {count(len(faults) - MAX_NAMED, 'more picture')} that cannot be read.")
    kept = [
        (sample, found) for sample, found in zip(dataset.samples, results, strict=True) if isinstance(found, Signature)
    ]
    readable = replace(dataset, samples=[sample for sample, _ in kept], notes=[*dataset.notes, *notes])
    return regrouped(readable, [found for _, found in kept])


def regrouped(dataset: Dataset, signatures: Sequence[Signature | None]) -> Dataset:
    """Joins the groups that hold copies of one picture. `signatures` has None for a picture that cannot be read."""
    seen = {number: one for number, one in enumerate(signatures) if one}
    samples = [replace(s, fingerprint=seen[n].fingerprint) if n in seen else s for n, s in enumerate(dataset.samples)]
    sets, notes = _sets_of_copies(samples, seen)
    sets = [members for members in sets if len({samples[number].group for number in members}) > 1]
    number_of = {group: number for number, group in enumerate(dict.fromkeys(sample.group for sample in samples))}
    links = [(number_of[samples[members[0]].group], number_of[samples[n].group]) for members in sets for n in members]
    names = list(number_of)
    joined = {names[number]: names[members[0]] for members in components(links) for number in members}
    samples = [replace(sample, group=joined.get(sample.group, sample.group)) for sample in samples]
    copies = [[samples[number] for number in members] for members in sets]
    if copies:
        notes.append(
            f"Found {count(len(copies), 'set')} of duplicates or near-duplicates, each taken as one specimen: "
            f"{_named(copies)}."
        )
    if clashes := [members for members in copies if len({sample.label for sample in members}) > 1]:
        notes.append(f"Check the labels of these duplicates, which differ: {_named(clashes)}.")
    sizes = Counter(one.size for one in seen.values())
    if len(sizes) > 1:
        usual = max(sizes, key=sizes.__getitem__)
        odd = [f"{samples[number].path.name} ({one.size})" for number, one in seen.items() if one.size != usual]
        notes.append(f"The commonest size is {usual} px. Check that these have the same scale: {some(odd)}.")
    return replace(dataset, samples=samples, notes=[*dataset.notes, *notes], copies=copies)


def _signature_or_fault(sample: Sample) -> Signature | PickglassError:
    try:
        image, *others = sample.read_frames()
        sample.read_reference()
    except PickglassError as error:
        return PickglassError(error.cause, error.remedy)  # without the traceback, which holds the file's bytes
    if min(image.shape[:2]) < MIN_SIDE:
        return PickglassError(f"{shown(sample.path)} is too small", f"give at least {MIN_SIDE} px a side")
    if any(other.shape[:2] != image.shape[:2] for other in others):
        return PickglassError(f"{shown(sample.path)} has another size under another lamp", "take the frames again")
    return signature_of(image)


def _sets_of_copies(samples: Sequence[Sample], seen: dict[int, Signature]) -> tuple[list[list[int]], list[str]]:
    first: dict[bytes, int] = {}
    links = [(first.setdefault(one.fingerprint, number), number) for number, one in seen.items()]
    distinct = list(first.values())
    class_sizes = Counter(samples[number].label for number in distinct)
    notes = []
    for places in components(near_copies([seen[number].detail for number in distinct])):
        members = [distinct[place] for place in places]
        label, size = Counter(samples[number].label for number in members).most_common(1)[0]
        # A grade can be learnt from its neighbours, but a class that is one specimen can be neither taught nor tested.
        if samples[members[0]].grade is None and size >= max(
            LOOK_ALIKE_PICTURES, LOOK_ALIKE_SHARE * class_sizes[label]
        ):
            notes.append(
                f"{size} pictures of {label!r} look the same, and keep their groups. If they are duplicates of one "
                "specimen, the figures flatter the model: add other specimens."
            )
        else:
            links += [(members[0], number) for number in members]
    return [members for members in components(links) if len(members) > 1], notes


def _named(sets: Sequence[Sequence[Sample]]) -> str:
    return some([" = ".join(sample.short_name for sample in members[:2]) for members in sets])
