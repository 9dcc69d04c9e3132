"""One restorer in several threads, processes and machines, and results in a notebook."""

import io
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from dask.distributed import LocalCluster
from PIL import Image

from vble_rt import Restorer
from vble_rt.priors.manifest import Calibration


def test_a_pickled_restorer_carries_its_prior(restorer, photo, tmp_path):
    restorer.prior.recalibrated(Calibration(std_scale=3)).save(tmp_path / "own.onnx")
    own = Restorer(tmp_path / "own.onnx")
    result = own.restore(photo, noise=9, steps=2)
    (tmp_path / "own.onnx").unlink()
    copy, result_copy = pickle.loads(pickle.dumps((own, result)))
    np.testing.assert_array_equal(copy.restore(photo, noise=9, steps=2).std, result.std)
    np.testing.assert_array_equal(result_copy.sample(1), result.sample(1))


def test_threads_get_what_one_thread_gets(photo):
    shared = Restorer(threads=1)

    def restore(seed):
        return shared.restore(photo[: 24 + 8 * (seed % 2), :32] + seed, noise=9, seed=seed).image

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(restore, range(8)))
    for seed, image in enumerate(together):
        np.testing.assert_array_equal(image, restore(seed))


def test_the_manual_s_dask_example(restorer, photo, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs" / "scaling.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    for channel in range(3):
        tifffile.imwrite(f"frames/{channel}.tif", photo[:32, :32, channel])
    where = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **where) as cluster:
        exec(example.replace('"tcp://scheduler:8786"', "cluster"), {"cluster": cluster})
    for channel in range(3):
        expected = restorer.restore(photo[:32, :32, channel], "gaussian:1.2").image
        np.testing.assert_allclose(tifffile.imread(f"restored/{channel}.tif"), expected, atol=0.1)


def test_a_result_shows_itself_and_reports_progress(photo):
    fractions = []
    bands = np.moveaxis(photo[..., :2], -1, 0)
    result = Restorer().restore(bands, steps=1, channel_axis=0, progress=fractions.append)
    assert fractions == [0.5, 1]
    assert Image.open(io.BytesIO(result._repr_png_())).width > 3 * photo.shape[1]
