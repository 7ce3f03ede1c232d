"""A job's changes, its log and its file."""

import pytest
from msgspec import structs

from pickglass.dashboard.bench.job import GivenGrades, checked
from pickglass.dashboard.bench.photograph import Photograph
from pickglass.dashboard.bench.store import JobStore
from pickglass.errors import PickglassError
from pickglass.reports.bench_grades import Requirement, Terms
from tests.rigs.cloth import result

TERMS = Terms(lot="A7", article="jersey", specimens=2, stages=(500, 2000), requirement=Requirement(3.5, 2000))
PLACE = (2, 2000)


@pytest.fixture
def store(tmp_path):
    return JobStore(tmp_path)


@pytest.fixture
def job(store):
    return store.create(TERMS, "Grader 1", "0")


def photograph(**finding):
    return Photograph(id="ab", station="line-1", frames=1, result=structs.replace(result(1), task="pilling", **finding))


def corrections(job):
    return [(entry.by, entry.text.replace("\N{EN DASH}", "-")) for entry in job.log if entry.is_correction]


@pytest.mark.parametrize(
    ("finding", "rubs", "given", "basis"),
    [
        ({"grade": 4.0, "band": (3.9, 4.0)}, 2000, 4, "accepted"),
        ({"grade": 4.0, "band": (3.9, 4.0)}, 2000, 3.5, "overridden"),
        ({"grade": 4.25, "band": (4.0, 4.5)}, 2000, 4, "accepted"),
        ({"grade": 4.0, "band": (3.0, 4.0)}, 500, 4, "accepted"),
        ({"grade": 4.0, "band": (3.0, 4.0)}, 2000, 4, "decided"),  # a model whose own pass grade is lower
        ({"grade": 4.0, "band": (4.0, 4.0), "verdict": "review", "code": "hidden"}, 500, 4, "decided"),
        ({"verdict": "invalid", "code": "no_model"}, 500, 4, "by eye"),
    ],
)
def test_a_grade_is_accepted_only_if_the_station_was_sure_of_it(job, finding, rubs, given, basis):
    job.add_photograph((1, rubs), 0, photograph(**finding), "Grader 1")
    assert not job.table.graded
    job.grade((1, rubs), 1, GivenGrades(pilling=given), "Grader 1")
    assert job.cell((1, rubs)).assessment.basis == basis


def test_corrections_leave_a_trace_and_no_bad_grade_can_be_dropped_unseen(job):
    job.add_photograph(PLACE, 0, photograph(grade=2.0), "Grader 1")
    job.add_photograph(PLACE, 1, photograph(grade=3.0), "Grader 1")
    job.grade(PLACE, 2, GivenGrades(pilling=3), "Grader 1")
    job.grade(PLACE, 3, GivenGrades(pilling=3, fuzzing=4.5), "Grader 2")
    assert job.cell(PLACE).assessment.by == "Grader 1"
    job.grade(PLACE, 4, GivenGrades(pilling=2.5, fuzzing=4.5), "Grader 2")
    assert (job.cell(PLACE).assessment.by, job.cell(PLACE).assessment.basis) == ("Grader 2", "overridden")
    with pytest.raises(PickglassError, match="confirmed already"):
        job.add_photograph(PLACE, 5, photograph(grade=5.0), "Grader 1")
    fewer = structs.replace(TERMS, specimens=1, load="155 g", requirement=Requirement(3, 2000))
    with pytest.raises(PickglassError, match="would be dropped"):
        job.change_terms(fewer, 0, "Grader 1")
    job.withdraw(PLACE, 5, "Grader 1")
    job.change_terms(fewer, 0, "Grader 1")
    assert corrections(job) == [
        ("Grader 1", "Set aside a picture of specimen 2 at 2,000 rubs, which the station had graded 2"),
        ("Grader 2", "Changed specimen 2 at 2,000 rubs: fuzzing from none to 4-5"),
        ("Grader 2", "Changed specimen 2 at 2,000 rubs: pilling from 3 to 2-3"),
        ("Grader 1", "Withdrew specimen 2 at 2,000 rubs: pilling 2-3, fuzzing 4-5"),
        ("Grader 1", "Set aside a picture of specimen 2 at 2,000 rubs, which the station had graded 3"),
        ("Grader 1", "Changed specimens from 2 to 1"),
        ("Grader 1", "Changed requirement from 3-4 at 2,000 rubs to 3 at 2,000 rubs"),
    ]


def test_a_stale_or_repeated_change_alters_nothing(store, job, tmp_path):
    def grading(pilling, by):
        return lambda job: job.grade(PLACE, 0, GivenGrades(pilling=pilling, without_picture=True), by)

    first = store.change(1, "1", grading(3, "Grader 1"))
    assert store.change(1, "1", grading(3, "Grader 1")) == first
    assert store.create(TERMS, "Grader 1", "0") == first
    with pytest.raises(PickglassError, match="Grader 1 has changed specimen 2 at 2,000 rubs meanwhile"):
        store.change(1, "2", grading(5, "Grader 2"))
    with pytest.raises(PickglassError, match="meanwhile"):
        store.change(1, "3", lambda job: job.change_terms(TERMS, 7, "Grader 2"))
    assert JobStore(tmp_path).read(1) == first


def test_a_closed_job_takes_no_change(job):
    job.set_closed(True, "Grader 1")
    with pytest.raises(PickglassError, match="closed"):
        job.grade(PLACE, 0, GivenGrades(pilling=3, without_picture=True), "Grader 1")


def test_two_jobs_cannot_share_a_lot(store, job):
    with pytest.raises(PickglassError, match="job 1 has the lot"):
        store.create(structs.replace(TERMS, lot="a 7"), "Grader 1", "1")
    store.create(structs.replace(TERMS, lot="B1"), "Grader 1", "1")
    with pytest.raises(PickglassError, match="job 1 has the lot"):
        store.change(2, "2", lambda job: job.change_terms(TERMS, 0, "Grader 1"))


@pytest.mark.parametrize(
    "wrong",
    [{"lot": " "}, {"specimens": 0}, {"specimens": 13}, {"stages": ()}, {"stages": (0, 2000)}, {"stages": (500,)}],
)
def test_terms_that_cannot_be_tested_are_refused(wrong):
    with pytest.raises(PickglassError):
        checked(structs.replace(TERMS, **wrong))


@pytest.mark.parametrize(("content", "problem"), [(b'{"format": 2}', "upgrade"), (b'{"format": 1, "nu', "cannot read")])
def test_a_job_that_cannot_be_read_is_named_and_left_as_it_is(store, job, content, problem):
    (path := store.folder(1) / "job.json").write_bytes(content)
    assert store.create(structs.replace(TERMS, lot="B1"), "Grader 1", "1").number == 2
    jobs, problems = store.read_all()
    assert len(jobs) == 1 and problem in problems[0] and path.read_bytes() == content
