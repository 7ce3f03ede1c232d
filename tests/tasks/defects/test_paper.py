import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.feature import graycomatrix, graycoprops

from pickglass.simulation import weave
from pickglass.tasks.defects.paper import judge


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=300), fill=st.integers(0, 255)), st.integers(1, 8)
)
def test_cooccurrences_equal_scikit_images(grey, levels):
    # Its rows run the other way from MATLAB's.
    theirs = graycomatrix(
        (grey[::-1].astype(int) * levels >> 8).astype(np.uint8), [1], np.arange(4) * np.pi / 4, levels
    )
    np.testing.assert_array_equal(judge.cooccurrences(grey, levels), theirs[:, :, 0].transpose(2, 0, 1))


def test_properties_are_matlabs(rng):
    counts = judge.cooccurrences(weave.cloth(rng, 90, 70), 8)
    theirs = counts.transpose(1, 2, 0)[:, :, None]
    contrast, correlation, energy, homogeneity = judge.properties(counts)
    np.testing.assert_allclose(contrast, graycoprops(theirs, "contrast")[0])
    np.testing.assert_allclose(correlation, graycoprops(theirs, "correlation")[0])
    np.testing.assert_allclose(energy, graycoprops(theirs, "ASM")[0])  # its "energy" is the root of this
    assert (homogeneity != graycoprops(theirs, "homogeneity")[0]).all()  # it squares the difference of the levels


def test_properties_worked_out_on_paper():
    counts = judge.cooccurrences(np.array([[0, 192, 0], [0, 192, 0]], np.uint8), 4)  # levels 0, 3, 0
    across, _, down, _ = judge.properties(counts).T
    np.testing.assert_allclose(across, [9, -1, 1 / 2, 1 / 4])
    np.testing.assert_allclose(down, [0, 1, 5 / 9, 1])


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_flat_picture_has_features(grey):
    np.testing.assert_array_equal(judge.features(np.full((40, 50), grey, np.uint8)), np.repeat([0, 1, 1, 1], 4))
