"""The MODEL that `inspect` and `evaluate` take first."""

from pathlib import Path

import click

from pickglass.io.pictures import shown

MODEL = click.argument("model_file", metavar="MODEL", type=click.Path(path_type=Path, readable=False))


def check_order(first: Path, last: Path) -> None:
    """Raises a usage error if the model seems to have been given last."""
    if first.suffix != ".npz" and last.suffix == ".npz":
        raise click.UsageError(f"the model comes first: put {shown(last)} before {shown(first)}")
