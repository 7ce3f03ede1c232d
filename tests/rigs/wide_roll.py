"""The results of faultless cameras side by side over a roll, each out of step with the others."""

import cv2
import msgspec
import numpy as np
from msgspec import structs

from pickglass.finding import Region
from pickglass.labels import Flaws
from pickglass.mqtt import messages, topics
from pickglass.mqtt.messages import Cloth, Mark
from pickglass.simulation import weave
from tests.rigs.cloth import result
from tests.rigs.pretend import Pretender

WIDTH, VIEW, FRAME, STEP = 1800, 500, 300, 225  # mm
CAMERAS = {"a": -20, "b": 425, "c": 870, "d": 1320}  # the offset of each
BEGAN = "2024-03-01T06:00:00.000Z"


def frame(camera, offset, start, flaws, allowed=(), unsure=(), view=VIEW, shift=0.0, edges=(0, WIDTH), **cloth):
    """The fields of one result. A pixel is a millimetre, and the station's positions are `shift` too great."""
    marks, regions = [], []
    for along, across, length, width, label in sorted(flaws, key=lambda flaw: flaw.label in allowed):
        top, left = max(along, start), max(across, offset)
        long, wide = min(along + length, start + FRAME) - top, min(across + width, offset + view) - left
        if long > 0 and wide > 0:
            marks.append(Mark(*(round(float(mm), 1) for mm in (top + shift, left, long, wide))))
            box = {"x": round(left - offset), "y": round(top - start), "width": round(wide), "height": round(long)}
            regions.append(Region(**box, label=label, allowed=label in allowed))
    counted = {region.label for region in regions if not region.allowed}
    verdict = "pass" if not counted else "review" if counted <= set(unsure) else "fail"
    seen = tuple(edge if offset < edge < offset + view else None for edge in edges)
    place = {"from_mm": start + shift, "to_mm": start + shift + FRAME, "offset_mm": offset, "view_mm": view}
    cloth = Cloth(**{"began": BEGAN, "width_mm": WIDTH, "marks": marks, "edges_mm": seen, **place} | cloth)
    return {"verdict": verdict, "camera": camera, "regions": regions, "cloth": cloth, "kept": bool(regions)}


def frames(length, flaws=(), cameras=CAMERAS, seed=0, **options):
    """In about the order of the cloth. Each camera begins and ends within a step of the others."""
    rng = np.random.default_rng(seed)
    phases = [0, *rng.integers(0, STEP, len(cameras) - 1).tolist()]
    shots = [
        (start + rng.uniform(0, STEP / 2), camera, offset, start)
        for (camera, offset), phase in zip(cameras.items(), phases, strict=True)
        for start in range(phase, length - FRAME + 1, STEP)
    ]
    flaws = sorted(flaws)
    for _, camera, offset, start in sorted(shots):
        yield frame(camera, offset, float(start), flaws, **options)


def failing(fields, camera, start, end, silent=False):
    """That camera has no pictures from `start` to `end`."""
    for each in fields:
        cloth = each["cloth"]
        if each["camera"] != camera or not start <= cloth.from_mm < end:
            yield each
        elif not silent:
            blind = structs.replace(cloth, to_mm=cloth.from_mm, view_mm=0, marks=[], edges_mm=(None, None))
            yield {"verdict": "invalid", "code": "camera_fault", "camera": camera, "cloth": blind}


def numbered(fields, station="line-1", first=1, roll="R-1", seconds=0, **context):
    """Results, ten a second."""
    context = {"roll": roll, **context}
    return [
        structs.replace(result(seq, seconds + seq / 10, context=context, **each), station=station)
        for seq, each in enumerate(fields, first)
    ]


def one_after_another(parts):
    """Results from pairs of a roll's name and its frames. Camera d lags, so that the names interleave."""
    named = [(name, each) for name, fields in parts for each in fields]
    order = sorted(range(len(named)), key=lambda index: index + 9 * (named[index][1]["camera"] == "d"))
    return [numbered([named[index][1]], first=seq, roll=named[index][0])[0] for seq, index in enumerate(order, 1)]


class RollPretender(Pretender):
    """A station with those cameras, which draws its pictures and takes amendments and acknowledgements."""

    def __init__(self, broker, name="line-1"):
        super().__init__(broker, name, Flaws(("hole", "slub", "stain"), 3.0), "defects")
        self.asked = []  # the amendments and acknowledgements

    def run(self, fields, roll="R-1", **context):
        for each in fields:
            self.inspect(**each, context={"roll": roll, **context})
        self.report()

    def _answer(self, message):
        verb = topics.parse(message.topic).verb
        asked = msgspec.json.decode(message.payload, type=messages.VERBS[verb].request)
        if verb == "picture" and not asked.preview:
            data = cv2.imencode(".png", self._picture(self.results[asked.seq]))[1].tobytes()
            answer = {"size": len(data), "offset": 0, "data": data}
        elif verb == "decisions":
            answer = {"journal": self.journal, "amendments": [], "acknowledgements": [], "last": 0}
        elif verb in ("amend", "acknowledge"):
            answer = {}
            self.asked.append(asked)
        else:
            return super()._answer(message)
        payload = msgspec.json.encode({"transaction": asked.transaction, "ok": True} | answer)
        return self.link.client.publish(topics.topic(self.name, topics.RESPONSE, verb), payload, qos=1)

    @staticmethod
    def _picture(result):
        pixels = weave.cloth(np.random.default_rng(0), VIEW, FRAME)
        for region in result.regions:
            pixels[region.y : region.y + region.height, region.x : region.x + region.width] //= 2
        return pixels
