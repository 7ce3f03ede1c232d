"""The options by which `train`, `evaluate` and `inspect` are told the pictures' scale and corrections."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from pickglass.calibration.profile import Profile, load_profile

Command = TypeVar("Command", bound=Callable[..., Any])


class Number(click.FloatRange):
    """NaN lies outside no range, so FloatRange would let it in."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def optics_options(command: Command) -> Command:
    """Gives the command `profile`, loaded, and `mm_per_px`, which is the profile's unless it is given."""
    profile = click.option(
        "--profile",
        type=click.Path(path_type=Path, readable=False),
        callback=lambda ctx, _, path: path and load_profile(path),
        is_eager=True,
        help="The camera's profile, for pictures that no station has corrected.",
    )
    scale = click.option(
        "--mm-per-px", type=Number(1e-4, 1e3), callback=_scale, help="The pictures' scale, in millimetres per pixel."
    )
    return scale(profile(command))


def _scale(ctx: click.Context, _: click.Parameter, given: float | None) -> float | None:
    profile: Profile | None = ctx.params.get("profile")
    return given or (profile.mm_per_px if profile else None)
