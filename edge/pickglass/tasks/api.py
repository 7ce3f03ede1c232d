"""`pickglass.train` and `pickglass.evaluate`, on which the commands and the dashboard stand. See docs/python.md."""

import logging
import numbers
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from pickglass.calibration.profile import Profile, load_profile
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.io.outputs import check_outputs
from pickglass.io.pictures import shown
from pickglass.labels import Labels
from pickglass.tasks import TASKS, load
from pickglass.tasks.retraining import OldModel, kept_options
from pickglass.tasks.teaching import options_of, teach
from pickglass.training.assessment import Evaluation, Training
from pickglass.training.data import arrays
from pickglass.training.data.datasets import half_of, list_dataset
from pickglass.training.data.screening import screened
from pickglass.training.evaluation import judged, optimistic_bias
from pickglass.training.parallel import Listener, reporting_to
from pickglass.training.records import Dataset

MAX_ARTICLE_LENGTH = 200
SCALES = (1e-4, 1e3)  # mm per pixel

File = str | PathLike[str]
Data = File | arrays.Examples

log = logging.getLogger(__name__)


class _CommonOptions(msgspec.Struct):
    method: Literal["default", "paper"] = "default"
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = 0
    article: str | None = None


@dataclass(frozen=True)
class TrainedModel(Model):
    """A model as `train` gives it, with what training found out."""

    training: Training = field(kw_only=True, repr=False, compare=False)


@dataclass(frozen=True)
class TrainingPlan:
    """Checked options and listed pictures: all that can be known before the long work."""

    task: str
    source: Path
    dataset: Dataset
    options: dict[str, Any]  # those that were given
    like: OldModel | None
    kept: dict[str, Any]  # those that come from `like`
    output: Path | None

    def run(self) -> TrainedModel:
        """Trains, and writes `output`."""
        options = self.options | self.kept
        dataset = screened(replace(self.dataset, mm_per_px=options.pop("mm_per_px", self.dataset.mm_per_px)))
        for note in dataset.notes:
            log.info("%s", note)
        with ExitStack() as cleanup:
            if self.like and "ignore" in self.kept and not Path(self.like.name).is_file():
                scratch = cleanup.enter_context(tempfile.TemporaryDirectory())
                options["ignore"] = f"{scratch}/like.npz"  # a task reads its mask from a file
                Path(options["ignore"]).write_bytes(self.like.content)
            _, model, validation = teach(self.task, dataset, **options)
        if self.output:
            model.save(self.output)
        parts = {part.name: getattr(model, part.name) for part in fields(model)}
        return TrainedModel(**parts, training=Training(model, self.source, dataset, validation))


def train(
    task: str, data: Data, *, progress: Listener | None = None, report: File | None = None, **options: Any
) -> TrainedModel:
    """Teaches a model from a folder, a label file or arrays. Raises PickglassError if it cannot.

    The options are those of `pickglass train TASK`, such as `pass_grade=4` or `like="old.npz"`, and give the same file.
    `progress` is called with each `Progress`, on the caller's thread. An exception that it raises ends the training.
    """
    with reporting_to(progress):
        model = plan_training(task, data, report=report, **options).run()
        if report:
            model.training.save_report(report)
    return model


def plan_training(
    task: str,
    data: Data,
    *,
    output: File | None = None,
    report: File | None = None,
    like: File | Model | None = None,
    mm_per_px: float | None = None,
    profile: File | Profile | None = None,
    **options: Any,
) -> TrainingPlan:
    """The quick half of `train`. An option that is given as None has its default, and is not kept from `like`."""
    if task not in TASKS:
        raise PickglassError(f"{task!r} is not a task", f"choose {', '.join(TASKS)}")
    given = _checked_options(task, options)
    old = None if like is None else _old_model(task, like)
    source, dataset = _listed(data, TASKS[task].labels, mm_per_px, profile, for_training=True)
    model_path, report_path = (Path(path) if path else None for path in (output, report))
    check_outputs([model_path, report_path], _files_of(data, dataset))
    if old:
        check_outputs([report_path], [Path(old.name)])
    kept = kept_options(old, options, dataset) if old else {}
    return TrainingPlan(task, source, dataset, given, old, kept, model_path)


