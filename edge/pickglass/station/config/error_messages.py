"""Turns msgspec's complaint about a station file into its cause and the nearest right key or value."""

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import inspect as types

_WORDS: dict[type, str] = {
    types.BoolType: "true or false, without quotes",
    types.StrType: "text in quotes",
    types.CustomType: "a path in quotes",
    types.StructType: "a table, with its name in [brackets] on a line of its own",
    types.DictType: "a table",
}


def explain(complaint: str, document: dict[str, Any], schema: type) -> tuple[str, str]:
    fault, _, place = complaint.partition(" - at `$")
    path = re.findall(r"\.(\w+)", place)
    root = types.type_info(schema)
    value, kind = document, root
    for key in path:
        kind, value = _keys(kind, value).get(key, types.AnyType()), _inside(value, key)

    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", fault, re.DOTALL):
        return f"unknown key {_named(path, unknown[1])}", _instead(unknown[1], _keys(kind, value), root)
    if missing := re.fullmatch(r"Object missing required field `(.*)`", fault):
        key, keys = missing[1], _keys(kind, value)
        if typed := _nearest(key, value.keys() - keys.keys()):
            return f"unknown key {_named(path, typed)}", f"did you mean `{key}`?"
        return f"{_named(path, key)} is missing", f"add it: {_expected(keys[key])}"
    if not path or not re.match(r"Expected|Invalid|Number out of range", fault):  # from a table's own check
        return f"[{'.'.join(path)}]: {fault}" if path else fault, "correct it"
    near = _nearest(str(value), map(str, _choices(kind)))
    shown = msgspec.json.encode(value).decode() if not isinstance(value, float) else value
    cause = f"{_named(path[:-1], path[-1])} cannot be {str(shown)[:60]}" if path[-1] != "url" else "`url` is not text"
    return cause, f'did you mean "{near}"?' if near else f"write {_expected(kind)}"


def _inside(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else value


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


def _keys(kind: types.Type, table: Any = None) -> dict[str, types.Type]:
    """The keys that a table may have; of its own `kind`, where it says which."""
    structs = [one for one in _alternatives(kind) if isinstance(one, types.StructType)]
    tags = {one.tag_field: types.LiteralType(tuple(str(s.tag) for s in structs)) for one in structs if one.tag_field}
    chosen = [one for one in structs if one.tag_field and one.tag == _inside(table, one.tag_field)]
    return {**tags, **{field.encode_name: field.type for one in chosen or structs for field in one.fields}}


def _homes(key: str, kind: types.Type, path: tuple[str, ...] = ()) -> Iterator[str]:
    for name, inner in _keys(kind).items():
        if name == key:
            yield f"under [{'.'.join(path)}]" if path else "at the top, above the first [table]"
        yield from _homes(key, inner, (*path, name))


def _instead(key: str, keys: dict[str, types.Type], root: types.Type) -> str:
    near, homes = _nearest(key, keys), list(_homes(key, root))
    if "password" in key.lower():
        return "keep the password in a file of its own, and name that with `password_file` under [mqtt]"
    here = f"the keys here are {', '.join(keys)}"
    if homes:
        return f"it belongs {' or '.join(homes)}" + (f", or did you mean `{near}`?" if near else f" ({here})")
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
    if isinstance(kind, types.TupleType):
        return f"a list in [brackets] of {len(kind.item_types)} items, the first {_expected(kind.item_types[0])}"
    return _WORDS.get(type(kind), "another value")
