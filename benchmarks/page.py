"""Writes docs/accuracy.md from the prose in page.md and the tables that each topic last printed, in tables/.

A line `{{heading}}` of the prose stands for the table whose first cell is that heading.
Tables of one heading are joined.
"""

import re
import sys
from pathlib import Path

from benchmarks.harness import SKIPPED

FOLDER = Path(__file__).parent
TEMPLATE, TABLES, PAGE = FOLDER / "page.md", FOLDER / "tables", FOLDER.parent / "docs" / "accuracy.md"
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
PLACE = re.compile(r"^\{\{(.*)\}\}$", re.MULTILINE)


def save(topic, printed):
    """Keeps a topic's tables, unless a set was missing: part of a run must not replace a whole one."""
    if any(line.startswith(SKIPPED) for line in printed.splitlines()):
        print(f"\nThe page keeps its {topic} figures, since a set was skipped.")
    else:
        (TABLES / f"{topic}.md").write_text("\n".join(TABLE.findall(printed)), encoding="utf-8")


def text():
    """The page, in which every table has exactly one place."""
    tables = {}
    for path in sorted(TABLES.glob("*.md")):
        for table in TABLE.findall(path.read_text(encoding="utf-8")):
            head, rule, *rows = table.splitlines()
            tables.setdefault(head.split("|")[1].strip(), [head, rule]).extend(rows)
    prose = TEMPLATE.read_text(encoding="utf-8")
    if odd := tables.keys() ^ set(PLACE.findall(prose)):
        sys.exit(f"these have a table or a place in {TEMPLATE}, but not both: {sorted(odd)}; make the headings agree")
    return PLACE.sub(lambda place: "\n".join(tables[place[1]]), prose)


def write():
    PAGE.write_text(text(), encoding="utf-8")
    print(f"\nWrote {PAGE}.")
