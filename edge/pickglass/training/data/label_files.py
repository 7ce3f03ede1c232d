"""The one reader of label files: an xlsx workbook, or a CSV as a spreadsheet saves it."""

import csv
import datetime
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pickglass.errors import PickglassError
from pickglass.io.file_formats import format_named, format_of
from pickglass.io.files import read_capped
from pickglass.io.picture_headers import read_header
from pickglass.io.pictures import shown
from pickglass.training.data.spelling import folded, tidy
from pickglass.training.data.workbooks import is_workbook, read_sheets
from pickglass.wording import count, some

MAX_BYTES = 32 << 20
MAX_LINES = 200_000
MAX_TITLE_ROWS = 50
MAX_HEADER_LENGTH = 20_000
MAX_GRADERS = 50
MAX_PATH_LENGTH = 4096

_SEPARATORS = ",;\t|"
_NAMES = {  # in order of preference
    "file": ("file", "filename", "filepath", "path", "image", "picture", "photo"),
    "label": ("label", "grade", "class"),
    "group": ("group", "specimen", "roll"),
    "grader": ("grader", "rater"),
    "article": ("article",),
    "reference": ("reference", "unrubbed"),
    "lamp": ("lamp",),
}
_OF_GRADES = ("grader", "article", "reference", "lamp")  # other tasks pass these columns over
_GRADER_COLUMN = re.compile(r"(grader|rater)(?!s?$|name|id$|note|comment).+|(label|grade)(\d+|[a-h])")
_SAVE_AGAIN = "save it from the spreadsheet as CSV UTF-8"


class Row(NamedTuple):
    """A picture and what the user wrote of it."""

    place: str  # for messages
    path: Path
    label: str  # blank where there are only opinions
    group: str = ""
    opinions: tuple[tuple[str, str], ...] = ()  # (grader, label)
    article: str = ""
    reference: Path | None = None
    lamp: str = ""


class _Columns(NamedTuple):
    header: list[str]
    roles: dict[str, int]
    graders: list[int]


def read_rows(path: Path, notes: list[str], *, with_graders: bool, confined: bool = False) -> list[Row]:
    """The rows below the header. Adds to `notes` what it had to interpret.

    `with_graders`: the labels are grades. `confined`: only the files in its own folder and below can be found.
    """
    name, remedy = shown(path), "give a folder of class folders, or a CSV or xlsx file that lists the pictures"
    content = read_capped(path, MAX_BYTES, name, remedy)
    if is_workbook(content) and len(content) <= MAX_BYTES:
        unit, (columns, rows) = "row", _workbook_table(content, name, with_graders, notes)
    elif b"\0" in content and read_header(content):
        raise PickglassError(f"{name} is one picture", remedy)
    else:
        unit, (columns, rows) = "line", _table(_text(content, name), name)
    if not with_graders:
        columns = columns._replace(roles={r: n for r, n in columns.roles.items() if r not in _OF_GRADES}, graders=[])
    locate = _locator(path.parent, confined)
    return [_row(cells, columns, f"{name}, {unit} {line}", locate) for line, cells in rows if cells != columns.header]


def _text(content: bytes, name: str) -> str:
    # Some programs export plain text under the suffix xls, so only the content counts.
    if known := format_of(content) or (format_named(name) if b"\0" in content else None):
        raise PickglassError(f"{name} is {known.name}, which Pickglass does not read as labels", known.remedy)
    if len(content) > MAX_BYTES or max(content.count(b"\n"), content.count(b"\r")) > MAX_LINES:
        raise PickglassError(f"{name} has more than {MAX_LINES:,} lines or {MAX_BYTES >> 20} MB", "use fewer pictures")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PickglassError(f"{name} is not UTF-8 text", _SAVE_AGAIN) from error


def _workbook_table(
    content: bytes, name: str, has_grades: bool, notes: list[str]
) -> tuple[_Columns, Iterator[tuple[int, list[str]]]]:
    """The header of the one sheet that has it, and the rows below it."""
    tables = {}
    for title, grid in read_sheets(content, name, MAX_LINES).items():
        filled = [(number, row) for number, row in enumerate(grid, 1) if any(map(_cell_text, row))]
        for place, (_, header) in enumerate(filled[:MAX_TITLE_ROWS]):
            if columns := _columns(list(map(_cell_text, header)), name):
                tables[title] = columns, filled[place + 1 :]
                break
    if not tables:
        raise _no_header(name)
    listing = {title: table for title, table in tables.items() if table[1]} or tables
    if len(listing) > 1 and any(rows for _, rows in listing.values()):
        raise PickglassError(
            f"{name} has labels on several sheets: {some(list(listing))}", "put them on one, or hide the others"
        )
    columns, rows = next(iter(listing.values()))
    graded = {columns.roles.get("label"), *columns.graders} if has_grades else set()
    mended = []
    for number, row in rows:
        for place, value in enumerate(row):
            # Whether 3-4 became 3 April or 4 March, it was typed as two neighbouring grades.
            if place in graded and isinstance(value, datetime.date) and _is_half_grade(value):
                row[place] = f"{value.day}-{value.month}"
                mended.append(f"row {number}")
    if mended:
        notes.append(
            f"Read {count(len(mended), 'date')} as the half grade, such as 3-4, that was typed: {some(mended)}."
        )
    # Cells are not split at commas here, so a remark beside the table is harmless.
    width = max(*columns.roles.values(), *columns.graders, 0) + 1
    columns = columns._replace(header=[title or "unnamed" for title in columns.header[:width]])
    texts = ((number, [_cell_text(value) for value in row[:width]]) for number, row in rows)
    return columns, ((number, cells) for number, cells in texts if any(cells))


