"""Serves a report as its printable page or its CSV."""

import re
from typing import Literal

from aiohttp import web

from pickglass.io.spreadsheets import csv_bytes
from pickglass.reports.common import Report

Form = Literal["html", "csv"]

# A sheet is one file with its styles and pictures inside. It runs no script and fetches nothing.
SHEET_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"
_LONGEST_STEM = 80


def sheet_response(report: Report, form: Form, file_stem: str) -> web.Response:
    """It renders the report, so call it in a thread. `file_stem` may be any text."""
    name = f"{re.sub(r'[^A-Za-z0-9]+', '-', file_stem).strip('-')[:_LONGEST_STEM] or 'report'}.{form}"
    if form == "csv":
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return web.Response(body=csv_bytes(report.rows()), content_type="text/csv", charset="utf-8", headers=headers)
    headers = {"Content-Disposition": f'inline; filename="{name}"', "Content-Security-Policy": SHEET_POLICY}
    return web.Response(body=report.page(), content_type="text/html", charset="utf-8", headers=headers)
