"""`pickglass train`."""

import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from pickglass.cli.options.optics import optics_options
from pickglass.cli.options.outputs import REPORT
from pickglass.cli.options.task_flags import flags
from pickglass.cli.terminal import plain
from pickglass.errors import PickglassError
from pickglass.io.pictures import shown
from pickglass.tasks import TASKS
from pickglass.tasks.api import TrainedModel, TrainingPlan, checked_article, plan_training
from pickglass.tasks.retraining import differences
from pickglass.tasks.teaching import options_of
from pickglass.training.report import articles, sensitivity, summary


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
    @click.option(
        "--article", callback=article_option, help="The article that it is for; a station uses it for no other."
    )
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


def article_option(ctx: click.Context, _: click.Parameter, article: str | None) -> str | None:
    """The callback of --article."""
    try:
        return checked_article(article)
    except PickglassError as error:
        raise click.BadParameter(f"{error.remedy}.") from None


def _train(task: str, data: Path, output: Path, report: Path | None, mm_per_px: float | None, **options: Any) -> None:
    plan = plan_training(task, data, output=output, report=report, mm_per_px=mm_per_px, **given_options(options))
    run_and_print(plan, report)


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the command line sets. The others are left to --like."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if source(name) is not ParameterSource.DEFAULT}


def run_and_print(plan: TrainingPlan, report: Path | None) -> TrainedModel:
    """Trains, writes the plan's output and the report, and says what came of it."""
    assert plan.output
    if plan.like:
        click.echo(
            plain(f"Kept from {plan.like.name}: {_as_flags(plan.kept) or 'nothing, since every option is given'}")
        )
    model = plan.run()
    training = model.training
    for line in (*training.conclusion.lines(), *training.validation.notes):
        click.echo(plain(line))
    if figures := training.figures:
        unit = "pictures" if training.validation.divided else "specimens"
        click.echo(f"On held-out {unit} ({summary.extent(figures)}):\n{summary.as_text(figures)}")
    if training.validation.unseen:
        click.echo(articles.as_text(training.validation.unseen, model.card.labels))
    if model.card.sensitivity:
        click.echo("\n".join(map(plain, sensitivity.as_text(model.card).splitlines())))
    if plan.like:
        for line in differences(plan.like, model.card):
            click.echo(plain(line))
    click.echo(f"Wrote {shown(plan.output)} ({len(model.content or b'') / 1000:.0f} kB, model {model.sha256[:12]}).")
    if report:
        training.save_report(report)
        click.echo(f"Wrote {shown(report)}.")
    return model


def _as_flags(options: dict[str, Any]) -> str:
    pairs = [(name, one) for name, value in options.items() for one in (value if type(value) is tuple else [value])]
    return " ".join(
        f"--no-{name}" if value is False else f"--{name.replace('_', '-')} {shlex.quote(str(value))}"
        for name, value in pairs
    )
