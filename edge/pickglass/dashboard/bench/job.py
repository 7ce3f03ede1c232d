"""A job as it is stored, and the changes that people make to it. Each change leaves a line in its log."""

from msgspec import Struct, structs

from pickglass.dashboard.bench.photograph import Photograph
from pickglass.errors import PickglassError
from pickglass.mqtt.messages import timestamp
from pickglass.reports.bench_grades import (
    MAX_RUBS,
    MAX_SPECIMENS,
    MAX_STAGES,
    PIECE,
    Assessment,
    Basis,
    GradeTable,
    HalfGrade,
    LogEntry,
    Suggestion,
    Terms,
)
from pickglass.reports.common import grade_text
from pickglass.reports.corrections import BEST_GRADE
from pickglass.reports.series import stage_text

FORMAT = 1
Place = tuple[int, int]  # a specimen's number, and its rubs
_KINDS = ("pilling", "fuzzing", "matting")


class GivenGrades(Struct, frozen=True, kw_only=True):
    """What a grader enters for one specimen."""

    pilling: HalfGrade
    fuzzing: HalfGrade | None = None
    matting: HalfGrade | None = None
    without_picture: bool = False  # any picture that was taken is set aside


class Cell(Struct):
    """One specimen at one stage."""

    specimen: int
    rubs: int
    revision: int = 0  # counts its changes, so that nobody changes what they have not seen
    photograph: Photograph | None = None
    assessment: Assessment | None = None


class Job(Struct, kw_only=True):
    """One test of one lot."""

    format: int = FORMAT
    number: int
    terms: Terms
    terms_revision: int = 0
    closed: bool = False
    cells: list[Cell] = []  # those that were ever touched
    set_aside: list[Photograph] = []
    log: list[LogEntry] = []
    tokens: list[str] = []  # of the requests that were served, so that a repeated one acts once

    @property
    def places(self) -> list[Place]:
        """In the order of work: what is unrubbed, then each stage."""
        return _places(self.terms)

    @property
    def table(self) -> GradeTable:
        """Its confirmed grades."""
        confirmed = {(cell.specimen, cell.rubs): cell.assessment for cell in self.cells if cell.assessment}
        return GradeTable(self.terms, confirmed)

    def cell(self, place: Place) -> Cell:
        """An empty one if it was never touched."""
        return next((cell for cell in self.cells if (cell.specimen, cell.rubs) == place), Cell(*place))

    def suggestion(self, cell: Cell) -> Suggestion | None:
        """The station's grade for a rubbed specimen, if it has one."""
        required = self.terms.requirement
        limit = required.grade if required and required.rubs == cell.rubs else None
        return cell.photograph.suggestion(limit) if cell.photograph and cell.rubs else None

    def note(self, by: str, text: str, *, is_correction: bool = False) -> None:
        """Adds to the log."""
        self.log.append(LogEntry(timestamp(), by, text, is_correction))

    def check_unconfirmed(self, place: Place, seen: int) -> None:
        """Raises PickglassError unless a picture may be taken there."""
        if self._seen_cell(place, seen).assessment:
            raise PickglassError(f"{place_text(place)} is confirmed already", "withdraw that to take another picture")

    def check_new_files(self, place: Place, digests: list[str]) -> None:
        """Raises PickglassError for a file that was handed in already: it is easy to choose the wrong one."""
        if len(set(digests)) < len(digests):
            raise PickglassError("one file was given twice", "give each view's own picture")
        for cell in self.cells:
            other = cell.specimen, cell.rubs
            if other != place and cell.photograph and set(cell.photograph.file_digests) & set(digests):
                raise PickglassError(f"this is the picture of {place_text(other)}", "choose the right file")

    def add_photograph(self, place: Place, seen: int, photograph: Photograph, by: str) -> None:
        """It replaces an earlier one."""
        self.check_unconfirmed(place, seen)
        cell = self._changing(place, seen)
        self._set_aside(cell, by)
        cell.photograph = photograph
        self.note(by, f"Photographed {place_text(place)}")

    def grade(self, place: Place, seen: int, given: GivenGrades, by: str) -> None:
        """Confirms a specimen's grades, or corrects them."""
        cell = self._changing(place, seen)
        if given.without_picture:
            self._set_aside(cell, by)
        if cell.photograph is None and not (given.without_picture or cell.assessment):
            raise PickglassError(f"{place_text(place)} has no picture", "take one first")
        if not cell.rubs and given != GivenGrades(pilling=BEST_GRADE, without_picture=given.without_picture):
            raise PickglassError("what is unrubbed has grade 5", "confirm it, or photograph another piece")
        earlier, suggestion = cell.assessment, self.suggestion(cell)
        grades = {kind: getattr(given, kind) for kind in _KINDS}
        if earlier and earlier.pilling == given.pilling and not given.without_picture:
            cell.assessment = structs.replace(earlier, **grades)  # the pilling grade stays its grader's
        else:
            basis = _basis(given.pilling, suggestion) if cell.rubs else "unrubbed"
            cell.assessment = Assessment(**grades, basis=basis, suggestion=suggestion, by=by, time=timestamp())
        if earlier is None:
            said = f"{_grades_text(cell.assessment)} ({cell.assessment.basis})" if cell.rubs else "confirmed"
            self.note(by, f"{place_text(place).capitalize()}: {said}")
        elif changes := [
            f"{kind} from {_grade_or_none(getattr(earlier, kind))} to {_grade_or_none(grade)}"
            for kind, grade in grades.items()
            if grade != getattr(earlier, kind)
        ]:
            self.note(by, f"Changed {place_text(place)}: {', '.join(changes)}", is_correction=True)

    def withdraw(self, place: Place, seen: int, by: str) -> None:
        """Takes a confirmation back. The picture stays."""
        cell = self._changing(place, seen)
        if cell.assessment:
            self.note(by, f"Withdrew {place_text(place)}: {_grades_text(cell.assessment)}", is_correction=True)
        cell.assessment = None

    def change_terms(self, terms: Terms, seen: int, by: str) -> None:
        """No confirmed grade can be dropped this way."""
        self._check_open()
        if seen != self.terms_revision:
            raise PickglassError(
                "someone else has changed this job's details meanwhile", "look at them, and edit again"
            )
        kept = _places(terms)
        for cell in self.cells:
            if (place := (cell.specimen, cell.rubs)) in kept:
                continue
            if cell.assessment:
                raise PickglassError(f"{place_text(place)} is confirmed, and would be dropped", "withdraw it first")
            self._set_aside(cell, by)
            cell.revision += 1
        for name in Terms.__struct_fields__:
            if (old := getattr(self.terms, name)) != (new := getattr(terms, name)):
                text = f"Changed {name.replace('_', ' ')} from {_term_text(old)} to {_term_text(new)}"
                self.note(by, text, is_correction=old != "")
        self.terms, self.terms_revision = terms, seen + 1

    def set_closed(self, closed: bool, by: str) -> None:
        """A closed job takes no change until it is reopened."""
        if closed != self.closed:
            self.note(by, "Closed the job" if closed else "Reopened the job")
        self.closed = closed

    def _check_open(self) -> None:
        if self.closed:
            raise PickglassError("the job is closed", "reopen it first")

    def _seen_cell(self, place: Place, seen: int) -> Cell:
        self._check_open()
        if place not in self.places:
            raise PickglassError(f"the job has no {place_text(place)}", "choose one from its table")
        cell = self.cell(place)
        if cell.revision != seen:
            who = cell.assessment.by if cell.assessment else "someone"
            raise PickglassError(f"{who} has changed {place_text(place)} meanwhile", "look at it, and decide again")
        return cell

    def _changing(self, place: Place, seen: int) -> Cell:
        cell = self._seen_cell(place, seen)
        if not cell.revision:
            self.cells.append(cell)
        cell.revision += 1
        return cell

    def _set_aside(self, cell: Cell, by: str) -> None:
        if cell.photograph:
            # A grade that was set aside shows on the sheet, so that retaking until it pleases leaves a trace.
            suggestion = self.suggestion(cell)
            said = f", which the station had graded {grade_text(suggestion.grade)}" if suggestion else ""
            text = f"Set aside a picture of {place_text((cell.specimen, cell.rubs))}{said}"
            self.note(by, text, is_correction=suggestion is not None)
            self.set_aside.append(cell.photograph)
        cell.photograph = None


