"""What pilling adds to the output of `train` and to its report."""

from collections.abc import Sequence

from pickglass.kernels.pilling.matched_filter import TYPICAL
from pickglass.tasks.pilling.detectors import NETWORK_CUES, TEMPLATE_CUES
from pickglass.tasks.pilling.features import FULL_CONTRAST
from pickglass.tasks.pilling.fit.conformal import ENOUGH_SPECIMENS
from pickglass.tasks.pilling.fit.feature_table import PillingFeatureTable
from pickglass.tasks.pilling.fit.selection import SelectedDetector
from pickglass.tasks.pilling.judge import PillingJudge
from pickglass.tasks.pilling.network import CERTAIN
from pickglass.tasks.pilling.pyramid import GREY_LEVEL
from pickglass.training.records import Outcome, Section

NEEDS_REFERENCE = 1.5  # times wider, the band without an unrubbed piece is worth a note


def training_notes(table: PillingFeatureTable, judge: PillingJudge, held_out: Sequence[Outcome]) -> list[str]:
    """A line for each picture that was left out, and for each gap in the data that sends pictures to review."""
    notes, limit = list(table.notes), judge.labels.limit
    if len({(sample.grade or 0.0) >= limit for sample in table.samples}) == 1:
        notes.append(f"Every taught grade is on one side of the pass grade, {limit:g}: add specimens of the other.")
    elif judge.settings.untaught_range:
        notes.append("A grade beside the pass grade is missing, so its like will go to review.")
    if judge.settings.bare_half_width > NEEDS_REFERENCE * judge.settings.half_width:
        notes.append("Give the unrubbed piece with each specimen: without it the band is wider, and more go to review.")
    specimens = len({sample.group for sample in table.samples})
    reviews = sum(finding.verdict == "review" for _, finding in held_out)
    if specimens < ENOUGH_SPECIMENS and 2 * reviews > len(held_out):
        notes.append(
            f"Most pictures go to review, since {specimens} specimens give a wide band: "
            f"gather {ENOUGH_SPECIMENS} or more, and check the labels of the worst misses in the --report."
        )
    return notes


def detector_section(judge: PillingJudge, selected: Sequence[SelectedDetector]) -> Section:
    """The report's table of the detectors that training selected."""
    rows = [("cue", "low-pass sigma", "threshold", "weight alone", "error alone, on the taught pictures")]
    for k, (member, one) in enumerate(zip(judge.settings.members, selected, strict=True)):
        detector = member.detector
        if detector.is_paper:
            threshold = f"grey level {member.threshold // GREY_LEVEL}"
        elif detector.cue in NETWORK_CUES or detector.cue in TEMPLATE_CUES:
            whole = (CERTAIN, "certainty") if detector.cue == "network" else (TYPICAL, "of the taught pill")
            threshold = f"{member.threshold / whole[0]:.0%} {whole[1]}"
        else:
            threshold = f"{member.threshold / FULL_CONTRAST:.1%} contrast"
        weight = judge.ensemble.measure[1 << k] / judge.ensemble.measure[-1]
        rows.append((detector.cue, f"{detector.sigma:.1f} px", threshold, f"{weight:.2f}", f"{one.error:.2f} grade"))
    text = (
        "Training compared the cues, scales and thresholds, and gave each of these its own T2FCMAC. "
        f"The band holds the grades within {judge.settings.half_width:.2f} of the score."
    )
    if judge.settings.unseen_half_width > judge.settings.half_width:
        text += f" On cloth that is like no taught article, that is {judge.settings.unseen_half_width:.2f}."
    if judge.settings.bare_half_width > judge.settings.half_width:
        text += f" Without the unrubbed piece, it is {judge.settings.bare_half_width:.2f}."
    return Section("How it looks for pills", text, rows)
