"""The option by which `train`, `evaluate` and `inspect` are told the pictures' scale."""

import math

import click


class Number(click.FloatRange):
    """NaN lies outside no range, so FloatRange would let it in."""

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


MM_PER_PX = click.option("--mm-per-px", type=Number(1e-4, 1e3), help="The pictures' scale, in millimetres per pixel.")
