"""A task's `Options` as command-line flags, with their help and bounds."""

from typing import Any

import click
import msgspec
from msgspec import inspect

from pickglass.cli.options.optics import Number


def flags(options: type[msgspec.Struct]) -> list[click.Option]:
    """A click option for each field."""
    record = inspect.type_info(options)
    assert isinstance(record, inspect.StructType)
    return [_flag(field) for field in record.fields]


def _flag(field: inspect.Field) -> click.Option:
    name, kind = field.name.replace("_", "-"), field.type
    settings: dict[str, Any] = {"show_default": True, "required": field.required}
    if field.default not in (msgspec.NODEFAULT, None):
        settings["default"] = field.default
    while True:
        if isinstance(kind, inspect.Metadata):
            settings.setdefault("help", (kind.extra_json_schema or {}).get("description"))
            kind = kind.type
        elif isinstance(kind, inspect.UnionType):
            (kind,) = (member for member in kind.types if not isinstance(member, inspect.NoneType))
        elif isinstance(kind, inspect.VarTupleType | inspect.ListType):
            settings["multiple"], kind = True, kind.item_type
        elif isinstance(kind, inspect.BoolType):
            return click.Option([f"--{name}/--no-{name}"], **settings)
        else:
            return click.Option([f"--{name}"], type=_type(kind), **settings)


def _type(kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.LiteralType):
        return click.Choice(kind.values)
    if not isinstance(kind, inspect.IntType | inspect.FloatType):
        return click.STRING
    numbers: Any = click.IntRange if isinstance(kind, inspect.IntType) else Number
    low, high = kind.gt if kind.ge is None else kind.ge, kind.lt if kind.le is None else kind.le
    return numbers(low, high, min_open=kind.gt is not None, max_open=kind.lt is not None)
