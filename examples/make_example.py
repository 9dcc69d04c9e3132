"""Write the example inputs beside this file, and the README's pictures of their restorations."""

from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from vble_models import sensors
from vble_rt import Restorer
from vble_rt.scoring.simulation import Degradation

HERE = Path(__file__).parent

blurred = Degradation("motion:13,30", noise=2).observe(data.astronaut(), np.random.default_rng(0))
# Cropped after blurring, so that the scene goes on past the frame as in a real photograph.
crop = blurred[24:280, 96:352].round().clip(0, 255).astype(np.uint8)
Image.fromarray(crop).save(HERE / "blurred.png")

scene = np.moveaxis(data.coffee()[20:276, 160:416], -1, 0) / np.float32(255)
noisy = np.moveaxis(sensors.camera(scene, np.random.default_rng(9)), 0, -1) * 255
Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(HERE / "photo.jpg", quality=90)

for source, blur, picture in (
    ("blurred.png", "auto", "figure.png"),
    ("photo.jpg", None, "photo.jpg"),
):
    figure = Restorer().restore(np.asarray(Image.open(HERE / source)), blur).figure()
    figure.save(HERE.parent / "docs" / picture, quality=92, subsampling=0)
