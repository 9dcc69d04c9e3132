"""From what the user said of the noise, or left to be estimated, to its model."""

import numpy as np

from vble_rt.base.arrays import Floats, Mask, is_traced
from vble_rt.forward.noise import Noise, NoiseModel, Sensor, StatedNoise, typical_level
from vble_rt.forward.operators import Operator
from vble_rt.observation.estimated_noise import Estimator
from vble_rt.observation.shot_noise import counted_photons, estimate_shot_noise

_LOUDEST = 4.0  # in ranges; a value with more noise tells nothing either


def noise_model(
    stated: StatedNoise,
    observed: Floats,
    known: Mask,
    operator: Operator,
    offset: float,
    span: float,
    estimator: Estimator,
) -> NoiseModel:
    """For CHW `observed`, which is the user's `(values − offset) / span`, and on that scale."""
    if isinstance(stated, str):
        if not is_traced(observed) and (sensor := counted_photons(observed, known)):
            return sensor.shot_noise(0.0, 1.0).typical_of(observed[known])
        if stated == "poisson" and (shot := estimate_shot_noise(observed, known)):
            return shot.typical_of(observed[known])
        return estimator(observed, known, operator)
    if isinstance(stated, Sensor):
        return stated.shot_noise(offset, span).typical_of(observed[known])
    if isinstance(stated, np.ndarray):
        finite = np.minimum(np.nan_to_num(stated, nan=np.inf), _LOUDEST * span)
        levels = np.asarray(finite / span, np.float32)
        return Noise(levels, typical_level(np.broadcast_to(levels, known.shape)[known]))
    return Noise.even(stated / span)
