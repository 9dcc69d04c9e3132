"""With a linear decoder and a fixed normal prior, the posterior is known exactly."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

from measures import relative_error
from vble_export import export_prior
from vble_rt.backends import Backend
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import Manifest
from vble_rt.start.wiener import linear_estimate
from vble_rt.variational.programs import Programs
from vble_rt.variational.settings import Settings
from vble_rt.variational.solver import TileSolver

SIDE, NOISE = 12, 0.1


class LinearModel(nn.Module):
    manifest = Manifest("linear", stride=2, channels=1, family="gaussian", margin=2)

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.analysis = nn.Conv2d(1, 3, 2, 2)
        self.synthesis = nn.ConvTranspose2d(3, 1, 4, 2, 1, bias=False)

    def encode(self, image, rate):
        return self.analysis(image)

    def decode(self, latent, rate):
        return self.synthesis(latent)

    def rate_terms(self, latent, latent_mean):
        return {"prior_mean": latent * 0 + 0.3, "prior_scale": latent * 0 + 1.5}


def test_posterior_mean_and_widths_are_exact(rng):
    model, kernel = LinearModel(), np.array([[4, 2], [1, 1]]) / 8
    known = rng.random((1, SIDE, SIDE)) < 0.7
    count = 3 * (SIDE // 2) ** 2
    columns = model.synthesis(torch.eye(count).view(count, 3, SIDE // 2, -1)).detach().numpy()
    matrix = np.stack([ndimage.convolve(c[0], kernel, mode="wrap")[known[0]] for c in columns], 1)
    observed = np.zeros(known.shape, np.float32)
    observed[known] = matrix @ rng.normal(0.3, 1.5, count) + rng.normal(0, NOISE, known.sum())
    precision = matrix.T @ matrix / NOISE**2 + np.eye(count) / 1.5**2
    exact = np.linalg.solve(precision, matrix.T @ observed[known] / NOISE**2 + 0.3 / 1.5**2)

    operator = Operator.of(kernel, 1, "wrap")
    solver = TileSolver(Programs(export_prior(model), Backend()), operator, known.shape)
    problem = Problem(observed, known, operator, Noise.even(NOISE))
    settings = Settings(4000, 2, 1, 1, prior_weight=1, model_error=0)
    (posterior,) = solver.fit([problem], [linear_estimate(problem)], settings, [rng])

    assert relative_error(posterior.mean.ravel(), exact) < 0.05
    # The best independent normals have the inverse diagonal of the precision as their variances.
    assert relative_error(posterior.width.ravel(), np.diag(precision) ** -0.5) < 0.15


def test_a_mismatch_fails_and_leaves_no_file(tmp_path):
    altered = LinearModel()
    altered.synthesis.weight.data *= 1.001
    with pytest.raises(ValueError, match="does not match its source: decoded"):
        export_prior(LinearModel(), tmp_path / "prior.onnx", traceable=altered)
    assert not list(tmp_path.iterdir())
