"""For `pickglass teach`: takes pictures from a running station, each of cloth that no other shows."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from pickglass.errors import PickglassError
from pickglass.inspection.model import SAME_SCALE, SCALE_RANGE
from pickglass.io.data_folders import picture_digest
from pickglass.io.files import write_whole
from pickglass.io.pictures import Image, png_bytes
from pickglass.labels import GOOD
from pickglass.mqtt.capture import Shot
from pickglass.mqtt.client import NoAnswer, Refused
from pickglass.station.line.stillness import Patches, is_still, patches_of
from pickglass.tasks.defects.fit.vetting import why_no_cloth
from pickglass.training.records import Sample
from pickglass.wording import count

MIN_PICTURES = 12  # of each camera: enough to find the flawed ones, and to teach from the rest
MAX_PICTURES = 120  # of all cameras, over a length. More do not move the model's limits
PAUSE_S = 0.2  # after a picture that was of no use, so as not to keep the station from inspecting
STILL, SEEN = "standing cloth", "cloth that was seen before"


class Goal(NamedTuple):
    """When to stop."""

    pictures: int  # from all cameras
    metres: float | None  # if given, this counts instead
    patience_s: float  # without a new picture from a camera that still owes some


@dataclass
class _Camera:
    samples: list[Sample] = field(default_factory=list)
    patches: tuple[Patches, Patches] | None = None  # of the last picture that was kept
    along_mm: float | None = None  # likewise
    reached_mm: float = 0.0  # the travel when it was last seen to grow
    progressed_at: float = field(default_factory=time.monotonic)
    problem: str = ""  # with its last picture


class Gathering:
    """Stores the pictures in a scratch folder, all at one scale."""

    def __init__(
        self, cameras: Sequence[str | None], scratch: Path, known: Collection[str], scale: float | None
    ) -> None:
        """`known` are the digests of the pictures in DATA, and `scale` their millimetres per pixel."""
        self.mm_per_px = scale
        self.skipped = Counter[str]()
        self.is_measured = False  # the station tells how far the cloth has travelled
        self.travel_mm = 0.0
        self._cameras = {name: _Camera() for name in cameras}
        self._scratch, self._known = scratch, set(known)
        self._start_mm: float | None = None

    @property
    def by_camera(self) -> list[list[Sample]]:
        return [camera.samples for camera in self._cameras.values()]

    def run(self, take: Callable[[str | None], Shot], roll: Callable[[], str], goal: Goal) -> str | None:
        """Gathers up to the goal, and says why if it ended sooner. Raises PickglassError if it has too little."""
        quota = max(MIN_PICTURES, -(-goal.pictures // len(self._cameras)))
        least_step = 1000 * (goal.metres or 0) / max(MIN_PICTURES, MAX_PICTURES // len(self._cameras))

        def owes(camera: _Camera) -> bool:
            if goal.metres is None:
                return len(camera.samples) < quota
            return len(camera.samples) < MIN_PICTURES or self.travel_mm < 1000 * goal.metres

        total, unit = (goal.metres, "m") if goal.metres else (quota * len(self._cameras), "pictures")
        with tqdm(desc="gathering", total=total, unit=f" {unit}", leave=False, disable=None) as bar:
            for name, camera in cycle(self._cameras.items()):
                if not any(map(owes, self._cameras.values())):
                    break
                if not owes(camera):
                    continue
                if time.monotonic() > camera.progressed_at + goal.patience_s:
                    return self._ended_early(name, camera, goal)
                camera.problem = self._offer(camera, name, take, roll, goal, least_step) or ""
                if camera.problem:
                    time.sleep(PAUSE_S / len(self._cameras))
                done = round(self.travel_mm / 1000, 1) if goal.metres else sum(map(len, self.by_camera))
                bar.set_postfix_str(camera.problem, refresh=False)
                bar.update(min(done, total) - bar.n)
        return None

    def _offer(
        self,
        camera: _Camera,
        name: str | None,
        take: Callable[[str | None], Shot],
        roll: Callable[[], str],
        goal: Goal,
        least_step: float,
    ) -> str | None:
        """Takes a picture and keeps it, or says why not."""
        try:
            shot = take(name)
        except (Refused, NoAnswer) as error:
            if not (camera.samples or camera.problem):
                raise
            return f"no picture ({error})"
        _check(shot, goal)
        group, image = roll(), self._at_one_scale(shot)
        if shot.along_mm is not None:
            self._start_mm = shot.along_mm if self._start_mm is None else self._start_mm
            self.is_measured, self.travel_mm = True, max(self.travel_mm, abs(shot.along_mm - self._start_mm))
            step = max(least_step, min(image.shape[:2]) * (self.mm_per_px or 0))
            if camera.along_mm is not None and abs(shot.along_mm - camera.along_mm) < step:
                if self.travel_mm <= camera.reached_mm:
                    return STILL
                camera.reached_mm, camera.progressed_at = self.travel_mm, time.monotonic()
                return SEEN
        # Which way the cloth runs is not known here, and stripes along it look still at any speed.
        patches = patches_of(image, False), patches_of(image, True)
        stands = camera.patches and all(map(is_still, camera.patches, patches))
        digest = picture_digest(image)
        if problem := why_no_cloth(image) or (STILL if stands else SEEN if digest in self._known else None):
            self.skipped[problem] += 1
            return problem
        path = self._scratch / f"{len(self._known):06}.png"
        write_whole(path, png_bytes(image))
        self._known.add(digest)
        camera.samples.append(Sample(path, GOOD, group))
        camera.patches, camera.along_mm, camera.progressed_at = patches, shot.along_mm, time.monotonic()
        return None

    def _at_one_scale(self, shot: Shot) -> Image:
        """That of DATA, or else of the first picture, as a station brings each camera's to its model's."""
        image = shot.frames[0]
        self.mm_per_px = self.mm_per_px or shot.mm_per_px
        zoom = shot.mm_per_px / self.mm_per_px if shot.mm_per_px and self.mm_per_px else 1.0
        if math.isclose(zoom, 1, abs_tol=SAME_SCALE):
            return image
        if not SCALE_RANGE[0] <= zoom <= SCALE_RANGE[1]:
            raise PickglassError(
                f"this picture has {shot.mm_per_px:.4g} mm per pixel, and the earlier ones {self.mm_per_px:.4g}",
                "give a new DATA folder, and set all cameras to about one scale",
            )
        mode = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR_EXACT
        return np.asarray(
            cv2.resize(image, [round(side * zoom) for side in image.shape[1::-1]], interpolation=mode), np.uint8
        )

    def _ended_early(self, name: str | None, camera: _Camera, goal: Goal) -> str:
        source = f"camera {name!r}" if name else "the camera"
        cause = f"for {goal.patience_s:g} s, {source} gave only: {camera.problem or STILL}"
        if (fewest := min(map(len, self.by_camera))) < MIN_PICTURES:
            raise PickglassError(
                f"{cause}. Nothing was saved, since {count(fewest, 'picture')} of a camera cannot teach",
                "run good cloth past the camera in its light, and try again; --wait sets the time",
            )
        return cause


def _check(shot: Shot, goal: Goal) -> None:
    if len(shot.frames) > 1:
        raise PickglassError("the station has several lamps, and a defects model takes one", "keep one under [light]")
    if goal.metres and shot.along_mm is None:
        raise PickglassError(
            "the station does not measure the cloth's travel", "give --pictures, or add a [roll] table"
        )