def checked(terms: Terms) -> Terms:
    """The terms with their texts trimmed and their stages in order, or PickglassError."""
    texts = {name: value.strip() for name, value in structs.asdict(terms).items() if isinstance(value, str)}
    terms = structs.replace(terms, stages=tuple(sorted(set(terms.stages))), **texts)
    if not (terms.lot and terms.article):
        raise PickglassError("the job lacks its lot or its article", "name both")
    if not 1 <= terms.specimens <= MAX_SPECIMENS:
        raise PickglassError(f"a job cannot have {terms.specimens} specimens", f"give 1 to {MAX_SPECIMENS}")
    if not (0 < len(terms.stages) <= MAX_STAGES and terms.stages[0] > 0 and terms.stages[-1] <= MAX_RUBS):
        raise PickglassError("these stages will not do", f"give 1 to {MAX_STAGES}, each of 1 to {MAX_RUBS:,} rubs")
    if terms.requirement and terms.requirement.rubs not in terms.stages:
        raise PickglassError(f"the requirement is at {terms.requirement.rubs:,} rubs, which is no stage", "choose one")
    return terms


def place_text(place: Place) -> str:
    """As in "specimen 2 at 2,000 rubs"."""
    specimen, rubs = place
    return "the unrubbed piece" if specimen == PIECE else f"specimen {specimen} at {stage_text(rubs)} rubs"


def _places(terms: Terms) -> list[Place]:
    specimens = range(1, terms.specimens + 1)
    unrubbed = [(each, 0) for each in (specimens if terms.each_unrubbed else [PIECE])]
    return unrubbed + [(each, rubs) for rubs in terms.stages for each in specimens]


def _basis(pilling: float, suggestion: Suggestion | None) -> Basis:
    if suggestion is None:
        return "by eye"
    return "decided" if suggestion.doubt else "accepted" if pilling == suggestion.grade else "overridden"


def _grade_or_none(grade: float | None) -> str:
    return "none" if grade is None else grade_text(grade)


def _grades_text(assessment: Assessment) -> str:
    return ", ".join(f"{kind} {grade_text(grade)}" for kind in _KINDS if (grade := getattr(assessment, kind)))


def _term_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return " / ".join(map(stage_text, value))
    return f"“{value}”" if value and isinstance(value, str) else str(value or "none")
