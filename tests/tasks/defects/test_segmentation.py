import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pickglass.io.pictures import as_grey
from pickglass.tasks.defects.segmentation import SHIFTS, WindowLayout, strip_profile, windows
from tests.reference import defects as reference


@given(st.integers(16, 1500), st.integers(16, 1500), st.integers(32, 256))
def test_windows_cover_every_pixel_and_overlap(height, width, side):
    cloth = np.broadcast_to(np.arange(width, dtype=np.uint8) % 2 * 60 + 90, (height, width))
    covered = np.zeros((height, width), bool)
    for x, y, across, down in windows(cloth, WindowLayout(side, level=136, roughness=0.4, has_background=True)):
        assert 16 <= min(across, down) <= max(across, down) <= side * 1.25 + 16
        assert x + across <= width and y + down <= height
        rim = side // 16  # each pixel lies this far inside some window, or near the frame's edge
        top, bottom = y + rim * (y > 0), y + down - rim * (y + down < height)
        covered[top:bottom, x + rim * (x > 0) : x + across - rim * (x + across < width)] = True
    assert covered.all()


@given(st.integers(13, 90), st.integers(13, 90), st.sampled_from([(), (3,)]), st.booleans(), st.sampled_from([1, -1]))
def test_the_profile_of_any_view_equals_the_plain_one(height, width, channels, is_turned, step):
    image = np.random.default_rng(width).integers(0, 256, (height, width, *channels), np.uint8)[:, 1:]
    view = (image.swapaxes(0, 1) if is_turned else image)[:, ::step]
    np.testing.assert_allclose(strip_profile(view, 6), reference.strip_profile(as_grey(view.copy()), SHIFTS))
