import io
import json
import zipfile

import msgspec
import numpy as np
import pytest

import pickglass
from pickglass.errors import PickglassError
from pickglass.inspection import model_file
from pickglass.io import npz
from pickglass.tasks import load_bytes
from tests.rigs.caps import capped


@pytest.fixture(scope="module")
def content(pilling_model):
    return pilling_model.read_bytes()


def refusal(content):
    with pytest.raises(PickglassError, match=r"^m\.npz ") as caught:
        load_bytes(content, "m.npz")
    return str(caught.value)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def resealed(content, **members):
    """With those members replaced, added or, for None, removed, under a checksum that fits."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in ({name.removesuffix(".npy"): old.read(name) for name in old.namelist()} | members).items():
            if data is not None:
                new.writestr(f"{name}.npy", data, compresslevel=1)
        new.comment = old.comment
    return npz.seal(buffer.getvalue())


def with_card(content, text):
    return resealed(content, card=npy(np.frombuffer(text.encode(), np.uint8)))


def card_of(content):
    return json.loads(np.load(io.BytesIO(content))["card"].tobytes())


def test_numpy_opens_it_without_pickle(content):
    card, probe, arrays = model_file.unpack(content, "")
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        assert set(file) == {"card", "probe", *arrays}
        assert all(np.array_equal(file[name], array) for name, array in {**arrays, "probe": probe}.items())
    assert card_of(content) == json.loads(msgspec.json.encode(card))


def test_the_same_contents_give_the_same_bytes(content):
    card, probe, arrays = model_file.unpack(content, "")
    reordered = model_file.Contents(card, np.asfortranarray(probe), dict(reversed(arrays.items())))
    assert model_file.pack(reordered) == model_file.pack(model_file.Contents(card, probe, arrays))


def test_any_flipped_bit_or_cut_is_refused(content):
    for place in [*range(0, len(content), 97), *range(len(content) - 120, len(content))]:
        flipped = content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :]
        assert "copy it again" in refusal(flipped)
        assert "cut short" in refusal(content[:place])


@pytest.mark.parametrize("other", [b"", b"<html>404</html>", npy(np.zeros(3))])
def test_what_is_no_model(other):
    assert "not a Pickglass model" in refusal(other)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 3, "novelty": 1}, "format version 3, not 2; upgrade"),
        ({"task": "../../os"}, "unknown task"),
        ({"task": "parts"}, "another task's"),
        ({"novelty": 1}, "unknown field"),
        ({"mm_per_px": 0}, "mm_per_px"),
        ({"article": "x" * npz.MAX_CARD_BYTES}, "too long"),
        ({"expected": {"verdict": "pass", "grade": 9}}, "fails its self-test"),
    ],
)
def test_a_wrong_card(content, change, words):
    assert words in refusal(with_card(content, json.dumps(card_of(content) | change)))


def test_a_deeply_nested_card(content):
    text = json.dumps(card_of(content) | {"settings": {"a": "HERE"}})
    assert "damaged" in refusal(with_card(content, text.replace('"HERE"', "[" * 200_000 + "]" * 200_000)))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"extra": npy(np.array([np.nan]))}, "not finite"),
        ({"extra": npy(np.array([print], object))}, "not a plain array"),
        ({"extra": npy(np.zeros(2, ">f4"))}, "not a plain array"),
        ({"extra": b"text"}, "damaged"),
        ({"probe": None}, "lacks its self-test"),
        ({"probe": npy(np.zeros((4, 4), np.uint8))}, "wrong type or size"),
        ({"card": None}, "lacks the array card"),
        ({f"extra{n}": npy(0) for n in range(npz.MAX_ARRAYS)}, "unpacks to more than 4096 arrays"),
        ({f"extra{n}": b"" for n in range(9 * npz.MAX_ARRAYS)}, "lists more than 4096 arrays"),
    ],
)
def test_a_wrong_array(content, members, words):
    assert words in refusal(resealed(content, **members))


def test_each_of_the_tasks_arrays_is_needed(content):
    for name in model_file.unpack(content, "").arrays:
        assert f"lacks the array {name}" in refusal(resealed(content, **{name: None}))


def test_bombs_are_refused_under_caps(cli, content, tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    (tmp_path / "header.npz").write_bytes(resealed(content, extra=header.getvalue()))
    (tmp_path / "zeros.npz").write_bytes(resealed(content, extra=npy(np.zeros(model_file.MAX_BYTES, np.uint8))))
    with (tmp_path / "huge.npz").open("wb") as file:
        file.truncate(100 * model_file.MAX_BYTES)
    for name, words in (("header", "not a plain array"), ("zeros", "unpacks to more"), ("huge", "larger than")):
        assert words in cli("inspect", tmp_path / f"{name}.npz", "a.png", status=1, **capped()).stderr


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PickglassError, match=r"cannot read the model .*gone\.npz"):
        pickglass.load(tmp_path / "gone.npz")
