"""The bundled prior in each library and on each device."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from vble_rt import Restorer
from vble_rt.autodiff.lowering import LOWERINGS
from vble_rt.autodiff.rules import FORWARD_ONLY, RULES
from vble_rt.backends.torch_operators import CONFIGURED, PLAIN
from vble_rt.scoring.simulation import Degradation


@pytest.mark.parametrize(
    ("problem", "options"),
    [
        (Degradation("motion:7,30", noise=3), {}),
        (Degradation(scale=2, boundary="reflect"), {"effort": "best", "colour": False}),
        (Degradation("disk:2", noise=2, boundary="wrap"), {"finish": False}),
        (Degradation(known=np.indices((40, 150)).sum(0) % 3 > 0), {}),
    ],
    ids=["blur", "scale", "plain", "holes"],
)
def test_the_same_seed_gives_the_same_image(backend, photo, rng, problem, options):
    observed = problem.observe(np.tile(photo[:40], (1, 2, 1)), rng)
    expected, found = (
        problem.restore(
            Restorer(None, *where, tile=128, precision="float32"), observed, seed=3, **options
        )
        for where in (("cpu", "onnxruntime"), (backend.device, backend.library))
    )
    assert (found.report.device, found.report.backend) == (backend.device, backend.library)
    for part in (lambda r: r.image), (lambda r: r.std):
        assert np.sqrt(np.mean((part(found) - part(expected)) ** 2)) < 0.5


def test_torch_runs_every_operator_that_a_prior_may_use():
    assert {*PLAIN, *CONFIGURED} == {*RULES, *FORWARD_ONLY} - set(LOWERINGS)


@pytest.mark.parametrize("flags", [["--backend=torch"], []], ids=["asked for", "as the fallback"])
def test_torch_needs_nothing_else(photo, tmp_path, flags):
    Image.fromarray(photo).save(tmp_path / "a.png")
    absent = ["onnxruntime", "compressai", "onnxscript", "vble_export", "vble_models"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent}));"
    script += "from vble_rt.cli.main import main; exit(main())"
    line = ["restore", "a.png", "--noise=9", "--device=cpu", "-o", "out.npy", *flags]
    done = subprocess.run([sys.executable, "-c", script, *line], capture_output=True, cwd=tmp_path)
    assert done.returncode == 0
    assert (b"note: onnxruntime is not installed" in done.stderr) if not flags else not done.stderr
    expected = Restorer(precision="float32").restore(photo, noise=9).image
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=0.5)
