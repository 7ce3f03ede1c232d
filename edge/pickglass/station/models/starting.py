"""Chooses the model that a station starts with."""

from contextlib import suppress
from typing import NamedTuple

from pickglass.calibration.profile import load_profile
from pickglass.errors import PickglassError
from pickglass.inspection.model import Model
from pickglass.inspection.pass_rule import loosening
from pickglass.station.config.settings import StationFile
from pickglass.station.line.roll_scale import scale_fault
from pickglass.station.models.held_files import load_held
from pickglass.station.models.index import ModelIndex, read_index
from pickglass.station.models.untaught import is_untaught, untaught_model
from pickglass.station.storage.journal import Journal
from pickglass.tasks import load


class StartingModel(NamedTuple):
    """The model that a station starts with, and why it is that one."""

    model: Model
    from_file: bool  # the station file's model changed after the last deployment
    warning: PickglassError | None = None


def starting_model(settings: StationFile, journal: Journal | None) -> StartingModel:
    """The model to start with. Writes nothing.

    If it cannot measure the roll, or is a new file that does not suit it, the latest model that did runs in its place,
    so that the station can take a request to change it.
    """
    index = read_index(journal)
    start = _latest_change(settings, index)
    calibrated = bool(settings.roll and settings.calibration and load_profile(settings.calibration).mm_per_px)
    if calibrated or is_untaught(start.model) or not (fault := scale_fault(settings.roll, start.model)):
        return start
    can_run = start.model.mm_per_px is not None
    for sha256 in reversed(index.history if start.from_file or not can_run else []):
        with suppress(PickglassError):
            if not scale_fault(settings.roll, earlier := load_held(settings, sha256)):
                looser = loosening(start.model.card, earlier.card)
                cause = f"the earlier model {sha256[:12]} runs in place of {start.model.sha256[:12]}"
                cause += f"{f' (so {looser})' if looser else ''}, because {fault.cause}"
                keep = "correct `model` in the station file" if start.from_file else "keep it with `pickglass rollback`"
                return StartingModel(earlier, False, PickglassError(cause, f"{keep}, or {fault.remedy}"))
    if not can_run:
        raise fault
    return start._replace(warning=fault)


def _latest_change(settings: StationFile, index: ModelIndex) -> StartingModel:
    """Of the station file's model and the deployed one, the later change wins."""
    live, warning = index.history[-1] if index.history else None, None
    if settings.model is None:
        return StartingModel(load_held(settings, live) if live else untaught_model(), False)
    try:
        model = load(settings.model, savable=False)
        if model.sha256 != index.file or model.sha256 == live:
            return StartingModel(model, model.sha256 != index.file)
    except PickglassError as error:
        if live is None or live == index.file:
            raise
        warning = error
    return StartingModel(load_held(settings, str(live)), False, warning)
