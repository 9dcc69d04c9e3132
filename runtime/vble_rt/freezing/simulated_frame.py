"""Made-up observations, on which a frozen file is compared with `restore`."""

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Floats
from vble_rt.forward.noise import Sensor
from vble_rt.forward.response import Srgb
from vble_rt.observation.capture import Capture

_DISCS = 60
_CURVE = Srgb(0.0, 1.0)
_UNSTATED_NOISE, _LEAST_NOISE = 0.02, 0.004  # of the range


def simulated_frame(capture: Capture, rng: np.random.Generator) -> Floats:
    """CHW, in the user's units: overlapping discs, observed as `capture` describes."""
    assert capture.limits
    (black, white), scale, noise = capture.limits, capture.scale, capture.noise
    channels, rows, columns = capture.output_shape
    scene = np.full((channels, rows, columns), 0.5, np.float32)
    down, across = np.ogrid[:rows, :columns]
    for radius in np.geomspace(max(rows, columns) / 2, 2, _DISCS):
        inside = (down - rng.random() * rows) ** 2 + (across - rng.random() * columns) ** 2
        colour = rng.uniform(0.2, 0.8) + rng.uniform(-0.1, 0.1, (channels, 1))
        scene[:, inside < radius**2] = colour

    frame = np.empty(capture.planes.shape, np.float32)
    for band, plane in enumerate(scene):
        operator = capture.operators[band % len(capture.operators)]
        if operator.boundary != "wrap":
            plane = np.pad(plane, [(0, rows), (0, columns)], "symmetric")
        light = _CURVE.to_light(plane) if capture.curve else plane
        blurred = fft.ifft2(fft.fft2(light) * operator.transfer(plane.shape)).real
        blurred = _CURVE.to_stored(blurred) if capture.curve else blurred
        frame[band] = black + (white - black) * blurred[:rows:scale, :columns:scale]

    if isinstance(noise, Sensor):
        levels = noise.shot_noise(0, 1).std(frame)
    else:
        levels = np.asarray(_UNSTATED_NOISE * (white - black) if isinstance(noise, str) else noise)
    levels = np.maximum(np.nan_to_num(levels, posinf=0), _LEAST_NOISE * (white - black))
    frame += levels * rng.standard_normal(frame.shape, np.float32)
    return frame
