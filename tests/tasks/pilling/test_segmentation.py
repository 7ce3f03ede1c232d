import numpy as np
import pytest

from pickglass.io.pictures import as_grey
from pickglass.simulation.knit import FABRICS, draw_knit
from pickglass.tasks.pilling.segmentation import find_cloth


@pytest.mark.parametrize("fabric", FABRICS)
def test_the_cloth_is_found_without_paper_handwriting_or_edge(fabric):
    assert find_cloth(draw_knit(3, 1, FABRICS[fabric])).mask is None
    cloth = find_cloth(draw_knit(3, 1, FABRICS[fabric], size=(600, 400), disc=True))
    y, x = (np.argwhere(cloth.mask) * cloth.block + cloth.block / 2).T
    assert np.hypot(x - 300, y - 200).max() < 0.44 * 400 - cloth.block / 2
    assert cloth.area == pytest.approx(np.pi * (0.44 * 400) ** 2, rel=0.2)


def test_cloth_on_a_rough_table_is_found_by_its_shade():
    table = as_grey(draw_knit(4, 5, FABRICS["plain-weave"], size=(640, 480)))
    table[96:384, 176:464] = as_grey(draw_knit(5, 3, FABRICS["rib"]))
    rows, columns = find_cloth(table).box
    assert 96 < rows.start < 150 < 330 < rows.stop < 384
    assert 176 < columns.start < 230 < 410 < columns.stop < 464
