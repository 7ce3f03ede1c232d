"""`pickglass evaluate`."""

from pathlib import Path

import click
import msgspec

from pickglass.calibration.profile import Profile
from pickglass.cli.options.model import MODEL, check_order
from pickglass.cli.options.optics import optics_options
from pickglass.cli.options.outputs import REPORT
from pickglass.cli.terminal import plain
from pickglass.tasks import api
from pickglass.training.report import summary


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
    found = api.evaluate(model_file, data, mm_per_px=mm_per_px, profile=profile, report=report)
    if as_json:
        click.echo(msgspec.json.encode(found.as_dict()))
    else:
        for line in found.conclusion.lines():
            click.echo(plain(line))
        click.echo(f"On {summary.extent(found.figures)}:\n{summary.as_text(found.figures)}")
