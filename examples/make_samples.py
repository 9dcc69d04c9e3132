"""Draws docs/samples.jpg, of scikit-image's photographs."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from vble_rt import Restorer
from vble_rt.scoring.simulation import Degradation

SIDE, GAP = 128, 4
known = np.ones((SIDE, SIDE), bool)
known[40:88, 40:88] = False
ROWS = [
    (data.chelsea()[10:, 180:], Degradation(known=known)),
    (data.astronaut()[50:, 160:], Degradation(scale=4)),
]

restorer, rng, rows = Restorer(), np.random.default_rng(0), []
for photograph, problem in ROWS:
    truth = photograph[:SIDE, :SIDE]
    observed = problem.observe(truth, rng)
    result = problem.restore(restorer, observed)
    shown = np.nan_to_num(observed).repeat(problem.scale, 0).repeat(problem.scale, 1)
    panels = [shown, result.image, *result.samples(3), truth]
    framed = [np.pad(each, [(0, GAP), (0, GAP), (0, 0)], constant_values=255) for each in panels]
    rows.append(np.hstack(framed))
pixels = np.vstack(rows)[:-GAP, :-GAP].round().clip(0, 255).astype(np.uint8)
picture = Image.fromarray(pixels.repeat(2, 0).repeat(2, 1))
picture.save(Path(__file__).parents[1] / "docs" / "samples.jpg", quality=88)