def evaluate(
    model: File | Model,
    data: Data,
    *,
    mm_per_px: float | None = None,
    profile: File | Profile | None = None,
    report: File | None = None,
    progress: Listener | None = None,
) -> Evaluation:
    """Measures a model, or a model file, on labelled pictures, as `pickglass evaluate` does."""
    loaded, own_file = (model, []) if isinstance(model, Model) else (load(model), [Path(model)])
    source, dataset = _listed(data, type(loaded.card.labels), mm_per_px, profile, for_training=False)
    check_outputs([Path(report) if report else None], [*own_file, *_files_of(data, dataset)])
    loaded = loaded.at_scale(dataset.mm_per_px)
    with reporting_to(progress):
        evaluation = Evaluation(loaded, source, *judged(loaded, dataset))
        for note in evaluation.notes:
            log.info("%s", note)
        if evaluation.trained_on:
            log.warning("Warning: %s", optimistic_bias(evaluation.trained_on))
        if report:
            evaluation.save_report(report)
    return evaluation


def checked_article(article: str | None) -> str | None:
    """Without stray spaces. Raises PickglassError if a model could not bear that name."""
    if article is not None and not (0 < len(article.strip()) <= MAX_ARTICLE_LENGTH and article.isprintable()):
        raise PickglassError("the article's name cannot be used", f"give 1 to {MAX_ARTICLE_LENGTH} printable letters")
    return article and article.strip()


def _checked_options(task: str, options: dict[str, Any]) -> dict[str, Any]:
    common, own = _CommonOptions.__struct_fields__, options_of(task)
    if unknown := sorted(options.keys() - {*common, *own.__struct_fields__}):
        names = ", ".join((*own.__struct_fields__, *common, "like", "mm_per_px", "profile", "output", "report"))
        raise PickglassError(f"{task} has no option {unknown[0]!r}", f"choose from {names}")
    repeated = {part.name for part in msgspec.structs.fields(own) if part.default == ()}
    given = {
        name: (value,) if name in repeated and isinstance(value, str) else _plain(value)
        for name, value in options.items()
        if value is not None
    }
    try:
        article = msgspec.convert(given, _CommonOptions).article
        msgspec.convert({name: value for name, value in given.items() if name not in common}, own)
    except msgspec.ValidationError as error:
        cause = f"an option is wrong: {str(error).replace('$.', '')}"
        raise PickglassError(cause, f"see `pickglass train {task} --help`") from None
    return given | {"article": checked_article(article)}


def _plain(value: object) -> object:
    return fspath(value) if isinstance(value, PathLike) else value.item() if isinstance(value, np.generic) else value


def _old_model(task: str, like: File | Model) -> OldModel:
    model, name = (like, f"model {like.sha256[:12]}") if isinstance(like, Model) else (load(like), shown(fspath(like)))
    if model.task != task:
        raise PickglassError(
            f"{name} is a {model.task} model, not a {task} model", f"train {model.task}, or give another --like"
        )
    return OldModel(name, model.card, model.content or b"")


def _listed(
    data: Data, kind: type[Labels], mm_per_px: float | None, profile: File | Profile | None, *, for_training: bool
) -> tuple[Path, Dataset]:
    if mm_per_px is not None and not (isinstance(mm_per_px, numbers.Real) and SCALES[0] <= mm_per_px <= SCALES[1]):
        raise PickglassError(
            f"{mm_per_px!r} mm per pixel is no scale", "give a number from {:g} to {:g}".format(*SCALES)
        )
    camera = load_profile(Path(profile)) if isinstance(profile, str | PathLike) else profile
    scale = float(mm_per_px) if mm_per_px else camera.mm_per_px if camera else None
    if not isinstance(data, str | PathLike):
        return Path(arrays.NAME), arrays.list_arrays(data, kind, scale, camera)
    whole = Path(data)
    if (half := half_of(whole, for_training=for_training)) != whole:
        if for_training:
            log.info("Training on %s. `pickglass evaluate` on %s uses the other half.", shown(half), shown(whole))
        else:
            log.info("Evaluating on %s.", shown(half))
    return half, list_dataset(half, kind, scale, camera)


def _files_of(data: Data, dataset: Dataset) -> list[Path]:
    return [Path(data), *(sample.path for sample in dataset.samples)] if isinstance(data, str | PathLike) else []
