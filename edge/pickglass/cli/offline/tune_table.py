"""The table of `pickglass tune MODEL DATA`: what each setting catches and stops."""

import logging
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pickglass.calibration.profile import Profile
from pickglass.cli.options.outputs import check_outputs
from pickglass.errors import PickglassError
from pickglass.finding import Verdict
from pickglass.inspection.model import Model
from pickglass.io.pictures import read_picture, shown
from pickglass.labels import GOOD
from pickglass.mqtt.messages import Result
from pickglass.reports.corrections import ReviewedResult
from pickglass.reports.sources import open_records
from pickglass.station.config.settings import read_station_file
from pickglass.station.storage import journal
from pickglass.station.storage.originals import original_path
from pickglass.tasks.tuning import Tuner, Tuning
from pickglass.tasks.tuning_trials import Trial, is_for, judged_again, trials
from pickglass.training.data.datasets import half_of, list_dataset
from pickglass.training.evaluation import inspected, judged, optimistic_bias, trained_on
from pickglass.training.metrics import should_pass
from pickglass.training.parallel import each
from pickglass.training.records import Outcome, Sample
from pickglass.wording import count

MAX_COLUMNS = 6  # with more labels, those that should pass share a column, and so do the others
MAX_LISTED = 10
UNREVIEWED = "not reviewed"

log = logging.getLogger(__name__)


class Tried(NamedTuple):
    """A picture, and each trial's verdict on it."""

    name: str
    truth: Sample | None  # None: nobody has labelled it
    verdicts: list[Verdict]


def comparison(
    tuner: Tuner,
    tuning: Tuning,
    data: Path,
    last: int,
    mm_per_px: float | None,
    profile: Profile | None,
    output: Path | None,
) -> Iterator[str]:
    """The lines to print. `data` is labelled pictures, or a station with its `last` kept ones."""
    tried_models, new = trials(tuner, tuning), tuner.tuned(tuning).model
    models = [trial.model for trial in tried_models]
    is_station_file = data.suffix.lower() == ".toml"
    if is_station_file or os.access(data / journal.FILE_NAME, os.F_OK):
        tried = _of_station(models, read_station_file(data).state_dir if is_station_file else data, last)
        yield f"On the latest {count(len(tried), 'kept picture')}. A station keeps few of those that pass."
    else:
        tried = _of_labelled(models, data, mm_per_px, profile, output)
    yield "Pictures that are stopped: those that fail or are invalid + those that go to review."
    yield from _table(tried_models, tried, new)
    row = next(row for row, model in enumerate(models) if model.sha256 == new.sha256)
    changed = [one for one in tried if one.verdicts[row] != one.verdicts[0]]
    changed.sort(key=lambda one: one.verdicts[row] != "pass")
    if changed:
        yield f"The new model changes the verdict of {count(len(changed), 'picture')}:"
        yield from (f"  {one.name}: {one.verdicts[0]} to {one.verdicts[row]}" for one in changed[:MAX_LISTED])
    if len(changed) > MAX_LISTED:
        yield f"  and {len(changed) - MAX_LISTED:,} more"


def _of_labelled(
    models: Sequence[Model], data: Path, mm_per_px: float | None, profile: Profile | None, output: Path | None
) -> list[Tried]:
    if (half := half_of(data, for_training=False)) != data:
        log.info("Trying it on %s.", shown(half))
    dataset = list_dataset(half, type(models[0].card.labels), mm_per_px, profile)
    check_outputs([output], (sample.path for sample in dataset.samples))
    scaled = [model.at_scale(dataset.mm_per_px) for model in models]
    dataset, outcomes = judged(scaled[0], dataset)
    for note in dataset.notes:
        log.info("%s", note)
    if seen := trained_on(scaled[0], dataset):
        log.warning("Warning: %s", optimistic_bias(seen))

    def tried(outcome: Outcome) -> Tried:
        others = (inspected(model, outcome.sample)[0].finding for model in scaled[1:])
        return Tried(outcome.sample.short_name, outcome.sample, [one.verdict for one in (outcome.finding, *others)])

    return each(tried, outcomes, "trying the settings")


def _of_station(models: Sequence[Model], folder: Path, last: int) -> list[Tried]:
    card = models[0].card
    with open_records(folder, None, None) as records:
        results = deque((result for result in records.results() if is_for(card, result)), last)

    def tried(result: Result) -> Tried | None:
        try:
            frames = [read_picture(original_path(folder, result, view)) for view in range(max(result.views, 1))]
        except PickglassError:  # it has made way for newer ones
            return None
        verdicts = [judged_again(model, result, frames).verdict for model in models]
        return Tried(f"no. {result.seq}" + f" ({result.source})" * bool(result.source), _truth(result), verdicts)

    if found := list(filter(None, each(tried, list(results), "trying the settings"))):
        return found
    raise PickglassError(
        f"{shown(folder)} holds no kept picture for this model's task and article",
        "let the station run first, and see `pictures_mb` and `keep_pass_every` under [journal]",
    )


def _truth(result: Result) -> Sample | None:
    if not isinstance(result, ReviewedResult) or result.verdict == "invalid":
        return None
    return Sample(Path(), f"{result.grade:g}" if result.grade else result.label or "", "", grade=result.grade)


def _table(rows: Sequence[Trial], tried: Sequence[Tried], new: Model) -> Iterator[str]:
    is_wide = len({one.truth.label for one in tried if one.truth}) > MAX_COLUMNS
    columns: dict[tuple[int, str], list[Tried]] = defaultdict(list)
    for one in tried:
        if one.truth is None:
            columns[2, UNREVIEWED].append(one)
        elif is_wide:
            is_good = should_pass(one.truth, new.card.labels)
            columns[not is_good, "should pass" if is_good else "should fail"].append(one)
        else:
            columns[one.truth.label != GOOD, one.truth.label].append(one)
    ordered = sorted(columns.items(), key=lambda column: column[0])
    table = [["", *(f"{title} ({len(own):,})" for (_, title), own in ordered), "changed"]]
    for row, trial in enumerate(rows):
        counts = [Counter(one.verdicts[row] for one in own) for _, own in ordered]
        changed = sum(one.verdicts[row] != one.verdicts[0] for one in tried)
        cells = (f"{own['fail'] + own['invalid']:,} + {own['review']:,}" for own in counts)
        table.append([trial.title, *cells, f"{changed:,}" if row else ""])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for title, *others in table:
        yield "  ".join(["", title.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip()
