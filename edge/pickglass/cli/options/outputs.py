"""The report that `train` and `evaluate` may write."""

from pathlib import Path

import click

from pickglass.io.outputs import check_outputs as check_outputs

REPORT = click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), metavar="R.html", help="Write a printable report."
)
