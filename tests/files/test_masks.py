"""A mask means what its maker meant, or is refused with the doubt."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from vble_rt.files import read_mask

HOLE = np.zeros((61, 75), bool)
HOLE[10:22, 15:50] = HOLE[40:50, 30:45] = True
SOFT = np.uint8(np.rint(ndimage.gaussian_filter(255.0 * HOLE, 1.5)))
WHITE = np.full((61, 75, 3), 255, np.uint8)


@pytest.fixture
def missing(tmp_path):
    def read(pixels, flag, name="mask.png"):
        Image.fromarray(np.uint8(pixels)).save(tmp_path / name)
        marked = read_mask(tmp_path / name, marks_missing=flag == "--missing")
        return marked if flag == "--missing" else ~marked

    return read


def test_whatever_a_soft_edge_touches_is_missing(missing):
    np.testing.assert_array_equal(missing(SOFT, "--missing"), SOFT > 0)
    np.testing.assert_array_equal(missing(255 - SOFT, "--known"), SOFT > 0)
    np.testing.assert_array_equal(missing(np.dstack([WHITE, SOFT]), "--missing"), SOFT > 0)


@pytest.mark.parametrize("labels", [(1, 2), (1, 7), (3, 200), (60, 255)])
def test_every_label_is_marked(missing, labels):
    numbered = np.uint8([0, *labels])[ndimage.label(HOLE)[0]]
    np.testing.assert_array_equal(missing(numbered, "--missing"), HOLE)
    if 255 in labels:
        with pytest.raises(ValueError, match="grey areas"):
            missing(numbered, "--known")
    else:
        np.testing.assert_array_equal(missing(numbered, "--known"), ~HOLE)


@pytest.mark.parametrize("flag", ["--known", "--missing"])
def test_the_erased_part_of_a_copy_is_missing(missing, photo, flag):
    for copy in photo, 0 * photo, 215 + photo // 7:
        np.testing.assert_array_equal(missing(np.dstack([copy, 255 - SOFT]), flag), SOFT > 0)


@pytest.mark.parametrize("brush", [(0, 0, 0), (255, 0, 0), (255, 255, 255)])
def test_strokes_on_a_clear_layer_are_marked_in_any_colour(missing, brush):
    layer = np.dstack([WHITE // 255 * brush, 200 * HOLE])
    np.testing.assert_array_equal(missing(layer, "--missing"), HOLE)


def test_a_lossy_mask_is_known_by_its_content(missing, tmp_path):
    missing(255 * HOLE, "--missing", "mask.jpg")
    renamed = (tmp_path / "mask.jpg").rename(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(renamed, marks_missing=True), HOLE)


def test_red_on_white_is_not_white(missing):
    painted = np.where(HOLE[..., None], (255, 0, 0), WHITE)
    np.testing.assert_array_equal(missing(painted, "--known"), HOLE)
    with pytest.raises(ValueError, match="colour on white"):
        missing(painted, "--missing")


@pytest.mark.parametrize("flag", ["--known", "--missing"])
@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_a_photograph_is_no_mask(missing, photo, flag, name):
    with pytest.raises(ValueError, match=f"{name}: the mask is mostly grey"):
        missing(photo, flag, name)


def test_a_half_erased_copy_is_in_doubt(missing, photo):
    alpha = 255 * (np.indices(HOLE.shape)[0] < 30)
    with pytest.raises(ValueError, match="transparent or its opaque part"):
        missing(np.dstack([photo, alpha]), "--missing")


@pytest.mark.parametrize("flag", ["--known", "--missing"])
def test_a_mask_that_was_scanned_or_once_a_jpeg_is_read_by_its_halves(missing, tmp_path, rng, flag):
    levels = 16 + 220 * (HOLE if flag == "--missing" else ~HOLE)
    np.testing.assert_array_equal(missing(levels + rng.normal(0, 3, HOLE.shape), flag), HOLE)
    Image.fromarray(np.uint8(levels)).save(tmp_path / "a.jpg")
    np.testing.assert_array_equal(missing(Image.open(tmp_path / "a.jpg"), flag), HOLE)
