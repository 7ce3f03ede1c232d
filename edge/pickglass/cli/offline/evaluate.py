"""`pickglass evaluate`."""

import logging
from pathlib import Path

import click
import msgspec

from pickglass.calibration.profile import Profile
from pickglass.cli.options.model import MODEL, check_order
from pickglass.cli.options.optics import optics_options
from pickglass.cli.options.outputs import REPORT, check_outputs
from pickglass.cli.terminal import plain
from pickglass.io.files import write_whole
from pickglass.io.pictures import shown
from pickglass.tasks import load
from pickglass.training.data.datasets import half_of, list_dataset
from pickglass.training.evaluation import judged, optimistic_bias, trained_on
from pickglass.training.metrics import measure
from pickglass.training.report import summary
from pickglass.training.report.conclusion import conclude

log = logging.getLogger(__name__)


@click.command()
@MODEL
@click.argument("data", type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one JSON object.")
@REPORT
@optics_options
def evaluate(
    model_file: Path, data: Path, as_json: bool, report: Path | None, mm_per_px: float | None, profile: Profile | None
) -> None:
    """Measure a model on labelled pictures. DATA is a folder of class folders, or a CSV or xlsx label file."""
    check_order(model_file, data)
    model = load(model_file)
    if (half := half_of(data, for_training=False)) != data:
        log.info("Evaluating on %s.", shown(half))
        data = half
    dataset = list_dataset(data, type(model.card.labels), mm_per_px, profile)
    check_outputs([report], [model_file, data, *(sample.path for sample in dataset.samples)])
    model = model.at_scale(dataset.mm_per_px)
    dataset, outcomes = judged(model, dataset)
    for note in dataset.notes:
        log.info("%s", note)
    if seen := trained_on(model, dataset):
        log.warning("Warning: %s", optimistic_bias(seen))
    figures = measure(outcomes, model.card.labels)
    if as_json:
        about = {"task": model.task, "model": model.sha256, "trained_on": seen}
        click.echo(msgspec.json.encode(about | msgspec.structs.asdict(figures) | {"notes": dataset.notes}))
    else:
        for line in conclude(outcomes, model.card.labels, [optimistic_bias(seen)] if seen else []).lines():
            click.echo(plain(line))
        click.echo(f"On {summary.extent(figures)}:\n{summary.as_text(figures)}")
    if report:
        from pickglass.training.report.page import evaluation_report

        write_whole(report, evaluation_report(model, data, dataset, outcomes))
