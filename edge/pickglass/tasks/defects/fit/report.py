"""What the training report says of a defect model."""

from collections import Counter
from collections.abc import Sequence

from pickglass.labels import GOOD, Flaws
from pickglass.tasks.defects.decision import passing_limit
from pickglass.tasks.defects.settings import DefectSettings
from pickglass.training.records import Outcome, Sample, Section
from pickglass.wording import count, percent

SHIFT_FRAMES = 8 * 3600 * 2  # eight hours at two frames a second
RATES = (0.05, 0.01, 0.001, 0.0001)


def alarms_note(settings: DefectSettings, labels: Flaws) -> str:
    """What the limits cost in false alarms and reviews during a shift."""
    failed, held = 10**-labels.limit, 10 ** -passing_limit(settings, labels)
    note = (
        f"The limit allows false alarms on {_percentage(failed)} of good frames: "
        f"{_per_shift(failed)} in a shift of 8 hours at 2 frames a second (--false-alarms)."
    )
    if held > 1.01 * failed:
        note += f" To catch faint defects, about {_per_shift(held - failed)} more go to review (--reviews)."
    return note


def describe(
    settings: DefectSettings, labels: Flaws, held_out: Sequence[Outcome], left_out: Sequence[Sample]
) -> list[Section]:
    """The report's sections on false alarms, the configuration, the kinds and the outliers."""
    found = [_alarms_section(settings, labels, held_out), _config_section(settings)]
    if labels.names:
        found.append(_kinds_section(labels, held_out))
    if left_out:
        text = "These were given as good, but look defective or unlike the others. Training went on without them."
        found.append(Section("Pictures left out", text, [("picture",), *((s.short_name,) for s in left_out)]))
    return found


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
    config = settings.config
    rows = [
        ("setting", "chosen"),
        ("window", f"about {config.layout.side} px"),
        ("longest repeat of the weave", f"{config.max_shift} px"),
        ("colour", "judged" if config.colour else "not judged: the taught pictures are grey"),
        ("background in the taught pictures", "yes" if config.layout.has_background else "no"),
    ]
    return Section("How the cloth is measured", table=rows)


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
