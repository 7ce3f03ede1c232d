"""Makes a result of each finding, and hands it to the journal and to whatever else wants its pictures."""

import time
from typing import Any, NamedTuple

from msgspec import structs

from pickglass.devices.cameras import Frame
from pickglass.errors import PickglassError
from pickglass.finding import Finding
from pickglass.inspection.model import Model
from pickglass.io.pictures import Image, shown
from pickglass.mqtt.messages import Counters, Result, timestamp
from pickglass.station.config.settings import StationFile
from pickglass.station.health import clock
from pickglass.station.inspection.snapshots import Snapshots
from pickglass.station.inspection.triggers import FREE, Trigger
from pickglass.station.models.shadow import ShadowRun
from pickglass.station.storage.originals import OriginalsStore
from pickglass.station.storage.recorder import ResultRecorder

_CLOCK_CHECK_S = 1.0
# A live camera that runs free in the dark all night must not push out the pictures of real faults.
_INVALID_RUN = 20  # pictures kept of an unbroken run of `invalid`
_INVALID_SAMPLE = 1000  # and after those, one in so many


class InspectionOutcome(NamedTuple):
    """All that one trigger led to, before it becomes a result."""

    trigger: Trigger
    frames: list[Frame]
    views: list[Image]  # what the model saw
    model: Model
    judged: Finding | None  # the model's own finding, if it was asked
    finding: Finding  # the final one


class ResultBuilder:
    """For one inspection thread at a time. Nothing here waits."""

    def __init__(
        self,
        settings: StationFile,
        instance: str,
        counters: Counters,
        recorder: ResultRecorder,
        originals: OriginalsStore,
        shadow_run: ShadowRun,
        snapshots: Snapshots,
    ) -> None:
        self._settings, self._instance, self.counters = settings, instance, counters
        self._recorder, self._originals, self._shadow_run, self._snapshots = recorder, originals, shadow_run, snapshots
        self.health: dict[str, float] = {}
        self.clock_synced = False
        self._clock_due = 0.0
        self._invalid_runs: dict[str | None, int] = {}  # by camera
        self._from_files = settings.camera.kind == "folder"
        self.tick()

    @property
    def storage_fault(self) -> PickglassError | None:
        """Why nothing may pass now."""
        return self._recorder.storage_fault

    def check_storage(self) -> None:
        """Looks at the state folder, so that `storage_fault` is up to date."""
        self._recorder.check_folder()

    def add(self, inspection: InspectionOutcome, fields: dict[str, Any]) -> None:
        """Numbers and records a result. `fields` are those that the line controller adds to it."""
        trigger, frames, views, model, judged, finding = inspection
        # A request that is refused leaves no result, so that it can be sent again.
        refused = trigger.reply is not None and finding.verdict == "invalid"
        if (refused or not self._recorder.has_room) and (storage_fault := self.storage_fault):
            self.counters.triggers_unrecorded += 1
            if trigger.reply:
                trigger.reply(storage_fault)
            return
        seq = self._recorder.next_seq
        station_fields: dict[str, Any] = {
            "id": f"{self._instance}-{seq}",
            "station": self._settings.station,
            "seq": seq,
            "time": timestamp(time.time() - time.monotonic() + (frames[0].time if frames else trigger.at)),
            "journal": self._recorder.journal.id,
            "clock_synced": self.clock_synced,
            "trigger": trigger.source,
            "transaction": trigger.transaction,
            "context": trigger.context,
            "source": shown(frames[0].source) if frames else None,
            "views": sum(len(frame.each_lamp) for frame in frames),
            "lamps": len(frames[0].each_lamp) if frames and frames[0].other_lamps else model.card.lamps,
            "reason": finding.reason and finding.reason.encode(errors="replace").decode(),  # it may quote a path
        }
        result = Result(**(structs.asdict(finding) | station_fields | fields))
        is_kept = (
            self._originals.keep(result, views) if views and (trigger.keep or self._is_worth_keeping(result)) else None
        )
        if judged and judged.health and views:  # a finding has `health` only if the model saw the pictures
            is_kept = self._shadow_run.compare(result, judged, views, is_kept)
        self._recorder.add(result, trigger.reply, is_kept)
        self.counters.results += 1
        self.counters.verdicts[result.verdict] += 1
        self.health = (judged or finding).health
        self._snapshots.note(model, views, result)

    def tick(self) -> None:
        """Periodic work: the snapshot and the clock's state. Call it on each turn of the loop."""
        self._snapshots.tick()
        if (now := time.monotonic()) >= self._clock_due:
            self._clock_due, self.clock_synced = now + _CLOCK_CHECK_S, clock.is_synchronised()

    def _is_worth_keeping(self, result: Result) -> bool:
        is_repetitive = result.verdict == "invalid" and result.trigger == FREE and not self._from_files
        run = self._invalid_runs[result.camera] = self._invalid_runs.get(result.camera, 0) + 1 if is_repetitive else 0
        if result.verdict != "pass":
            return run <= _INVALID_RUN or run % _INVALID_SAMPLE == 0
        every = self._settings.journal.keep_pass_every
        return every > 0 and self.counters.verdicts["pass"] % every == 0
