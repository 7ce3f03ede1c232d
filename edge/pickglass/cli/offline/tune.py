"""`pickglass tune`."""

from pathlib import Path
from typing import Any

import click

from pickglass.cli.options.model import MODEL, check_order
from pickglass.cli.options.optics import Number, optics_options
from pickglass.cli.options.outputs import check_outputs
from pickglass.cli.terminal import plain
from pickglass.inspection import model_file as files
from pickglass.io.files import write_whole
from pickglass.io.pictures import shown
from pickglass.labels import MAX_MIN_SIZE_MM, MAX_PER_100M, NONE
from pickglass.tasks.defects.masks import mask_png, read_mask
from pickglass.tasks.retraining import OldModel, differences
from pickglass.tasks.tuning import Tuner, Tuning
from pickglass.tasks.tuning_trials import in_words
from pickglass.training.report import sensitivity


@click.command()
@MODEL
@click.argument("data", type=click.Path(path_type=Path, readable=False), required=False)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="NEW.npz", help="The model to write."
)
@click.option(
    "--false-alarms", type=Number(1e-9, 0.5), metavar="X", help="The share of good pictures that may fail: 0.01 is 1%."
)
@click.option(
    "--per-100m",
    type=Number(0, MAX_PER_100M),
    metavar="N",
    help="Rolls: the false defects in 100 m that may fail. Fainter ones go to review. 0 is off.",
)
@click.option(
    "--min-size",
    type=Number(0, MAX_MIN_SIZE_MM),
    metavar="MM",
    help="Defects: a shorter one is reported, but passes. 0 is off.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="KIND",
    help=f"Defects: a taught kind that is reported, but passes. Repeat it for each. `{NONE}` is off.",
)
@click.option(
    "--ignore",
    metavar="MASK.png",
    help=f"Defects: a picture of the frame's size whose white is left out. `{NONE}` is off.",
)
@click.option("--pass-grade", type=Number(1, 5, min_open=True), metavar="G", help="Pilling: the lowest that passes.")
@click.option(
    "--expect", metavar="LABEL", help=f"Parts: the one that passes, or a kit such as nut=4,washer=4. `{NONE}` is off."
)
@click.option(
    "--tolerance", multiple=True, help=f"Parts: one's limits in mm, as bolt:length=40+-0.2. `{NONE}` drops all others."
)
@click.option(
    "--last",
    type=click.IntRange(1),
    default=200,
    show_default=True,
    help="How many of a station's kept pictures to try.",
)
@optics_options
def tune(model_file: Path, data: Path | None, output: Path | None, last: int, profile: Any, **options: Any) -> None:
    """Change a model's sensitivity or pass rule, without training. What is not given stays as it is.

    With DATA it shows what each setting catches and stops. DATA is labelled pictures, as for `train`, or a station
    file or state folder, for the pictures that the station has kept. A model that was taught without a scale takes
    that of --mm-per-px or --profile.
    """
    check_order(model_file, data or model_file)
    name, mask = shown(model_file), options.pop("ignore")
    tuner, scale = Tuner(files.read_bytes(model_file), name), options["mm_per_px"]
    if data and tuner.model.card.mm_per_px:  # the scale is that of the pictures
        options["mm_per_px"] = None
    tuning = Tuning(**{key: None if value == () else value for key, value in options.items()}, ignore=_mask(mask))
    if not (data or tuning.given()):
        if output:
            raise click.UsageError(f"give a setting to change; {name} has {_as_flags(tuner.settings)}")
        click.echo(plain(f"{name} has {_as_flags(tuner.settings)}"))
        return
    if not (data or output):
        raise click.UsageError("give -o NEW.npz to write the tuned model, or DATA to try it on")
    check_outputs([output], [model_file, *filter(None, [data, mask and Path(mask)])])
    content, model, _, notes = tuner.tuned(tuning)
    if data:
        from pickglass.cli.offline.tune_table import comparison

        for line in comparison(tuner, tuning, data, last, scale, profile, output):
            click.echo(plain(line))
    if tuning.given():
        for line in (*differences(OldModel(name, tuner.model.card, tuner.content), model.card), *notes):
            click.echo(plain(line))
    if model.card.sensitivity and (tuning.false_alarms or tuning.min_size is not None or tuning.allow):
        click.echo("\n".join(map(plain, sensitivity.as_text(model.card).splitlines())))
    if output:
        write_whole(output, content)
        click.echo(f"Wrote {shown(output)} ({len(content) / 1000:.0f} kB, model {model.sha256[:12]}).")


def _mask(path: str | None) -> bytes | None:
    if path in (None, NONE):
        return None if path is None else b""
    return mask_png(read_mask(Path(path)), f"the mask {shown(Path(path))}")


def _as_flags(settings: Tuning) -> str:
    return ", ".join(in_words(name, value) for name, value in settings.given().items()) or "nothing that can be tuned"
