"""Each target gives a function that tries one case. It may raise PickglassError, and nothing else."""

import copy
import io
import json
import math
import re
import struct
import threading
import zipfile
import zlib
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from queue import SimpleQueue

import av
import cv2
import msgspec
import numpy as np
import openpyxl

from pickglass.devices.cameras import CameraSettings, EndOfFrames
from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.io import npz
from pickglass.io.pictures import MAX_PIXELS, decode_picture
from pickglass.labels import Classes, Flaws, Grades
from pickglass.station.config.settings import read_cameras
from pickglass.station.service import Station
from pickglass.tasks import load_bytes, open_judge
from pickglass.tasks.tuning import Tuner, Tuning
from pickglass.training.data.datasets import list_dataset
from tests.fuzzing.mutations import FLOATS, INTEGERS, STRANGERS, odd_picture, spoil_array, spoil_card, spoilt_bytes
from tests.rigs.station import write_station_file

LABEL_FILES = [
    "file,label,group\na.png,3,S1\nsub/b.png,3.5,S1\ngrün.png,5,S2\n",
    '\ufeffTitle;;\r\n\r\nFile;Grade;Roll\r\n"a.png";3,5;"x;y"\r\nsub\\B.PNG;Grade 4;\r\n',
    "file\tgrader 1\tgrader 2\na.png\t3/4\t2\ngrün.png\t\t1½\n",
    "file,label,grader\na.png,3,A\na.png,4,B\nsub/b.png,2-3,A\n",
]
LABEL_WORDS = [
    word.encode()
    for word in [*',;\t"\r\n\\/\0 -.9½\u0663\u2028', "..", "file", "label", "grade", "4-Mar", "e999", "\\\\"]
]
XML_WORDS = [b"<", b"/>", b'"', b"&amp;", b"&x;", b"999999", b"ZZZ", b"-", b'<row r="9"/>', b'<c t="s"><v>9</v></c>']
TOML_WORDS = [b"[[camera]]\n", b"[camera]\n", b"[stop]\n", b"[belt]\n", b"\n", b"=", b'"', b"[", b"{", b"-", b".", b"9"]
RULE_WORDS = [word.encode() for word in [*",=:.-+±½\u0663 9", "..", "+-", "nut", "e999", "nan", "width="]]
RECIPES = Path(__file__).parents[2] / "docs" / "recipes"
MORE_TABLES = b"""
kinds = ["hole"]
running_mm = 500
repeats = 3
points = 20
[seam]
length_mm = [10, 40]
starts_roll = true
[outputs]
run_pin = 21
"""


def labels(scratch, models):
    (scratch / "sub").mkdir()
    for name in ("a.png", "sub/b.png", "grün.png"):
        (scratch / name).touch()

    def attempt(rng):
        (scratch / "labels.csv").write_bytes(spoilt_bytes(rng, rng.choice(LABEL_FILES).encode(), LABEL_WORDS))
        kind = rng.choice([Grades, Grades, Flaws, Classes])
        for sample in list_dataset(scratch / "labels.csv", kind).samples:
            assert sample.path.is_file() and sample.label and sample.group
            assert kind is not Grades or 1 <= sample.grade <= 5

    return attempt


def workbooks(scratch, models):
    """One part of the archive is spoilt, and its checksum fits."""
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in ["Title"], [], ["File", "Grade", "Roll"], ["a.png", 3.5, 7], ["b.png", datetime(2024, 3, 4), "=A1"]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.save(saved)
    parts = {name: zipfile.ZipFile(saved).read(name) for name in zipfile.ZipFile(saved).namelist()}
    parts["docProps/core.xml"] = re.sub(rb"\d{4}-[\d-]+T[\d:]+", b"2024-03-01T06:00:00", parts["docProps/core.xml"])
    for name in ("a.png", "b.png"):
        (scratch / name).touch()

    def attempt(rng):
        victim = rng.choice([*parts, *["xl/worksheets/sheet1.xml"] * 9])
        with zipfile.ZipFile(scratch / "labels.xlsx", "w") as archive:
            for name, content in parts.items():
                archive.writestr(name, spoilt_bytes(rng, content, XML_WORDS) if name == victim else content)
        for sample in list_dataset(scratch / "labels.xlsx", Grades).samples:
            assert sample.path.is_file() and 1 <= sample.grade <= 5

    return attempt


