"""`pickglass train`."""

import logging
import math
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from pickglass.calibration.profile import Profile
from pickglass.cli.options.optics import optics_options
from pickglass.cli.options.outputs import REPORT, check_outputs
from pickglass.cli.options.task_flags import flags
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.inspection.model import SAME_SCALE
from pickglass.inspection.model_file import Card
from pickglass.inspection.pass_rule import mask_of, options_like, rule_changes, spelt_as_in
from pickglass.io.files import write_whole
from pickglass.io.pictures import shown
from pickglass.tasks import TASKS, load
from pickglass.tasks.teaching import options_of, teach
from pickglass.training.data.datasets import half_of, list_dataset
from pickglass.training.data.screening import screened
from pickglass.training.metrics import measure
from pickglass.training.records import Dataset
from pickglass.training.report import articles, sensitivity, summary
from pickglass.training.report.conclusion import conclude, division_caveat

MAX_ARTICLE_LENGTH = 200

log = logging.getLogger(__name__)


class TaskCommands(click.Group):
    """A command for each task, made when it is asked for, since that imports the task's fitting code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(TASKS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in TASKS:
            raise click.UsageError(f"{cmd_name!r} is not a task; choose {', '.join(TASKS)}.", ctx)
        return _command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Tasks"):
            formatter.write_dl([(name, task.summary) for name, task in TASKS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options may also stand before the task."""
        places = [n for n, word in enumerate(args) if word in TASKS]
        if places and args[0].startswith("-"):
            place = next((n for n in places if not args[n - 1].startswith("-")), places[0])
            args = [args[place], *args[:place], *args[place + 1 :]]
        return super().parse_args(ctx, args)


@click.group(cls=TaskCommands, subcommand_metavar="TASK DATA -o MODEL.npz")
def train() -> None:
    """Teach a model from labelled pictures. `pickglass train TASK --help` lists the options."""


def _command(task: str) -> click.Command:
    about = f"{TASKS[task].summary} DATA is a folder of class folders, or a CSV or xlsx of file, label and group."

    @click.command(task, help=about)
    @click.argument("data", type=click.Path(path_type=Path, readable=False))
    @click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, path_type=Path),
        required=True,
        metavar="MODEL.npz",
        help="The model file to write.",
    )
    @click.option(
        "--method",
        type=click.Choice(["default", "paper"]),
        default="default",
        help="`paper` follows the published method, for comparison.",
    )
    @click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The same seed gives the same file.")
    @click.option("--article", callback=_article, help="The article that it is for; a station refuses it for another.")
    @click.option(
        "--like",
        type=click.Path(dir_okay=False, path_type=Path, readable=False),
        metavar="OLD.npz",
        help="Keep this model's pass rule, article, method and scale, unless an option says otherwise.",
    )
    @REPORT
    @optics_options
    def command(**options: Any) -> None:
        _train(task, **options)

    command.params += flags(options_of(task))
    return command


def _article(ctx: click.Context, _: click.Parameter, article: str | None) -> str | None:
    if article is not None and not (0 < len(article.strip()) <= MAX_ARTICLE_LENGTH and article.isprintable()):
        raise click.BadParameter(f"give 1 to {MAX_ARTICLE_LENGTH} printable letters.")
    return article and article.strip()


def _train(
    task: str,
    data: Path,
    output: Path,
    like: Path | None,
    report: Path | None,
    mm_per_px: float | None,
    profile: Profile | None,
    **options: Any,
) -> None:
    old = load(like).card if like else None
    if like and old and old.task != task:
        raise PickglassError(
            f"{shown(like)} is a {old.task} model, not a {task} model", f"train {old.task}, or give another --like"
        )
    if (half := half_of(data, for_training=True)) != data:
        log.info("Training on %s. `pickglass evaluate` on %s uses the other half.", shown(half), shown(data))
    dataset = list_dataset(half, TASKS[task].labels, mm_per_px, profile)
    check_outputs([output, report], [data, *(sample.path for sample in dataset.samples)])
    if like and old:
        check_outputs([report], [like])
        kept = _kept(old, like, dataset)
        click.echo(plain(f"Kept from {shown(like)}: {_as_flags(kept) or 'nothing, since every option is given'}"))
        dataset = replace(dataset, mm_per_px=kept.pop("mm_per_px", dataset.mm_per_px))
        options |= kept
    dataset = screened(dataset)
    for note in dataset.notes:
        log.info("%s", note)
    content, model, validation = teach(task, dataset, **options)
    write_whole(output, content)
    held_out, labels = validation.held_out, model.card.labels
    for line in (*conclude(held_out, labels, division_caveat(held_out, validation.divided)).lines(), *validation.notes):
        click.echo(plain(line))
    if held_out:
        figures = measure(held_out, labels)
        unit = "pictures" if validation.divided else "specimens"
        click.echo(f"On held-out {unit} ({summary.extent(figures)}):\n{summary.as_text(figures)}")
    if validation.unseen:
        click.echo(articles.as_text(validation.unseen, labels))
    if model.card.sensitivity:
        click.echo("\n".join(map(plain, sensitivity.as_text(model.card).splitlines())))
    if like and old:
        for line in _differences(old, model.card, shown(like)):
            click.echo(plain(line))
    click.echo(f"Wrote {shown(output)} ({len(content) / 1000:.0f} kB, model {model.sha256[:12]}).")
    if report:
        from pickglass.training.report.page import training_report

        write_whole(report, training_report(model, half, dataset, validation))
        click.echo(f"Wrote {shown(report)}.")


def _kept(old: Card, like: Path, dataset: Dataset) -> dict[str, Any]:
    """The old model's options that the command line leaves open. Pictures that state their scale keep it."""
    source = click.get_current_context().get_parameter_source
    options = options_like(old) | ({} if mask_of(old) is None else {"ignore": str(like)})
    kept = {name: value for name, value in options.items() if source(name) is ParameterSource.DEFAULT}
    if source("false_alarms") is not ParameterSource.DEFAULT:  # it asks for a damage check
        kept.pop("damage", None)
    if "expect" in kept:
        kept["expect"] = spelt_as_in((sample.label for sample in dataset.samples), kept["expect"])
    if old.mm_per_px and not dataset.mm_per_px:
        kept["mm_per_px"] = old.mm_per_px
    return kept


def _as_flags(options: dict[str, Any]) -> str:
    pairs = [(name, one) for name, value in options.items() for one in (value if type(value) is tuple else [value])]
    return " ".join(
        f"--no-{name}" if value is False else f"--{name.replace('_', '-')} {shlex.quote(str(value))}"
        for name, value in pairs
    )


def _differences(old: Card, new: Card, name: str) -> list[str]:
    changes = rule_changes(old, new)
    lines = [f"{'Looser' if change.is_looser else 'Stricter'} than {name}: {change.text}." for change in changes]
    if any(change.is_looser for change in changes):
        lines.append("To replace it on a station, deploy with --allow-looser.")
    others = {"article": (old.article, new.article), "method": (old.method, new.method)}
    if not math.isclose(old.mm_per_px or 0, new.mm_per_px or 0, rel_tol=SAME_SCALE):
        others["scale in mm per pixel"] = (f"{old.mm_per_px:g}" if old.mm_per_px else None, f"{new.mm_per_px:g}")
    return (lines or [f"The pass rule is that of {name}."]) + [
        f"The {what} is {after}, where {name} has {before or 'none'}."
        for what, (before, after) in others.items()
        if before != after
    ]
