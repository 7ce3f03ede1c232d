import logging
from pathlib import Path
from typing import Any

import click

from pickglass.calibration.profile import Profile
from pickglass.cli.optics import optics_options
from pickglass.cli.outputs import REPORT, check_outputs
from pickglass.cli.task_flags import flags
from pickglass.files import write_whole
from pickglass.pictures import shown
from pickglass.tasks import TASKS
from pickglass.tasks.teaching import options_of, teach
from pickglass.training import summary
from pickglass.training.datasets import list_dataset
from pickglass.training.figures import measure
from pickglass.training.screening import screened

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
    about = f"{TASKS[task].summary} DATA is a folder of class folders, or a CSV of file, label and group."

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
    report: Path | None,
    mm_per_px: float | None,
    profile: Profile | None,
    **options: Any,
) -> None:
    dataset = list_dataset(data, TASKS[task].labels, mm_per_px, profile)
    check_outputs([output, report], [data, *(sample.path for sample in dataset.samples)])
    dataset = screened(dataset)
    for note in dataset.notes:
        log.info("%s", note)
    content, model, taught = teach(task, dataset, **options)
    write_whole(output, content)
    for note in taught.notes:
        click.echo(note)
    if taught.held_out:
        figures = measure(taught.held_out, taught.labels)
        click.echo(f"On held-out specimens ({summary.extent(figures)}):\n{summary.as_text(figures)}")
    else:
        click.echo("The error on held-out specimens is unknown: there are too few to hold any out.")
    click.echo(f"Wrote {shown(output)} ({len(content) / 1000:.0f} kB, model {model.sha256[:12]}).")
    if report:
        from pickglass.training.report import training_report

        write_whole(report, training_report(model, data, dataset, taught))
        click.echo(f"Wrote {shown(report)}.")