def _is_half_grade(date: datetime.date) -> bool:
    return abs(date.day - date.month) == 1 and max(date.day, date.month) <= 5


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as a spreadsheet shows it
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else tidy(str(value))


def _no_header(name: str) -> PickglassError:
    return PickglassError(
        f"{name} has no header with the columns file and label", "add the row file,label,group on top"
    )


def _table(text: str, name: str) -> tuple[_Columns, Iterator[tuple[int, list[str]]]]:
    """The header, and the rows below it. The separator is the one that gives a header."""
    lines = io.StringIO(text, newline="").readlines()
    for start, line in islice(
        ((n, line) for n, line in enumerate(lines) if line.strip(_SEPARATORS + " \r\n")), MAX_TITLE_ROWS
    ):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                header = next(csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True))
                if columns := _columns([tidy(cell) for cell in header], name):
                    return columns, _cells(lines, start + 1, separator, name)
    raise _no_header(name)


def _cells(lines: Sequence[str], start: int, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for row in reader:
            cells = [tidy(cell) for cell in row]
            if any(cells):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise PickglassError(f"{name}, line {line}: a quotation mark is out of place ({error})", _SAVE_AGAIN) from error


def _columns(header: list[str], name: str) -> _Columns | None:
    keys = [re.sub(r"[\W_]", "", folded(cell)) for cell in header]
    found = {role: key for role, names in _NAMES.items() for key in reversed(names) if key in keys}
    graders = [place for place, key in enumerate(keys) if _GRADER_COLUMN.fullmatch(key)]
    if "file" not in found or not ("label" in found or graders):
        return None
    for key in found.values():
        if keys.count(key) > 1:
            raise PickglassError(f"{name} has two columns named {key}", "rename one of them")
    if len(graders) > MAX_GRADERS:
        raise PickglassError(f"{name} has more than {MAX_GRADERS} graders", "remove some of their columns")
    return _Columns(header, {role: keys.index(key) for role, key in found.items()}, graders)


def _row(cells: list[str], columns: _Columns, place: str, locate: Callable[[str], Path | None]) -> Row:
    def cell(number: int | None) -> str:
        return cells[number] if number is not None and number < len(cells) else ""

    header, roles, graders = columns
    file, label, group, grader, article, reference, lamp = (cell(roles.get(role)) for role in _NAMES)
    after_label = roles.get("label", len(header)) + 1
    is_split = cell(after_label).isdigit() and not any(header[after_label : after_label + 1])
    if is_split or any(cells[len(header) :]):
        raise PickglassError(
            f"{place} has more cells than the header", "put quotes round a cell that holds a comma, or write 3,5 as 3.5"
        )
    if not file:
        raise PickglassError(f"{place} names no file", "fill it in, or delete the row")

    def found(name: str) -> Path:
        if path := locate(name):
            return path
        raise PickglassError(
            f"{place}: there is no file {name[:200]!r}", "give its path from the label file's own folder"
        )

    path, unrubbed = found(file), found(reference) if reference else None
    opinions = [(header[number], cell(number)) for number in graders] + [(grader, label)]
    given = tuple(pair for pair in opinions if all(pair))
    return Row(place, path, "" if grader else label, group, given, article, unrubbed, lamp)


def _locator(folder: Path, confined: bool) -> Callable[[str], Path | None]:
    """Finds a file as Windows would: by either slash, and in any case."""

    @cache
    def names_in(parent: Path) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            for child in parent.iterdir():
                names.setdefault(folded(child.name), []).append(child.name)
        return names

    def is_file(path: Path) -> bool:
        return os.path.isfile(path)  # noqa: PTH113 - Path.is_file raises for a name that is too long

    def locate(file: str) -> Path | None:
        if len(file) > MAX_PATH_LENGTH:
            return None
        if confined and (file.startswith(("/", "\\")) or ".." in re.split(r"[/\\]", file)):
            return None
        if is_file(folder / file):
            return folder / file
        path = folder
        for part in Path(os.path.normpath(file.replace("\\", "/"))).parts:
            alike = names_in(path).get(folded(part), [])
            path /= alike[0] if len(alike) == 1 else part
        return path if is_file(path) else None

    return locate
