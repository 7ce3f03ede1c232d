"""Finds the mistake in a station file that msgspec has refused, and names it with the nearest right key or value.

msgspec gives the place and the cause only as English text, and suggests nothing. So this module walks the document
beside the schema (`msgspec.inspect`), and has msgspec convert one value at a time until one fails.
"""

import difflib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import inspect as types

_SHOWN_CHARACTERS = 60  # of a wrong value
_WORDS: dict[type, str] = {
    types.BoolType: "true or false, without quotes",
    types.StrType: "text in quotes",
    types.CustomType: "a path in quotes",
    types.StructType: "a table, with its name in [brackets] on a line of its own",
}

Convert = Callable[[Any, Any], object]  # converts a value to a type, or raises msgspec.ValidationError


def explain(document: dict[str, Any], schema: type, convert: Convert) -> tuple[str, str]:
    """The cause and the remedy of the first mistake in a document that does not convert to `schema`."""
    root = types.type_info(schema)

    def mistake(value: Any, annotation: Any, path: list[str]) -> tuple[str, str] | None:
        try:
            convert(value, annotation)
        except msgspec.ValidationError as error:
            kind = types.type_info(annotation)
            if not (isinstance(value, dict) and _structs(kind)):
                return _wrong_value(value, kind, path)
            # If every key is right, the table's own `__post_init__` has refused their combination.
            cause = f"[{'.'.join(path)}]: {error}" if path else str(error)
            return in_table(value, kind, path) or (cause, "correct it")
        return None

    def in_table(table: dict[str, Any], kind: types.Type, path: list[str]) -> tuple[str, str] | None:
        keys, struct = _keys(kind, table), _structs(kind, table)[0]
        if (tag := struct.tag_field) and tag not in table:
            if typed := _nearest(tag, table.keys() - keys.keys()):
                return f"unknown key {_named(path, typed)}", f"did you mean `{tag}`?"
            return _missing(path, tag, keys[tag])
        if tag and table[tag] != struct.tag:
            return _wrong_value(table[tag], keys[tag], [*path, tag])
        fields = {field.encode_name: field for field in msgspec.structs.fields(struct.cls)}
        for key, value in table.items():
            if key not in keys:
                return f"unknown key {_named(path, key)}", _suggestion(key, keys, root)
            if key != tag and (found := mistake(value, fields[key].type, [*path, key])):
                return found
        return next(
            (_missing(path, key, keys[key]) for key in fields if fields[key].required and key not in table), None
        )

    found = mistake(document, schema, [])
    assert found
    return found


def _missing(path: list[str], key: str, kind: types.Type) -> tuple[str, str]:
    return f"{_named(path, key)} is missing", f"add it: {_expected(kind)}"


def _wrong_value(value: Any, kind: types.Type, path: list[str]) -> tuple[str, str]:
    near = _nearest(str(value), map(str, _choices(kind)))
    shown = str(value) if isinstance(value, float) else msgspec.json.encode(value).decode()
    cause = f"{_named(path[:-1], path[-1])} cannot be {shown[:_SHOWN_CHARACTERS]}"
    if path[-1] == "url":  # its value may hold a password
        cause = "`url` is not text"
    return cause, f'did you mean "{near}"?' if near else f"write {_expected(kind)}"


def _named(path: list[str], key: str) -> str:
    return f"`{key}` under [{'.'.join(path)}]" if path else f"`{key}`"


def _nearest(word: str, choices: Iterable[str]) -> str | None:
    lowered = {choice.lower(): choice for choice in choices}
    word = word.lower().strip()
    close = difflib.get_close_matches(word, lowered, n=1) or [c for c in lowered if c.startswith(f"{word}_")]
    return lowered[close[0]] if close else None


def _alternatives(kind: types.Type) -> list[types.Type]:
    if isinstance(kind, types.Metadata):
        return _alternatives(kind.type)
    if isinstance(kind, types.UnionType):
        return [one for part in kind.types for one in _alternatives(part) if not isinstance(one, types.NoneType)]
    return [kind]


def _structs(kind: types.Type, table: dict[str, Any] | None = None) -> list[types.StructType]:
    """The Structs that a table may be: only that of its own `kind`, if it names one."""
    structs = [one for one in _alternatives(kind) if isinstance(one, types.StructType)]
    return [one for one in structs if table and one.tag_field and one.tag == table.get(one.tag_field)] or structs


def _keys(kind: types.Type, table: dict[str, Any] | None = None) -> dict[str, types.Type]:
    """The keys that a table may have, with their types."""
    structs = _structs(kind)
    tags = {one.tag_field: types.LiteralType(tuple(str(s.tag) for s in structs)) for one in structs if one.tag_field}
    return {**tags, **{field.encode_name: field.type for one in _structs(kind, table) for field in one.fields}}


def _tables_with(key: str, kind: types.Type, path: tuple[str, ...] = ()) -> Iterator[str]:
    for name, inner in _keys(kind).items():
        if name == key:
            yield f"under [{'.'.join(path)}]" if path else "at the top, above the first [table]"
        yield from _tables_with(key, inner, (*path, name))


def _suggestion(key: str, keys: dict[str, types.Type], root: types.Type) -> str:
    near, tables = _nearest(key, keys), list(_tables_with(key, root))
    if "password" in key.lower():
        return "keep the password in a file of its own, and name that with `password_file` under [mqtt]"
    here = f"the keys here are {', '.join(keys)}"
    if tables:
        return f"it belongs {' or '.join(tables)}" + (f", or did you mean `{near}`?" if near else f" ({here})")
    return f"did you mean `{near}`?" if near else here


def _choices(kind: types.Type) -> list[object]:
    return [value for one in _alternatives(kind) if isinstance(one, types.LiteralType) for value in one.values]


def _expected(kind: types.Type) -> str:
    return " or ".join(dict.fromkeys(map(_described, _alternatives(kind))))


def _described(kind: types.Type) -> str:
    if isinstance(kind, types.LiteralType):
        return "one of " + ", ".join(msgspec.json.encode(value).decode() for value in kind.values)
    if isinstance(kind, types.IntType | types.FloatType):
        bounds = {"above": kind.gt, "from": kind.ge, "below": kind.lt, "up to": kind.le}
        limits = [f"{word} {bound:.10g}" for word, bound in bounds.items() if bound is not None]
        return " ".join(["a whole number" if isinstance(kind, types.IntType) else "a number", *limits]) + " (no quotes)"
    if isinstance(kind, types.CollectionType):
        return f"a list in [brackets], each item {_expected(kind.item_type)}"
    if isinstance(kind, types.DictType):
        return f"a table, each value {_expected(kind.value_type)}"
    if isinstance(kind, types.StrType) and kind.min_length:
        return f"text in quotes, of {kind.min_length} to {kind.max_length} letters"
    if isinstance(kind, types.TupleType):
        return f"a list in [brackets] of {len(kind.item_types)} items, the first {_expected(kind.item_types[0])}"
    return _WORDS.get(type(kind), "another value")
