"""Draws docs/problems.jpg: one figure for each kind of problem."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from vble_rt import Restorer
from vble_rt.scoring.simulation import Degradation

clean = data.astronaut()[20:276, 100:356]
writing = Image.new("1", clean.shape[:2])
ImageDraw.Draw(writing).text((8, 0), "Lorem ipsum dolor\n" * 5, 1, ImageFont.load_default(28))
lost = np.array(writing)
lost[200:240, 20:60] = True

restorer, rng = Restorer(), np.random.default_rng(0)
problems = (
    Degradation(noise=25),
    Degradation("disk:4", noise=2),
    Degradation(scale=4),
    Degradation(known=~lost),
)
figures = [one.restore(restorer, one.observe(clean, rng)).figure() for one in problems]
gallery = Image.fromarray(np.vstack(figures))
gallery.save(Path(__file__).parents[1] / "docs" / "problems.jpg", quality=90, subsampling=0)
