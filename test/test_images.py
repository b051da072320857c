import numpy as np
import pytest

from kemo_ros.images import fit_square


def test_halving_averages_each_four_pixels():
    image = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    np.testing.assert_allclose(fit_square(image, 4), image.reshape(4, 2, 4, 2, 3).mean((1, 3)), atol=0.5)


@pytest.mark.parametrize(
    ("shape", "filled"), [((480, 640), np.s_[12:84]), ((640, 480), np.s_[:, 12:84]), ((1, 500), np.s_[47:48])]
)
def test_other_shapes_are_centred_on_black(shape, filled):
    expected = np.zeros((96, 96, 3), np.uint8)
    expected[filled] = (10, 20, 30)
    np.testing.assert_array_equal(fit_square(np.full((*shape, 3), (10, 20, 30), np.uint8), 96), expected)