def station_files(scratch, models):
    """The recipes' files, with a value or some bytes spoilt."""
    texts = [path.read_bytes() for path in sorted(RECIPES.glob("*.toml"))]
    texts.append((RECIPES / "wide.toml").read_bytes() + MORE_TABLES)

    def attempt(rng):
        text, path = rng.choice(texts), scratch / "station.toml"
        if rng.random() < 0.3:
            path.write_bytes(spoilt_bytes(rng, text, TOML_WORDS))
        else:
            values = list(re.finditer(rb"(?m)(?<= = )[^#\n]+", text))
            start, end = rng.choice(values).span()
            other = rng.choice([rng.choice(values)[0], json.dumps(rng.choice(INTEGERS + FLOATS + STRANGERS)).encode()])
            path.write_bytes(text[:start] + rng.choice([other, other, other, b"nan", b"inf"]) + text[end:])
        assert read_cameras(path)

    return attempt


TUNINGS = [
    {"false_alarms": 0.001, "min_size": 2.0, "mm_per_px": 0.5},
    {"per_100m": 1.0, "allow": ["stain"], "mm_per_px": 0.5},
    {"pass_grade": 4.0},
    {"expect": "nut=4,washer=2"},
    {"tolerance": ["nut:length=10..12,hole=4.5+-0.1"], "mm_per_px": 0.1},
]


def tunings(scratch, models):
    """Kits, tolerances and numbers. A model that comes of them must judge."""
    tuners = [(Tuner(path.read_bytes()), model_file.unpack(path.read_bytes(), "").probe) for path in models]

    def spoilt(rng, value):
        if isinstance(value, list):
            return tuple(spoilt(rng, each) for each in value)
        if isinstance(value, str):
            return spoilt_bytes(rng, value.encode(), RULE_WORDS).decode(errors="replace")
        return rng.choice([value, value, value * 10, value / 10, rng.choice(FLOATS), math.nan])

    def attempt(rng):
        tuner, probe = rng.choice(tuners)
        fitting = [each for each in TUNINGS if next(iter(each)) in tuner.settings.given()] or TUNINGS
        tuning = Tuning(**{name: spoilt(rng, value) for name, value in rng.choice(fitting).items()})
        _use(tuner.tuned(tuning).model, [probe])

    return attempt


