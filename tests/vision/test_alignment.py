import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pickglass.io.pictures import as_grey
from pickglass.simulation.prints import printed
from pickglass.vision import alignment
from pickglass.vision.boxes import Box, boxes_beside
from pickglass.vision.registration import References, tiles_of
from tests.reference.anomaly import on_object


def key(degrees, centre):
    upright = np.full((160, 160), 40, np.uint8)
    cv2.circle(upright, (55, 80), 18, 200, -1)
    cv2.rectangle(upright, (55, 76), (120, 84), 200, -1)
    cv2.rectangle(upright, (105, 84), (115, 94), 150, -1)
    turn = cv2.getRotationMatrix2D((80, 80), -degrees, 1)
    turn[:, 2] += np.subtract(centre, 80)
    return cv2.warpAffine(upright, turn, (160, 160), borderValue=40), turn


@given(st.floats(0, 360), st.tuples(st.integers(60, 100), st.integers(60, 100)))
def test_a_point_of_an_object_has_one_place_at_any_angle(degrees, centre):
    def located(image):
        middle = alignment.centre_of(alignment.silhouette(image), 1)
        return middle, alignment.polar_picture(image, middle, 50)

    (x, y), template = located(key(0, (80, 80))[0])
    image, turn = key(degrees, centre)
    middle, polar = located(image)
    place = on_object(alignment.Pose(*middle, alignment.best_turn(polar, template)), *turn @ (110, 90, 1))
    assert place == pytest.approx((110 - x, 90 - y), abs=3)


@pytest.fixture(scope="module")
def references():
    rng = np.random.default_rng(0)
    return References(tiles_of([cv2.pyrDown(as_grey(printed(rng, 320, 320))) for _ in range(12)]))


@pytest.mark.parametrize("size", [(320, 320), (211, 407), (90, 75)])
def test_a_print_is_rebuilt_from_other_pictures_of_it(references, size):
    picture = cv2.pyrDown(as_grey(printed(np.random.default_rng(1), *size)))
    assert np.std(references.predict(picture) - picture.astype(float)) < 0.3 * picture.std()


def test_a_missing_flower_is_put_back(references):
    picture = cv2.pyrDown(as_grey(printed(np.random.default_rng(1), 320, 320)))
    y, x = np.unravel_index(cv2.blur(picture, (20, 20))[40:-40, 40:-40].argmin(), (80, 80))
    where = np.s_[y + 30 : y + 50, x + 30 : x + 50]
    bare = picture.copy()
    bare[where] = np.median(picture)
    predicted = references.predict(bare).astype(float)
    assert abs(predicted - picture)[where].mean() < 0.7 * abs(predicted - bare)[where].mean()


@given(st.integers(1, 40), st.integers(1, 40))
def test_any_size_of_picture_gets_a_prediction(references, width, height):
    assert references.predict(np.zeros((height, width), np.uint8)).shape == (height, width)


boxes = st.builds(Box, *[st.integers(0, 60)] * 2, *[st.integers(1, 40)] * 2)


@given(st.lists(boxes, max_size=4))
def test_the_boxes_beside_obstacles_cover_all_else_and_none_of_them(obstacles):
    covered, blocked = np.zeros((2, 80, 80), bool)
    for mask, each in ((covered, boxes_beside(Box(0, 0, 80, 80), obstacles, 1)), (blocked, obstacles)):
        for box in each:
            box.of(mask)[:] = True
    assert (covered != blocked).all()
