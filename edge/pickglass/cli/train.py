from pathlib import Path
from typing import Any

import click
import msgspec

from pickglass.files import write_whole
from pickglass.tasks import TASKS
from pickglass.tasks.teaching import options_of, teach
from pickglass.training.datasets import read_dataset


class TaskCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(TASKS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in TASKS else None


@click.group(cls=TaskCommands)
def train() -> None:
    """Teach a model from labelled pictures."""


def _command(task: str) -> click.Command:
    @click.command(task, help=TASKS[task].summary)
    @click.argument("data", type=click.Path(path_type=Path))
    @click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True)
    @click.option("--method", type=click.Choice(["default", "paper"]), default="default")
    @click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
    def command(data: Path, output: Path, **options: Any) -> None:
        trained = teach(task, read_dataset(data, TASKS[task].labels), **options)
        write_whole(output, trained.content)
        for note in trained.taught.notes:
            click.echo(note)

    for field in msgspec.structs.fields(options_of(task)):
        command.params.append(click.Option([f"--{field.name.replace('_', '-')}"], default=field.default))
    return command
