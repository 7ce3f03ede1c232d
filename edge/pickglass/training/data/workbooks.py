"""The cells of an xlsx workbook, within limits that a small file cannot unpack its way past."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from pickglass.errors import PickglassError
from pickglass.io.file_formats import SAVE_LABELS

MAX_UNPACKED_BYTES = 48 << 20  # 200,000 rows of three columns take about 40 MB
MAX_CELLS = 4_000_000

Grid = list[list[object]]

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def is_workbook(content: bytes) -> bool:
    """Also true of one that is cut short, so that it is called damaged."""
    is_zip = content.startswith(b"PK\3\4")
    return is_zip and b"xl/workbook.bin" not in content and any(name in content for name in (b"xl/work", b"xl/theme"))


def read_sheets(content: bytes, name: str, max_rows: int) -> dict[str, Grid]:
    """Each visible sheet's values by its title, from row 1. Each row of a merged range has its value."""
    import openpyxl

    too_large = PickglassError(
        f"{name} has more than {max_rows:,} rows, {MAX_CELLS:,} cells or {MAX_UNPACKED_BYTES >> 20} MB unpacked",
        "copy the labels alone into a new workbook",
    )
    sheets: dict[str, Grid] = {}
    room = MAX_CELLS
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise too_large
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
            visible: list[Any] = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in visible:
                sheet.reset_dimensions()  # some programs state them wrongly
                grid = sheets[sheet.title] = []
                for cost in _fill(grid, sheet):
                    room -= cost
                    if room < 0 or len(grid) > max_rows:
                        raise too_large
    except PickglassError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise all kinds
        raise PickglassError(f"{name} is a damaged xlsx workbook", f"copy it again, or {SAVE_LABELS}") from error
    return sheets


def _fill(grid: Grid, sheet: Any) -> Iterator[int]:
    """Yields the number of cells of each step, so that the caller can stop it."""
    from openpyxl.worksheet.cell_range import CellRange

    for row in sheet.iter_rows(values_only=True):
        grid.append(list(row))
        yield len(row) + 1
    # In its read-only mode, the only one whose memory is bounded, openpyxl does not report merged ranges.
    with sheet._get_source() as source:
        ranges = _MERGED.findall(source.read())
    for merged in (CellRange(text.decode()) for text in ranges):
        rows = grid[merged.min_row - 1 : merged.max_row]
        yield 1 + len(rows) * merged.max_col
        for cells in rows:
            cells += [None] * (merged.max_col - len(cells))
            cells[merged.min_col - 1] = rows[0][merged.min_col - 1]
