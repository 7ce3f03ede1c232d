"""What the training report says of a defect model."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from pickglass.errors import PickglassError
from pickglass.inspection.anomaly.false_alarms import score_limit
from pickglass.inspection.anomaly.places import InFrame, OnObject
from pickglass.inspection.overlay import COLOURS
from pickglass.io.pictures import Image
from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects.decision import passing_limit
from pickglass.tasks.defects.drawing import COLD, UNJUDGED, draw_heat
from pickglass.tasks.defects.fit.fixed_things import name_of
from pickglass.tasks.defects.settings import DefectSettings
from pickglass.tasks.defects.view import Exclusions
from pickglass.training.records import Outcome, Sample, Section
from pickglass.vision.boxes import Box
from pickglass.wording import count, percent, some

SHIFT_FRAMES = 8 * 3600 * 2  # eight hours at two frames a second
RATES = (0.05, 0.01, 0.001, 0.0001)
PLACEMENTS = {type(None): "no", InFrame: "in the frame", OnObject: "on an object, which may lie at any angle"}


def alarms_note(settings: DefectSettings, labels: Flaws) -> str:
    """What the limits cost in false alarms and reviews during a shift."""
    failed, held = 10**-labels.limit, 10 ** -passing_limit(settings, labels)
    note = (
        f"The limit allows false alarms on {_percentage(failed)} of good frames: "
        f"{_per_shift(failed)} in a shift of 8 hours at 2 frames a second (--false-alarms)."
    )
    if held > 1.01 * failed:
        note += f" To catch faint defects, about {_per_shift(held - failed)} more go to review (--reviews)."
    if labels.per_100m:
        note += f" On a roll about {labels.per_100m:g} in 100 m will fail, and the rest go to review (--per-100m)."
    elif labels.limit > score_limit(RATES[2]):
        note += " So low a share lets real defects pass unseen. For rolls, keep the default and give --per-100m."
    return note


def fixed_notes(exclusions: Exclusions | None) -> list[str]:
    """What is left out, and what stood still."""
    notes = []
    if exclusions and exclusions.mask is not None:
        notes.append(
            f"The mask leaves out {percent(float(exclusions.mask.mean()))} of the frame: nothing there is judged."
        )
    if exclusions and exclusions.fixed:
        names = "; ".join(name_of(box, exclusions.width, exclusions.height) for box in exclusions.fixed)
        notes.append(
            f"In the same place in most good pictures: {names}. It counts as good there, and nowhere else. "
            "If it is a fault, mend it and teach again."
        )
    return notes


def blindness(places: Sequence[Box], labels: Flaws) -> PickglassError:
    """Why no model is written."""
    where = some([f"({box.x + box.width // 2}, {box.y + box.height // 2})" for box in places], 4)
    remedy = (
        "the good pictures vary there as much as such a hole does: take out any that are flawed or of another "
        "article, add more good ones, or leave that place out with --ignore"
    )
    return PickglassError(
        f"the model would pass a hole of about {places[0].width} px at (x, y) = {where}, so it was not written",
        remedy + ("; or allow more --false-alarms" if labels.limit > score_limit(RATES[1]) else ""),
    )


def describe(
    settings: DefectSettings, labels: Flaws, held_out: Sequence[Outcome], left_out: Sequence[Sample], frame: Image
) -> list[Section]:
    """The report's sections on false alarms, the configuration, the kinds, fixed things and the outliers."""
    found = [_alarms_section(settings, labels, held_out), _config_section(settings)]
    if labels.names:
        found.append(_kinds_section(labels, held_out))
    if settings.config.exclusions:
        found.append(_fixed_section(settings.config.exclusions, frame))
    if left_out:
        text = "These were given as good, but look defective or unlike the others. Training went on without them."
        found.append(Section("Pictures left out", text, [("picture",), *((s.short_name,) for s in left_out)]))
    return found


def _fixed_section(exclusions: Exclusions, frame: Image) -> Section:
    canvas = np.asarray(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) if frame.ndim == 2 else frame.copy(), np.uint8)
    if exclusions.mask is not None and exclusions.mask.shape == frame.shape[:2]:
        draw_heat(canvas, np.where(exclusions.mask, UNJUDGED, COLD).astype(np.uint8))
    for box in exclusions.fixed:
        cv2.rectangle(canvas, box, COLOURS["review"], max(2, len(canvas) // 200))
    caption = "A taught picture. What stood still is boxed, and what the mask leaves out is blue."
    return Section("Fixed things", " ".join(fixed_notes(exclusions)), pictures=[(canvas, caption)])


def _alarms_section(settings: DefectSettings, labels: Flaws, held_out: Sequence[Outcome]) -> Section:
    good = [finding.score or 0.0 for sample, finding in held_out if sample.label == GOOD]
    flawed = [finding.score or 0.0 for sample, finding in held_out if sample.label != GOOD]
    rows = [("--false-alarms", "false alarms a shift", "held-out good pictures failed", "held-out defects failed")]
    for rate in sorted({*RATES, float(f"{10**-labels.limit:.3g}")}, reverse=True):
        stopped, caught = (sum(10**-score < rate for score in scores) for scores in (good, flawed))
        detected = f"{caught} of {len(flawed)}" if flawed else "unknown"
        rows.append((f"{rate:g}", _per_shift(rate), f"{stopped} of {len(good)}", detected))
    text = (
        f"{alarms_note(settings, labels)} A score of 2 means that one good frame in 100 looks as bad, and 3 one in "
        f"1,000, whatever the frame's size. {count(len(good), 'good picture')} cannot show rates below one in "
        f"{len(good):,}: those come from a curve fitted to the highest scores, and hold only for cloth like the taught."
    )
    return Section("False alarms", text, rows)


def _config_section(settings: DefectSettings) -> Section:
    config, learned = settings.config, settings.learned
    assert learned
    cells = [learned.scene.pyramid.cell_size(level) for level in (0, learned.scene.pyramid.levels - 1)]
    bank = f"windows of about {config.layout.side} px, and repeats of up to {config.max_shift} px"
    rows = [
        ("setting", "chosen"),
        ("filter bank, for weave", bank if settings.bank_share else "not used: it missed most of the planted defects"),
        ("learned detector", f"cells of {cells[0]} to {cells[1]} px" + ", for broad stains alone" * learned.is_broad),
        ("its share of the false alarms", f"{learned.share:.0%}"),
        ("things keep their places", PLACEMENTS[type(learned.scene.placement)]),
        ("colour", "judged" if config.colour else "not judged: the taught pictures are grey"),
        ("background in the taught pictures", "yes" if config.layout.has_background else "no"),
    ]
    return Section("How the pictures are measured", table=rows)


def _kinds_section(labels: Flaws, held_out: Sequence[Outcome]) -> Section:
    rows: list[tuple[str, ...]] = [("kind", "pictures", "failed", "sent to review", "passed", "named correctly")]
    for name in labels.names:
        findings = [finding for sample, finding in held_out if sample.label == name]
        verdicts, right = Counter(f.verdict for f in findings), sum(f.label == name for f in findings)
        shares = (
            percent(number / len(findings))
            for number in (verdicts["fail"], verdicts["review"], verdicts["pass"], right)
        )
        rows.append((name, str(len(findings)), *shares))
    text = "Each kind weighs the same in training, however few its pictures. A kind never taught fails by looking odd."
    return Section("Kinds of defect, held out", text, rows)


def _percentage(share: float) -> str:
    return f"{100 * share:.2g}%"


def _per_shift(share: float) -> str:
    alarms = share * SHIFT_FRAMES
    return f"{alarms:,.0f}" if alarms >= 10 else f"{alarms:.2g}"
