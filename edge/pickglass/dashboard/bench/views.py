"""A job as the page shows it."""

from msgspec import Struct, structs

from pickglass.dashboard.bench.delivery import Delivery, data_set_name
from pickglass.dashboard.bench.job import Cell, Job
from pickglass.dashboard.bench.photograph import Photograph
from pickglass.dashboard.review import GRADE_KEYS
from pickglass.reports.bench_grades import Assessment, Conclusion, LogEntry, StageMeans, Suggestion, Terms


class PictureView(Struct):
    """A photograph, and what the station made of it. At most one of `suggestion`, `refusal` and `ungraded` is set."""

    id: str
    frames: int
    lamps: int
    suggestion: Suggestion | None
    refusal: str | None
    ungraded: str | None
    warning: str | None


class CellView(Struct):
    """One specimen at one stage."""

    specimen: int
    rubs: int
    revision: int
    picture: PictureView | None
    assessment: Assessment | None


class JobSummary(Struct):
    """A row of the list of jobs."""

    number: int
    terms: Terms
    closed: bool
    changed: str
    graded: int
    due: int
    conclusion: Conclusion


class JobView(JobSummary):
    """All of a job."""

    version: int  # grows with each change
    terms_revision: int
    cells: list[CellView]  # in the order of work
    means: list[StageMeans]
    log: list[LogEntry]
    grade_keys: dict[str, float]  # on the keyboard, as in the review
    data_set: str  # the name of the one that its pictures join
    is_delivered: bool  # its grades have reached the history and that data set
    backlog: list[str]  # why they have not


def summary(job: Job) -> JobSummary:
    """For the list."""
    table = job.table
    return JobSummary(
        job.number, job.terms, job.closed, job.log[-1].time, len(table.graded), table.due, table.conclusion
    )


def job_view(job: Job, delivery: Delivery) -> JobView:
    """For the job's own screen."""
    table = job.table
    return JobView(
        **structs.asdict(summary(job)),
        version=len(job.tokens),
        terms_revision=job.terms_revision,
        cells=[_cell_view(job, job.cell(place)) for place in job.places],
        means=[table.means(rubs) for rubs in job.terms.stages],
        log=job.log,
        grade_keys={key: grade for grade, key in GRADE_KEYS.items()},
        data_set=data_set_name(job.terms.station),
        is_delivered=delivery.is_done(job.number),
        backlog=delivery.problems(job.number),
    )


def _cell_view(job: Job, cell: Cell) -> CellView:
    picture = None
    if taken := cell.photograph:
        said = job.suggestion(cell), taken.refusal, taken.ungraded, _warning(taken, cell.rubs)
        picture = PictureView(taken.id, taken.frames, taken.lamps, *said)
    return CellView(cell.specimen, cell.rubs, cell.revision, picture, cell.assessment)


def _warning(photograph: Photograph, rubs: int) -> str | None:
    result = photograph.result
    if photograph.loss and not photograph.refusal:
        return photograph.loss
    if result is None or result.grade is None:
        return None
    if not rubs:
        return result.reason if result.verdict == "review" else None
    return None if "unrubbed_score" in result.measures else "The station graded it without the unrubbed piece."
