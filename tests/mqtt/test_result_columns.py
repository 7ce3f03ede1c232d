from pickglass.dashboard.web import export
from pickglass.history.database import Entry
from pickglass.reports.lot import lot_report
from tests.rigs.cloth import records, result

DARK = result(1, verdict="invalid", reason="too dark; check the lamp", code="dark", context={"lot": "A7"})
GRADED = result(2, grade=4.0, band=(3.5, 4.5), context={"lot": "A7", "rubs": 500})


def check(rows, columns):
    header, *rest = rows
    assert list(header) == columns.split()
    cells = [dict(zip(header, row, strict=True)) for row in rest]
    assert [[row[name] for name in ("code", "band_low", "band_high", "lot", "rubs")] for row in cells] == [
        ["dark", None, None, "A7", None],
        [None, 3.5, 4.5, "A7", 500],
    ]


def test_the_export_keeps_its_columns_in_place():
    check(
        export.rows(Entry(1, each, None, None) for each in (DARK, GRADED)),
        "station seq time verdict grade label score reason band_low band_high lot roll article specimen rubs"
        " reviewed_as reviewed_at task model trigger source clock_synced id regions measures context code"
        " reviewed_by camera",
    )


def test_the_lot_report_ends_with_the_code():
    check(
        lot_report(records([DARK, GRADED]), "lot", "A7").rows(),
        "lot roll article specimen rubs verdict grade band_low band_high label score reason time seq model"
        " review station_verdict station_grade station_label outcome why code",
    )
