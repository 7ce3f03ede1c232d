"""The training process: `python -m pickglass.dashboard.teaching.worker RUN`."""

import os
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from pickglass.dashboard.page_words import in_page_words
from pickglass.dashboard.teaching import run_files
from pickglass.dashboard.teaching.importing import without_folder
from pickglass.dashboard.teaching.rules import fields_of, rule_of
from pickglass.dashboard.teaching.run_files import Job, Miss, Result, Stage
from pickglass.errors import PickglassError
from pickglass.inspection.pass_rule import rule_changes
from pickglass.io.files import write_whole
from pickglass.io.pictures import jpeg_bytes, shown
from pickglass.tasks.api import TrainedModel, TrainingPlan, plan_training
from pickglass.training.metrics import answer
from pickglass.training.parallel import Progress, reporting_to
from pickglass.training.records import Sample
from pickglass.training.report import sensitivity, summary
from pickglass.training.report.conclusion import THEN_EVALUATE
from pickglass.training.report.page import overlay_of, worst_misses

NICENESS = 10  # a station on the same machine comes first
PROGRESS_S = 0.3
MISS_SIDE, MISS_QUALITY = 960, 85


class Run:
    """Trains as a run's folder says, and leaves the model, the result and the report in it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._data = folder, folder / run_files.DATA
        self._job = msgspec.json.decode((folder / run_files.JOB).read_bytes(), type=Job)
        self._told = 0.0

    def carry_out(self) -> None:
        """The result comes before the report, which takes as long again."""
        try:
            with reporting_to(self._tell):
                plan = self._plan()
                model = plan.run()
                run_files.write(self._folder / run_files.RESULT, self._result(plan, model))
                training = model.training
                validation = training.validation._replace(notes=list(map(self._readable, training.validation.notes)))
                dataset = replace(training.dataset, notes=list(map(self._readable, training.dataset.notes)))
                training = replace(training, source=Path(self._job.source), dataset=dataset, validation=validation)
                training.save_report(self._folder / run_files.REPORT)
        except PickglassError as error:
            run_files.write(self._folder / run_files.FAILURE, self._readable(str(error)))
        except MemoryError:
            run_files.write(self._folder / run_files.FAILURE, "the memory ran out; use fewer or smaller pictures")

    def _plan(self) -> TrainingPlan:
        job, like = self._job, self._folder / run_files.LIKE
        options = msgspec.to_builtins(job.rules) | {"like": like if job.like else None}
        plan = plan_training(job.task, self._data, output=self._folder / run_files.MODEL, **options)
        samples = [replace(sample, name=self._known(sample)[1]) for sample in plan.dataset.samples]
        kept = {name: value for name, value in plan.kept.items() if name not in options}  # a scale that was cleared
        return replace(plan, dataset=replace(plan.dataset, samples=samples), kept=kept)

    def _known(self, sample: Sample) -> tuple[str, str]:
        return self._job.pictures.get(shown(sample.path.relative_to(self._data)), ("", ""))

    def _tell(self, progress: Progress) -> None:
        if progress.done in (0, progress.total) or time.monotonic() > self._told + PROGRESS_S:
            run_files.write(self._folder / run_files.PROGRESS, Stage(*progress))
            self._told = time.monotonic()

    def _readable(self, text: str) -> str:
        """With each picture under the name that the gallery shows."""
        text = in_page_words(without_folder(text, self._data).replace(THEN_EVALUATE, ""))
        if "pg1-" in text:  # how a stored picture's name begins
            for path, (_, name) in self._job.pictures.items():
                text = text.replace(path, name or path).replace(Path(path).name, name or path)
        return text

    def _result(self, plan: TrainingPlan, model: TrainedModel) -> Result:
        job, training, card = self._job, model.training, model.card
        conclusion, figures = training.conclusion, training.figures
        worst, miss_count = worst_misses(training.outcomes, card.labels)
        for number, outcome in enumerate(worst):
            if (overlay := overlay_of(model, outcome)) is not None:
                write_whole(run_files.miss_picture(self._folder, number), jpeg_bytes(overlay, MISS_SIDE, MISS_QUALITY))
        changes = rule_changes(plan.like.card, card) if plan.like else []
        return Result(
            model=model.sha256,
            name=job.name,
            time=job.time,
            like=job.like,
            revision=job.revision,
            rules=fields_of(card),
            rule=rule_of(card),
            fitness=conclusion.fitness,
            headline=conclusion.headline,
            reasons=list(map(self._readable, conclusion.reasons)),
            collect=list(map(self._readable, conclusion.collect)),
            basis=summary.extent(figures) if figures else "",
            figures=[*summary.agreement(figures), *summary.verdicts(figures)] if figures else [],
            sensitivity=next(
                ((in_page_words(one.text), list(map(list, one.table))) for one in sensitivity.sections(card, ())),
                None,
            ),
            differences=[f"{'Looser' if change.is_looser else 'Stricter'}: {change.text}." for change in changes],
            notes=list(map(self._readable, training.notes)),
            misses=[
                Miss(
                    key=self._known(outcome.sample)[0],
                    name=outcome.sample.short_name,
                    label=outcome.sample.label,
                    answer=answer(outcome),
                    verdict=outcome.finding.verdict,
                    reason=outcome.finding.reason,
                )
                for outcome in worst
            ],
            miss_count=miss_count,
        )


def _end_with_the_dashboard() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    os.nice(NICENESS)
    threading.Thread(target=_end_with_the_dashboard, daemon=True).start()
    Run(Path(sys.argv[1])).carry_out()
