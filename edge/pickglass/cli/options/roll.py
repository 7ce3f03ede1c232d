"""The arguments that say which roll a command is about."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from pickglass.reports.sources import is_source

Command = TypeVar("Command", bound=Callable[..., Any])


def roll_arguments(command: Command) -> Command:
    """Adds `SOURCE... [NAME]` as `arguments`, and --inspection."""
    words = "Which inspection of the roll, from 1; else the latest."
    click.option("--inspection", type=click.IntRange(1), help=words)(command)
    return click.argument("arguments", nargs=-1, required=True, metavar="SOURCE... [NAME]")(command)


def sources_and_name(arguments: Sequence[str]) -> tuple[list[Path], str | None]:
    """The last of several arguments is the roll's name, unless it is a station file, a journal or a history."""
    *sources, last = arguments
    if sources and not (last and is_source(Path(last))):
        return list(map(Path, sources)), last
    return list(map(Path, arguments)), None