def videos(scratch, models):
    """Each frame of a spoilt file is a picture, or says what is wrong with it."""
    files = []
    for name, codec in ("a.avi", "mjpeg"), ("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"):
        with av.open(scratch / name, "w") as container:
            stream = container.add_stream(codec, 10, width=64, height=48)
            stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            for pixels in np.random.default_rng(0).integers(0, 256, (6, 48, 64, 3), np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
            container.mux(stream.encode())
        files.append((scratch / name, (scratch / name).read_bytes()))

    def attempt(rng):
        path, content = rng.choice(files)
        path.write_bytes(spoilt_bytes(rng, content))
        settings = msgspec.convert({"kind": "stream", "path": path.name, "fps": 0}, CameraSettings)
        with closing(settings.open(scratch)) as source, suppress(EndOfFrames):
            for _ in range(100):
                frame = source.frame(0, 1)
                assert frame.problem or frame.pixels.dtype == np.uint8

    return attempt


def pictures(scratch, models):
    colour = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (24, 31, 3), np.uint8), (3, 3), 0)
    plain = [colour, colour[..., 0]]
    wide = [image.astype(np.uint16) * 16 for image in plain]
    forms = [(".png", [*plain, *wide, np.dstack(plain)], []), (".tif", plain + wide, []), (".pnm", plain + wide, [])]
    forms += [(".jpg", plain, []), (".jpg", plain, [cv2.IMWRITE_JPEG_PROGRESSIVE, 1]), (".bmp", plain, [])]
    forms += [(".tif", plain, [cv2.IMWRITE_TIFF_COMPRESSION, 1]), (".pnm", plain, [cv2.IMWRITE_PXM_BINARY, 0])]
    forms += [(".webp", plain, [cv2.IMWRITE_WEBP_QUALITY, quality]) for quality in (80, 101)]
    files = [cv2.imencode(suffix, image, flags)[1].tobytes() for suffix, images, flags in forms for image in images]

    def attempt(rng):
        content = spoilt_bytes(rng, rng.choice(files))
        if content.startswith(b"\x89PNG"):  # or no changed header would get past its checksum
            content = content[:29] + struct.pack(">I", zlib.crc32(content[12:29])) + content[33:]
        image = decode_picture(content, "the picture")
        assert image.dtype == np.uint8 and image.shape[2:] in ((), (3,)), (image.dtype, image.shape)
        assert 0 < math.prod(image.shape[:2]) <= MAX_PIXELS

    return attempt


def damaged_models(scratch, models):
    """As a bad card or a broken transfer leaves them."""
    files = [path.read_bytes() for path in models]

    def attempt(rng):
        original = rng.choice(files)
        while (content := spoilt_bytes(rng, original)) == original:
            pass
        load_bytes(content)
        raise AssertionError("a damaged model was accepted")

    return attempt


def resealed_models(scratch, models):
    """Damaged, but with a checksum that fits. What is accepted must hold what the original held."""
    files = [(path.read_bytes(), load_bytes(path.read_bytes()).card) for path in models]

    def attempt(rng):
        original, card = rng.choice(files)
        body, comment = original[:-81], original[-81:]
        model = load_bytes(content := npz.seal(spoilt_bytes(rng, body) + comment))
        found, expected = (model_file.unpack(each, "") for each in (content, original))
        assert model.card == card and np.array_equal(found.probe, expected.probe)
        assert all(np.array_equal(found.arrays[name], array) for name, array in expected.arrays.items())

    return attempt


def hostile_models(scratch, models):
    """Well-formed files with hostile cards and arrays, and a self-test recorded to suit them."""
    originals = [(path.stem, model_file.unpack(path.read_bytes(), "")) for path in models]

    def attempt(rng):
        name, (card, probe, arrays) = rng.choice(originals)
        card, arrays, changes = json.loads(msgspec.json.encode(card)), dict(arrays), []
        for _ in range(rng.choice([1, 1, 2])):
            part = rng.choice([card, *[card.get("settings")] * 2, arrays, arrays])
            if isinstance(part, dict) and part:
                changes.append(spoil_array(rng, arrays) if part is arrays else spoil_card(rng, part))
        with suppress(Exception):  # the loader will meet the same fault
            judge = open_judge(
                card["task"], card["settings"], arrays, msgspec.convert(card["labels"], Grades | Flaws | Classes)
            )
            card["expected"] = judge.judge(probe, None).finding
        try:
            _use(load_bytes(npz.pack(card, {**arrays, "probe": probe})), [probe, odd_picture(rng, probe)])
        except Exception as error:
            error.add_note(f"{name} {changes}")
            raise

    return attempt


def odd_pictures(scratch, models):
    """Sound models, on pictures of odd sizes and strides."""
    loaded = [
        (path.stem, load_bytes(path.read_bytes()), model_file.unpack(path.read_bytes(), "").probe) for path in models
    ]

    def attempt(rng):
        name, model, probe = rng.choice(loaded)
        image = odd_picture(rng, probe)
        if rng.random() < 0.2 and model.mm_per_px:
            model = model.at_scale(model.mm_per_px * rng.uniform(0.26, 1.14))
        try:
            assert _use(model, [image]) == [model.inspect(image.copy(order="C"))], "the strides changed the finding"
        except Exception as error:
            error.add_note(f"{name} {image.shape}")
            raise

    return attempt


