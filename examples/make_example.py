"""Write blurred.png beside this file: a public-domain portrait with motion blur and noise."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from vble_rt.scoring.simulation import Degradation

blurred = Degradation("motion:13,30", noise=2).observe(data.astronaut(), np.random.default_rng(0))
# Cropped after blurring, so that the scene goes on past the frame as in a real photograph.
crop = blurred[24:280, 96:352].round().clip(0, 255).astype(np.uint8)
Image.fromarray(crop).save(Path(__file__).with_name("blurred.png"))
