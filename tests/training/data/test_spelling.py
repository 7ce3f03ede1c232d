import pytest

from pickglass.errors import PickglassError
from pickglass.training.data.spelling import means_good, parse_grade


@pytest.mark.parametrize(
    "label",
    [
        "3.5",
        "3,5",
        "3.50",
        "3-4",
        "3 - 4",
        "4-3",
        "3/4",
        "3\u20134",
        "3_4",
        "3_5",
        "3 to 4",
        "3½",
        "3 1/2",
        "3.5E+00",
        "Grade 3-4",
        "grade_3.5",
        "G3,5",
        "Pilling grade: 3/4",
        "3-4级",
        "'3-4",
        '="3-4"',
        " 3.5\xa0",
        "\uff13.\uff15",
    ],
)
def test_a_half_grade_however_it_is_written(label):
    assert parse_grade(label, "") == 3.5


@pytest.mark.parametrize(("label", "grade"), [("Grade 4", 4), ("4,5", 4.5), ("1/2", 1.5), ("05", 5), ("2.0", 2)])
def test_other_grades(label, grade):
    assert parse_grade(label, "") == grade


@pytest.mark.parametrize(
    "label",
    ["03-Apr", "4-Mar", "Mar-04", "04. Mrz", "3/4/2026", "2026-03-04 00:00:00", "03.04.", "03-04", "46085", "3月4日"],
)
def test_a_date_is_named_and_never_guessed(label):
    with pytest.raises(PickglassError, match=r"line 7: .* is a date"):
        parse_grade(label, "line 7")


@pytest.mark.parametrize(
    "label", ["", "0", "6", "5.5", "2-4", "3,4", "0.75", "-3", "nan", "batch 3", "3 or 4", "good", "35"]
)
def test_what_is_no_grade(label):
    with pytest.raises(PickglassError, match="is not a grade"):
        parse_grade(label, "")


def test_words_for_good_cloth():
    assert all(map(means_good, ["good", "Good", "OK", "o.k.", "no_defect", "Defect-free"]))
    assert not any(map(means_good, ["not ok", "NOK", "no good", "hole"]))
