"""A camera that looks at simulated cloth or parts, and can develop a fault."""

import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from msgspec import Meta

from pickglass.devices.cameras.source import EndOfFrames, Frame, Rate, Side, Source, SourceSettings
from pickglass.errors import PickglassError
from pickglass.io.pictures import Image
from pickglass.simulation.faults import Fault, spoil

Count = Annotated[int, Meta(ge=0)]
GradeCycle = Annotated[tuple[Annotated[float, Meta(ge=1, le=5)], ...], Meta(min_length=1, max_length=100)]
LabelCycle = Annotated[tuple[str, ...], Meta(min_length=1, max_length=100)]
Drawing = Callable[[int], Image]  # from a seed

SPECIMENS = 24
TILE = 384  # px: cloth for a larger frame is mirrored, since drawing takes a hundred bytes a pixel
FAULT_STEPS = 200
NOISE_OFFSETS = 65_521  # a prime, so that a specimen meets the same noise again only after that many showings
FIRST_SEED = 1_000_000  # clear of the seeds of training sets


class SimulatedSettings(SourceSettings, frozen=True, kw_only=True, tag="simulated"):
    """The [camera] table of kind "simulated"."""

    scene: Literal["knit", "weave", "parts"] = "knit"
    fabric: str | None = None
    grades: GradeCycle = (5, 4, 5, 3, 4, 2, 5, 1)  # of the knit, in turn
    labels: LabelCycle | None = None  # the weave's defects or the parts, in turn
    width: Side = 288
    height: Side = 288
    seed: Count = 0
    fps: Rate = 10
    frames: Count = 0  # it ends after this many. 0: never
    fault: Fault | Literal["frozen", "unplugged"] | None = None
    fault_after: Count = 0  # good frames before it
    fault_over: Count = 0  # frames in which it grows to its full strength
    fault_for: Count = 0  # frames until it is mended. 0: never
    fault_strength: Annotated[float, Meta(gt=0, le=1)] = 1.0

    def open(self, base: Path) -> Source:
        return SimulatedSource(self)


class SimulatedSource:
    """Drawing is slow, so it draws a few specimens as they are first needed, and shows each under new noise."""

    live = True

    def __init__(self, settings: SimulatedSettings) -> None:
        self.fps = settings.fps
        self.fault: PickglassError | None = None
        self._settings = settings
        self._number = 0
        drawings = _drawings(settings)
        self._drawings = drawings * max(1, SPECIMENS // len(drawings))
        self._specimens: dict[int, Image] = {}
        self._spoilt: dict[int, tuple[float, Image]] = {}  # with the fault's strength
        self._noise = np.random.default_rng(settings.seed).integers(0, 2, NOISE_OFFSETS + 3 * TILE**2, np.uint8)

    def frame(self, after: float, timeout: float) -> Frame:
        """The next specimen, with the fault at its present strength."""
        settings, number, now = self._settings, self._number, time.monotonic()
        if number == settings.frames > 0:
            raise EndOfFrames
        self._number += 1
        strength = self._strength(number)
        self.fault = None
        if strength and settings.fault == "unplugged":
            self.fault = PickglassError("the simulated camera is unplugged", "remove `fault` from [camera]")
            time.sleep(min(timeout, 0.1))  # as a real one does, so that a caller cannot spin
            raise self.fault
        if strength and settings.fault == "frozen":
            number = max(0, settings.fault_after - 1)
        scene = self._scene(number % len(self._drawings), strength)
        noise = self._noise[number % NOISE_OFFSETS :][: scene.size].reshape(scene.shape)
        pixels = cv2.add(scene, noise)
        right, below = settings.width - scene.shape[1], settings.height - scene.shape[0]
        if right or below:
            if settings.scene == "parts":
                pixels = cv2.resize(pixels, (settings.width, settings.height))
            else:
                pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REFLECT)
        return Frame(np.asarray(pixels, np.uint8), now, f"simulated#{self._number}")

    def close(self) -> None:
        pass

    def _strength(self, number: int) -> float:
        settings = self._settings
        age = number + 1 - settings.fault_after
        if settings.fault is None or age <= 0 or age > settings.fault_for > 0:
            return 0.0
        grown = min(1, age / max(1, settings.fault_over))
        return settings.fault_strength * round(grown * FAULT_STEPS) / FAULT_STEPS

    def _scene(self, specimen: int, strength: float) -> Image:
        seed, fault = FIRST_SEED + 1000 * self._settings.seed + specimen, self._settings.fault
        if specimen not in self._specimens:
            self._specimens[specimen] = self._drawings[specimen](seed)
        if not strength or fault is None or fault == "frozen" or fault == "unplugged":
            return self._specimens[specimen]
        if specimen not in self._spoilt or self._spoilt[specimen][0] != strength:
            self._spoilt[specimen] = strength, spoil(self._specimens[specimen], fault, strength, seed=seed)
        return self._spoilt[specimen][1]


def _drawings(settings: SimulatedSettings) -> list[Drawing]:
    if settings.scene == "parts":
        from pickglass.simulation import belt

        shrink = min(1, TILE / (settings.width * settings.height) ** 0.5)
        size = int(settings.width * shrink), int(settings.height * shrink)
        parts = [among(part, belt.PARTS, "labels") for part in settings.labels or belt.HARDWARE]
        return [partial(lambda part, seed: belt.photograph(part, seed=seed, size=size), part) for part in parts]
    size = min(settings.width, TILE), min(settings.height, TILE)
    if settings.scene == "weave":
        from pickglass.simulation import weave

        articles = {"plain": weave.PLAIN, "twill": weave.TWILL, "canvas": weave.CANVAS}
        article = articles[among(settings.fabric or "plain", articles, "fabric")]

        def woven(label: str, seed: int) -> Image:
            rng = np.random.default_rng(seed)
            cloth = weave.cloth(rng, *size, article)
            return cloth if label == "good" else weave.plant(rng, cloth, label)[0]

        labels = settings.labels or ("good",) * 5 + ("hole",)
        return [partial(woven, among(label, ["good", *weave.DEFECTS], "labels")) for label in labels]
    from pickglass.simulation import knit

    fabric = knit.FABRICS[among(settings.fabric or "jersey", knit.FABRICS, "fabric")]
    return [partial(knit.draw_knit, grade=grade, fabric=fabric, size=size) for grade in settings.grades]


def among(name: str, names: Collection[str], key: str) -> str:
    """The name, if the simulator has it. `key` is the station file's, for the message."""
    if name not in names:
        raise PickglassError(f"the simulator has no {name!r}", f"for `{key}` under [camera], use {', '.join(names)}")
    return name
