import re
from pathlib import Path

import numpy as np
import pytest
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from measures import psnr

MANUAL = (Path(__file__).parents[2] / "docs/operators.md").read_text("utf-8")
START, *EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
TITLES = re.findall(r"### (.*)", MANUAL)
SIDE = 32


@pytest.mark.parametrize("example", EXAMPLES, ids=TITLES)
def test_the_manuals_examples_beat_least_squares(example, restorer):
    for package in re.findall(r"^import (\w+)", example, re.MULTILINE):
        pytest.importorskip(package)
    names, calls = {}, []
    exec(START, names)

    class Recording:
        def reconstruct(self, y, operator, *arguments, **options):
            calls.append((np.ravel(y), operator))
            return restorer.reconstruct(y, operator, *arguments, **options)

    names["restorer"] = Recording()
    exec(example, names)
    ((y, operator),), truth, result = calls, names["truth"], names["result"]
    peers = (lsqr(operator, y, iter_lim=count)[0].real for count in (3, 10, 30))
    best = max(psnr(truth.ravel(), peer) for peer in peers)
    assert psnr(truth, result.image) > best + 1.5
    low, high = result.interval(0.9)
    assert 0.75 < np.mean((low <= truth) & (truth <= high)) < 0.99
    assert 0.6 < np.std(result.sample(0) - result.image) / np.sqrt(np.mean(result.std**2)) < 1.5


@pytest.fixture(scope="module")
def half(photo):
    """A colour image, and a matrix that keeps a random half of its values."""
    truth = photo[10 : 10 + SIDE, 20 : 20 + SIDE + 5].astype(float)
    kept = np.random.default_rng(0).random(truth.size) < 0.5
    return truth, sparse.eye(truth.size, format="csr")[kept]


def test_colour_is_in_c_order_and_units_do_not_matter(restorer, half, rng):
    truth, matrix = half
    y = rng.normal(matrix @ truth.ravel(), 2)
    plain = restorer.reconstruct(y, matrix, truth.shape, 2, effort="fast")
    assert psnr(truth, plain.image) > 27
    assert plain.figure().width > plain.figure().height
    scaled = restorer.reconstruct((y + 5e4) * 1e-9, matrix * 1e-3, truth.shape, 2e-9, effort="fast")
    assert psnr(plain.image, scaled.image * 1e6 - 5e4) > 42
    assert np.median(scaled.std * 1e6 / plain.std) == pytest.approx(1, rel=0.1)


def test_missing_data_leaves_doubt_and_samples_keep_to_the_rest(restorer, half, rng):
    truth = half[0][..., 1]
    y, hole = rng.normal(truth, 2), np.s_[10:22, 10:22]
    y[hole] = np.nan
    result = restorer.reconstruct(y, sparse.eye(truth.size), truth.shape, 2, effort="fast")
    assert np.median(result.std[hole]) > 3 * np.median(result.std)
    assert np.nanstd(result.sample(0) - y) < 4
    total, std = result.sum_over(np.isnan(y), samples=8)
    assert abs(total - truth[hole].sum()) < 4 * std


def test_the_noise_is_estimated(restorer, half, rng):
    truth = half[0][..., 1]
    matrix = rng.normal(size=(600, truth.size))
    matrix = np.vstack([matrix, matrix])
    y = rng.normal(matrix @ truth.ravel(), 50)
    result = restorer.reconstruct(y, matrix, truth.shape, effort="fast")
    assert result.report.noise == pytest.approx(50, rel=0.2)


@pytest.mark.parametrize("level", [0, 7])
@pytest.mark.parametrize("noise", [0, "auto"])
def test_an_even_image_stays_even(restorer, level, noise):
    result = restorer.reconstruct(np.full(64, level), np.eye(64), (8, 8), noise, effort="fast")
    np.testing.assert_allclose(result.image, level, atol=1e-3)
    assert np.isfinite(result.std).all()


def fourier(adjoint):
    return LinearOperator((64, 64), fft.fft, adjoint, dtype=complex)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"operator": fourier(fft.ifft)}, "dot test.*0.0156. times"),
        ({"operator": fourier(fft.fft)}, "dot test.*conjugate transpose"),
        ({"operator": fourier(None)}, "no adjoint"),
        ({"operator": np.zeros((64, 64))}, "only zeros"),
        ({"operator": np.eye(63)}, "shape"),
        ({"operator": fft.fft}, "matvec"),
        ({"shape": (64,)}, "shape must be"),
        ({"shape": (10**6, 10**6)}, "limit"),
        ({"noise": -1}, "noise must be"),
        ({"noise": "poisson"}, "noise must be"),
        ({"noise": np.ones(5)}, "noise has shape"),
        ({"y": np.full(64, np.nan)}, "no value"),
        ({"effort": "all"}, "effort"),
    ],
)
def test_bad_input_is_refused(restorer, arguments, message):
    usual = {"y": np.ones(64, complex), "operator": np.eye(64), "shape": (8, 8), "noise": 1}
    with pytest.raises(ValueError, match=message):
        restorer.reconstruct(**usual | arguments)
