import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from pickglass.io.spreadsheets import csv_bytes


def cells(content, separator=","):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=separator))


def test_formulas_become_text_and_numbers_stay_numbers():
    content = csv_bytes([["lot", "größe"], ["=1+1", -2.5, None, "@a", " -x", 'a "b",\nc']])
    assert content.count(b"\xef\xbb\xbf") == 1
    assert cells(content) == [["lot", "größe"], ["'=1+1", "-2.5", "", "'@a", "' -x", 'a "b",\nc']]


@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=8), min_size=1, max_size=4))
def test_no_cell_starts_a_formula_with_either_list_separator(row):
    for separator in ",;":
        found = [cell for line in cells(csv_bytes([["first", *row]]), separator) for cell in line]
        assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in found)
