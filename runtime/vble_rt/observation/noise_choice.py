"""From what the user said of the noise, or left to be estimated, to its model."""

from dataclasses import replace

import numpy as np

from vble_rt.base.arrays import Floats, Mask, is_traced
from vble_rt.forward.noise import Noise, NoiseModel, Sensor, StatedNoise, typical_level
from vble_rt.forward.operators import Operator
from vble_rt.observation.estimated_noise import EstimatedNoise, Estimator
from vble_rt.observation.local_range import BRIGHT, SHOWN, local_gain
from vble_rt.observation.shot_noise import counted_photons, estimate_shot_noise
from vble_rt.priors.estimator_interface import BANDS, COARSENESS

_MOST_GROWTH = 2.0  # of a bright value's noise, over shot noise's growth from the top of the range
_FINEST = 1 / 255  # of a bright value's noise, that the estimator tells from its texture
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
        return _estimated(observed, known, operator, estimator)
    if isinstance(stated, Sensor):
        return stated.shot_noise(offset, span).typical_of(observed[known])
    if isinstance(stated, np.ndarray):
        finite = np.minimum(np.nan_to_num(stated, nan=np.inf), _LOUDEST * span)
        levels = np.asarray(finite / span, np.float32)
        return Noise(levels, typical_level(np.broadcast_to(levels, known.shape)[known]))
    return Noise.even(stated / span)


def _estimated(
    observed: Floats, known: Mask, operator: Operator, estimator: Estimator
) -> EstimatedNoise:
    """The estimator, too, is shown each region at its own range."""
    if is_traced(observed) or max(observed.max(), 1 - observed.min()) <= BRIGHT:
        return estimator(observed, known, operator)
    gain = local_gain(observed)
    shown = (observed / gain).clip(*SHOWN)
    is_shown = (shown > SHOWN[0]) & (shown < SHOWN[1])
    found = estimator(shown, known, operator)

    _, rows, columns = observed.shape
    padded = np.pad(gain, [(0, 0), (0, -rows % COARSENESS), (0, -columns % COARSENESS)], "edge")
    blocks = padded.reshape(-1, COARSENESS, padded.shape[2] // COARSENESS, COARSENESS)
    least_gain, most_gain = blocks.min((1, 3)), blocks.max((1, 3))
    levels, errors = np.split(found.coarse[:-BANDS] * least_gain, 2)
    if (is_dark := most_gain == 1).any():
        # No noise grows faster than shot noise, so the rest is texture.
        most = _MOST_GROWTH * np.percentile(levels[:, is_dark], 90) * np.sqrt(least_gain)
        levels = np.where(is_dark, levels, np.minimum(levels, most))
    # Where it is too faint to be read, all of it stays.
    faintness = _FINEST * (most_gain - 1) / np.maximum(levels, 1e-9)
    trust = 1 / (1 + np.minimum(faintness, 1e3) ** 4)
    errors = np.minimum(errors, levels) * trust + levels * (1 - trust)
    trust = trust.repeat(COARSENESS, 1).repeat(COARSENESS, 2)[:, :rows, :columns]
    estimate = found.estimate * gain * is_shown * np.where(gain > 1, trust, 1)
    coarse = np.concatenate([levels, errors, found.coarse[-BANDS:]])
    return replace(found, estimate=estimate, coarse=coarse)