def _use(model, images):
    try:
        findings = [model.inspect(image) for image in images]
        for image, finding in zip(images, findings, strict=True):
            assert model.overlay(image, finding).shape == (*image.shape[:2], 3)
            for place in finding.regions:
                assert 0 <= place.x < place.x + place.width <= image.shape[1], place
                assert 0 <= place.y < place.y + place.height <= image.shape[0], place
        for finding in [*findings, model.combine(findings * 2)]:
            json.dumps(msgspec.to_builtins(finding), allow_nan=False)
            assert finding.verdict == "fail" or bool(finding.reason) == (finding.verdict != "pass"), finding
    except PickglassError as error:
        raise AssertionError("a model that was accepted must give a finding") from error
    return findings


REQUESTS = {
    "trigger": {"transaction": "t", "context": {"lot": "A7", "rubs": 500, "article": None}, "views": 2},
    "context": {"transaction": 1, "context": {"roll": "R1", "width_mm": 1400.0, "limit": 28}},
    "results": {"first": 1, "last": 9},
    "picture": {"seq": 1, "view": 0, "offset": 10, "preview": True},
    "capture": {"offset": 0},
    "models": {"match": "pill"},
    "model": {"model": "0" * 64, "offset": 0},
    "review": {"id": "a-1", "seq": 1, "label": "3.5", "withdrawn": False, "by": "A"},
    "acknowledge": {"number": 1, "by": "A"},
    "decisions": {"after": 0},
    "amend": {
        "roll": "R1",
        "began": "2024-03-01T06:00:00.000Z",
        "action": "rename",
        "label": "hole",
        "seq": 1,
        "place": {"along_mm": 10.0, "across_mm": 5.0, "length_mm": 3.0, "width_mm": 2.0},
        "time": "2024-03-01T06:01:00.000Z",
    },
    "use": {"model": "0" * 64, "challenge": "c", "key": "A" * 43 + "=", "signature": "AAAA"},
}
REQUESTS["deploy"] = REQUESTS["use"] | {"name": "m", "size": 3, "offset": 0, "data": "AAAA"}


def requests(scratch, models):
    """Each gets exactly one answer, in strict JSON, from a station that trusts the key but not the signature."""
    (scratch / "k.pub").write_text("pickglass-public-key-1 " + "A" * 43 + "=")
    settings = {"station": "s", "model": models[-1], "camera": {"kind": "simulated", "width": 64, "height": 64}}
    settings |= {"trigger": {"kind": "request"}, "updates": {"trusted_keys": ["k.pub"]}}
    station = Station(write_station_file(scratch / "station.toml", settings))
    answers = SimpleQueue()
    station.link.outbox.respond = lambda verb, payload: answers.put(payload)
    threading.Thread(target=station.loop.run, args=(int,), daemon=True).start()

    def attempt(rng):
        verb = rng.choice(list(REQUESTS))
        request = copy.deepcopy(REQUESTS[verb])
        if rng.random() < 0.5:
            spoil_card(rng, request)
            payload = json.dumps(request).encode()
        else:
            payload = spoilt_bytes(rng, json.dumps(request).encode())
        assert answers.empty(), "a request was answered twice"
        station.dispatcher.receive(verb, payload)
        answer = msgspec.json.decode(answers.get(timeout=60))
        assert not answer.get("error", "").startswith("it failed"), (payload, answer)
        if not answer["ok"]:
            raise PickglassError(answer["error"], "")
        assert verb not in ("use", "deploy")

    return attempt


TARGETS = {
    target.__name__: target
    for target in (
        *(labels, workbooks, station_files, tunings, videos, pictures),
        *(damaged_models, resealed_models, hostile_models, odd_pictures, requests),
    )
}
