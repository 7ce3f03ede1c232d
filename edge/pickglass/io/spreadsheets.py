"""Writing CSV for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each, and after each line break.
_FORMULA = re.compile(r'^(?=[\t\r])|(?<![^;\r\n])(?=[" \t]*[=+@-])')


def csv_lines(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """UTF-8 with the mark that Excel needs, a row at a time. Give numbers as numbers; None is an empty cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for number, row in enumerate(rows):
        writer.writerow(map(_inert, row))
        yield buffer.getvalue().encode("utf-8" if number else "utf-8-sig", "backslashreplace")
        buffer.seek(0)
        buffer.truncate()


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    """All of `csv_lines` at once."""
    return b"".join(csv_lines(rows))


def _inert(cell: object) -> object:
    """An apostrophe keeps text from running as a formula."""
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell
