import numpy as np
import pytest

from pickglass.kernels import patch_match
from pickglass.vision import registration
from tests.reference import anomaly as reference


@pytest.mark.parametrize("noise", [3, 60])
def test_the_costs_the_vote_and_the_keys_equal_the_plain_ones(noise):
    rng = np.random.default_rng(noise)
    pattern = np.tile(rng.integers(0, 190, (13, 11), np.uint8), (12, 7))[:150, :75]
    mosaic, picture = (own + rng.integers(0, noise, own.shape, np.uint8) for own in (pattern, pattern[5:54, 3:62]))
    candidates = rng.integers(0, 130, (5, 6, 40)) * 75 + rng.integers(3, 55, (5, 6, 40))
    places, costs = registration._matched(picture, mosaic, candidates, 1)
    for (y, x), place in np.ndenumerate(places):
        seen = mosaic[place // 75 :, place % 75 :][:16, :16].astype(int)
        assert costs[y, x] == abs(picture[8 * y :, 8 * x :][:16, :16] - seen).sum()
    elected = np.empty_like(places)
    patch_match.vote(picture, mosaic, 75, places, costs, elected)
    assert (elected != places).any()
    np.testing.assert_array_equal(elected, reference.elected(picture, mosaic, 75, places, costs))
    keys = [reference.hashed(mosaic, *divmod(place, 75)) for place in places.flat]
    np.testing.assert_array_equal(registration._keys(mosaic, places.ravel()), keys)


@pytest.mark.parametrize("size", [1, 2, 7, 500])
def test_the_look_up_gives_the_entries_round_each_key(size):
    rng = np.random.default_rng(size)
    index, keys = np.sort(rng.integers(0, 9 << 24, size)), rng.integers(0, 11, 30) << 24
    found = np.empty((30, 6), np.int64)
    patch_match.look_up(index, keys, np.array([0, 5, 9]), found)
    near = index.take(np.searchsorted(index, keys)[:, None] + np.arange(-3, 3), mode="clip")
    np.testing.assert_array_equal(found, near % (1 << 24) - np.tile([0, 5, 9], 10)[:, None])
