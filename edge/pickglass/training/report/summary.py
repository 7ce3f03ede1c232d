"""The figures in words, for the terminal and for the report."""

from typing import NamedTuple

from pickglass.training.metrics import ClassMetrics, ConfidenceInterval, FlawMetrics, GradeMetrics, Metrics
from pickglass.wording import count, percent


class MetricLine(NamedTuple):
    """One metric, as a row on the terminal or a tile on the page."""

    name: str
    value: str
    detail: str = ""


def extent(figures: Metrics) -> str:
    """How many pictures and specimens the metrics rest on."""
    return f"{count(figures.pictures, 'picture')} of {count(figures.specimens, 'specimen')}"


def agreement(figures: Metrics) -> list[MetricLine]:
    """How well the answers agree with the labels."""
    limits = _between(figures.accuracy_limits)
    if isinstance(figures, GradeMetrics):
        without = f", without the {figures.invalid} invalid" if figures.invalid else ""
        return [
            MetricLine("Mean error", _decimal(figures.mean_error), f"grades{without}"),
            MetricLine("Exact grade", percent(figures.accuracy), limits),
            MetricLine("Within half a grade", percent(figures.within_half_grade)),
            MetricLine("Weighted kappa", _decimal(figures.weighted_kappa), "1 is perfect, 0 is chance"),
            MetricLine(
                "Band coverage",
                percent(figures.band_coverage),
                f"{_decimal(figures.band_width)} grades wide on average",
            ),
        ]
    if isinstance(figures, FlawMetrics) and not figures.should_fail:
        return []  # a model that passes everything would score 100% on good pictures
    lines = [MetricLine("Accuracy", percent(figures.accuracy), limits)]
    if len(figures.confusion) > 1:
        lines.append(MetricLine("Balanced accuracy", percent(figures.balanced_accuracy), "every label counts alike"))
    if figures.review or figures.invalid:
        lines.append(
            MetricLine("Accuracy when sure", percent(figures.accuracy_when_sure), "without review and invalid")
        )
    if isinstance(figures, FlawMetrics) and figures.auroc is not None:
        lines.append(MetricLine("AUROC", f"{figures.auroc:.3f}", "1 is perfect, 0.5 is chance"))
    if isinstance(figures, ClassMetrics) and figures.untaught:
        lines.append(MetricLine("Untaught parts given a name", f"{figures.untaught_named} of {figures.untaught}"))
    return lines


def verdicts(figures: Metrics) -> list[MetricLine]:
    """How many verdicts were wrong, or left to a person."""
    passes = f"{figures.false_passes} of {figures.should_fail} that should fail; {_between(figures.false_pass_limits)}"
    rejects = (
        f"{figures.false_rejects} of {figures.should_pass} that should pass; {_between(figures.false_reject_limits)}"
    )
    lines = [
        MetricLine(
            "False passes",
            percent(figures.false_pass_rate),
            passes if figures.should_fail else "no picture should fail, so the miss rate is unknown",
        ),
        MetricLine(
            "False rejects",
            percent(figures.false_reject_rate),
            rejects if figures.should_pass else "no picture should pass",
        ),
    ]
    if isinstance(figures, ClassMetrics) and not figures.should_fail:
        lines = []  # every taught part passes, so only the name can be wrong
    for name, number in (("Review", figures.review), ("Invalid", figures.invalid)):
        lines.append(MetricLine(name, percent(number / max(figures.pictures, 1)), f"{number} of {figures.pictures}"))
    return lines


def as_text(figures: Metrics) -> str:
    """All the metrics, as a table for the terminal."""
    lines = agreement(figures) + verdicts(figures)
    width = max(len(line.name) for line in lines)
    return "\n".join(
        f"  {name.lower().replace('auroc', 'AUROC'):{width}}  {value:>7}  {detail}".rstrip()
        for name, value, detail in lines
    )


def _decimal(value: float | None) -> str:
    return "unknown" if value is None else f"{value:.2f}"


def _between(limits: ConfidenceInterval) -> str:
    return f"95% limits {percent(limits[0])} to {percent(limits[1])}" if limits else ""
