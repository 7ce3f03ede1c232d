"""What a label means, however the user spelt it."""

import re
import unicodedata

from pickglass.errors import PickglassError
from pickglass.labels import GOOD

MAX_LABEL_LENGTH = 255

_GOOD_WORDS = frozenset(
    {
        GOOD,
        "ok",
        "okay",
        "pass",
        "passed",
        "normal",
        "clean",
        "none",
        "nodefect",
        "nodefects",
        "defectfree",
        "goodcloth",
    }
)
_GRADE_WORD = r"(?:pilling|grade|grado|gr|g|class|level|rating|note|nota|stufe|等级|等級|级|級)"
_AROUND_GRADE = re.compile(rf"^['\"= ]*(?:{_GRADE_WORD}[ _.:-]*)*|(?:[ _-]?{_GRADE_WORD})?[\" ]*$")
_BETWEEN = re.compile(r"([1-5]) ?(?:[-_/~\u2010-\u2015\u2212]|to) ?([1-5])")
_NUMBER = re.compile(r"0?[1-5](?:[.,]\d*|_[05])?(?:e\+?0+)?")
_MONTH = r"(?:jan|f[eé][bv]|m[aä]r|mrz|a[pvb]r|ma[iyg]|ene|gen)[a-zé]*\.?"  # a half grade gives January to May
_DATE = re.compile(
    rf"\d+[-./ ]*{_MONTH}.*|{_MONTH}[-./ ]*\d+.*"
    r"|\d+[-./]\d+[-./]\d+.*|0\d[-./]0\d\.?|\d\.\d\.|\d+月\d+日|[3-6]\d{4}([.,]0+)?"
)


def tidy(text: str) -> str:
    """Without stray spaces, and with accents composed, which macOS does not do."""
    return unicodedata.normalize("NFC", text).strip("\0\u200b\ufeff").strip()


def folded(text: str) -> str:
    """Equal for spellings that people take as the same."""
    return " ".join(tidy(text).casefold().split())


def means_good(label: str) -> bool:
    """Whether a label is one of the usual words for cloth without a defect."""
    return re.sub(r"[ ._-]", "", folded(label)) in _GOOD_WORDS


def parse_grade(label: str, place: str) -> float:
    """`3`, `3.5`, `3,5`, `3-4`, `3/4`, `3½` or `Grade 4` as a number. `place` is for messages."""
    plain = re.sub(" ?½|(?<=\\d) 1/2$", ".5", folded(label[: MAX_LABEL_LENGTH + 1]))
    text = _AROUND_GRADE.sub("", unicodedata.normalize("NFKC", plain))
    if (pair := _BETWEEN.fullmatch(text)) and abs(int(pair[1]) - int(pair[2])) == 1:
        return (int(pair[1]) + int(pair[2])) / 2
    if _DATE.fullmatch(text):
        raise PickglassError(
            f"{place}: {label[:40]!r} is a date, which is what a spreadsheet makes of a grade such as 3-4",
            "format the column as a number and type the grade again, as 3.5",
        )
    grade = float(re.sub("[,_]", ".", text)) if _NUMBER.fullmatch(text) else 0.0
    # 3,4 may be meant as 3-4, so finer steps than quarters are not taken at their word.
    if not 1 <= grade <= 5 or grade % 0.25:
        raise PickglassError(
            f"{place}: {label[:40]!r} is not a grade", "write a whole or half grade from 1 to 5, such as 4, 3.5 or 3-4"
        )
    return grade
