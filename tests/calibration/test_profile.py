"""The profile's kernels against plain references, and its file."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from pickglass.calibration.profile import Profile, ProfileCard, load_profile
from pickglass.errors import PickglassError
from pickglass.io import npz

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "profile-1.npz"
EXAMPLE = Path(__file__).parents[2] / "calibration" / "example-profile.npz"
shapes = st.tuples(st.integers(16, 90), st.integers(16, 90), st.sampled_from([1, 3]))
seeds = st.integers(0, 2**32 - 1)


def spread(mesh, shape):
    return map_coordinates(mesh.astype(float), np.indices(shape[:2]) / 16, order=1)


def node_places(card):
    return np.indices(card.nodes) * 16


@given(shapes, seeds)
def test_levelling_agrees_with_floating_point(shape, seed):
    rng, card = np.random.default_rng(seed), ProfileCard(height=shape[0], width=shape[1])
    dark, white = (rng.integers(*span, (*card.nodes, shape[2]), np.uint16) for span in ((0, 300), (1500, 4000)))
    image = rng.integers(0, 256, shape, np.uint8)
    got = Profile(card, {"dark": dark, "white": white}).apply(image)
    for channel in range(shape[2]):
        light, raw = white[..., channel] - dark[..., channel], image[..., channel]
        gain = np.quantile(light, 0.5, method="higher") / light
        want = np.clip((raw - spread(dark[..., channel], shape) / 16) * spread(gain, shape), 0, 255)
        assert abs(got[..., channel] - np.where(raw >= 250, np.maximum(want, raw), want)).max() < 0.9


@given(shapes, seeds)
def test_straightening_agrees_with_scipy(shape, seed):
    rng, card = np.random.default_rng(seed), ProfileCard(height=shape[0], width=shape[1])
    down, across = np.int32(256 * node_places(card) + rng.integers(-1000, 1000, (2, *card.nodes)))
    image = rng.integers(0, 256, shape, np.uint8)
    got = Profile(card, {"across": across, "down": down}).apply(image)
    y, x = np.indices(shape[:2])
    for channel in range(shape[2]):
        upright = map_coordinates(image[..., channel] / 1, [spread(down, shape) / 256, x], order=1, mode="nearest")
        want = map_coordinates(upright, [y, spread(across, shape) / 256], order=1, mode="grid-constant")
        assert abs(got[..., channel] - want).max() < 5  # places are cut to 1/256 px, on noise of 255 levels a pixel


@given(shapes, seeds)
def test_a_mesh_that_moves_nothing_changes_nothing_at_any_strides(shape, seed):
    card = ProfileCard(height=shape[0], width=shape[1])
    down, across = np.int32(256 * node_places(card))
    image = np.random.default_rng(seed).integers(0, 256, (shape[1], 2 * shape[0], shape[2]), np.uint8)
    view = image.swapaxes(0, 1)[::-2].squeeze()
    flat = np.full((*card.nodes, 3), 2000, np.uint16)
    assert (Profile(card, {"across": across, "down": down, "white": flat}).apply(view) == view).all()


@given(shapes, seeds)
def test_the_wildest_meshes_that_load_are_safe_to_apply(shape, seed):
    rng, card = np.random.default_rng(seed), ProfileCard(height=shape[0], width=shape[1])
    across = rng.choice(np.int32([-64, shape[1] + 64]) * 256, card.nodes)
    down = (rng.choice([-64, shape[0] + 56], (card.nodes[0], 1)) + rng.choice([0, 8], card.nodes)) * 256
    dark, white = rng.choice(np.uint16([0, 4080]), (2, *card.nodes, 3))
    hot = np.int32([[0, 0], [shape[0] - 1, shape[1] - 1]])
    profile = Profile(card, {"across": across, "down": np.int32(down), "dark": dark, "white": white, "hot": hot})
    assert not profile.apply(np.zeros(shape, np.uint8)).any()


def test_format_1_opens_with_the_same_pixels_on_every_machine():
    profile = load_profile(FORMAT_1)
    image = np.frombuffer(hashlib.shake_128(b"cloth").digest(480 * 640 * 3), np.uint8).reshape(480, 640, 3)
    digests = [hashlib.sha256(profile.apply(each)).hexdigest()[:16] for each in (image, image[..., 0])]
    assert (profile.mm_per_px, digests) == (0.081442, ["d1427db23f4b4698", "cbf08beb14adf425"])


def test_format_2_opens_with_the_same_pixels_on_every_machine():
    lines = np.frombuffer(hashlib.shake_128(b"cloth").digest(40 * 301 * 3), np.uint8).reshape(40, 301, 3)
    corrected = load_profile(FORMAT_1.with_name("profile-2.npz")).apply(lines)
    assert hashlib.sha256(corrected).hexdigest()[:16] == "651eb445bd184ae8"


def test_the_example_holds_every_correction():
    assert set(load_profile(EXAMPLE).arrays) == {"dark", "hot", "white", "across", "down"}


def changed(name, change):
    return lambda arrays: arrays | {name: change(arrays[name])}


@pytest.mark.parametrize(
    "damage",
    [
        changed("across", lambda a: a + 10**6),
        changed("across", lambda a: a[:-1]),
        changed("across", np.float32),
        changed("down", lambda a: a + np.int32(np.indices(a.shape)[1] % 2 * 3000)),
        changed("white", lambda a: a * 4),
        changed("white", lambda a: a.repeat(2, axis=2)),
        changed("hot", lambda a: a - 1),
        changed("hot", lambda a: a + 600),
        changed("hot", lambda a: a.repeat(3000, axis=0)),
        lambda arrays: {"down": arrays["down"]},
        lambda arrays: arrays | {"extra": arrays["hot"]},
    ],
)
def test_sealed_but_unsound_arrays_are_refused(damage, tmp_path):
    good = load_profile(FORMAT_1)
    (tmp_path / "p.npz").write_bytes(npz.pack(good.card, damage(dict(good.arrays))))
    with pytest.raises(PickglassError, match=r"p\.npz is damaged"):
        load_profile(tmp_path / "p.npz")


def test_other_files_are_refused_by_name(tmp_path, pilling_model):
    content = FORMAT_1.read_bytes()
    cases = [
        (content[:-1], "cut short"),
        (content[:500] + bytes([content[500] ^ 1]) + content[501:], "checksum"),
        (bytes(9 << 20), "larger than a profile"),
        (npz.pack(ProfileCard(format=3, width=16, height=16), {}), "format version 3.*upgrade"),
        (npz.pack(ProfileCard(width=16, height=16, mm_per_px=0), {}), "mm_per_px"),
        (npz.pack(ProfileCard(width=16000, height=16000), {}), "too large"),
        (pilling_model.read_bytes(), "not a profile"),
    ]
    for bad, cause in cases:
        (tmp_path / "p.npz").write_bytes(bad)
        with pytest.raises(PickglassError, match=cause):
            load_profile(tmp_path / "p.npz")
    with pytest.raises(PickglassError, match="cannot read the profile"):
        load_profile(tmp_path / "none.npz")
