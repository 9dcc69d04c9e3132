"""Which scene meets which noise, and the range in which the runtime would then see them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vble_models import scenes, sensors
from vble_models.chance import Rng, pick
from vble_rt.base.arrays import Floats

Sensor = Callable[[Floats, Rng], Floats]


class Subject(NamedTuple):
    draw: Callable[[scenes.Images, int, Rng], Floats]
    share: float
    grey_share: float
    sensors: dict[Sensor, float]


_RARE: dict[Sensor, float] = {sensors.speckle: 2, sensors.impulses: 3, sensors.few_levels: 1.5}
_SUBJECTS = (
    Subject(
        scenes.full_size_photograph,
        34,
        0.08,
        {sensors.camera: 70, sensors.uneven: 9, sensors.compressed: 6, sensors.clean: 4}
        | {sensors.white: 3, sensors.photon_counter: 2, **_RARE},
    ),
    Subject(
        scenes.photograph,
        38,
        0.22,
        {sensors.camera: 16, sensors.uneven: 14, sensors.compressed: 32, sensors.clean: 14}
        | {sensors.white: 19, sensors.photon_counter: 5, **_RARE},
    ),
    Subject(
        scenes.micrograph,
        18,
        0.92,
        {sensors.photon_counter: 85, sensors.uneven: 8, sensors.white: 4, sensors.clean: 3},
    ),
    Subject(
        scenes.synthetic_scene,
        10,
        0.5,
        {sensors.camera: 20, sensors.uneven: 8, sensors.compressed: 15, sensors.clean: 22}
        | {sensors.white: 28, sensors.photon_counter: 7},
    ),
)


def random_subject(images: scenes.Images, side: int, rng: Rng) -> tuple[Floats, Sensor]:
    """A grey or colour scene, and an instrument that might record it."""
    subject = _SUBJECTS[pick({index: one.share for index, one in enumerate(_SUBJECTS)}, rng)]
    scene = subject.draw(images, side, rng)
    if rng.random() < subject.grey_share:
        scene = scene.mean(0, keepdims=True)
    if scene.max() > 1:  # bright stars, which only a file of counts holds
        return scene, _unclipped_counts
    return scene, pick(subject.sensors, rng)


def random_range(observed: Floats, rng: Rng) -> tuple[np.float32, np.float32]:
    """Offset and span. A crop is mostly part of a picture whose range is wider than its own."""
    low, high = np.percentile(observed[:, ::2, ::2], [0.1, 99.9])
    widening = min(rng.uniform(0, 2), 1)
    if rng.random() < 0.15:  # the user has given black and white, which noise may pass
        return np.float32(0), np.float32(1)
    low = min(low, low * (1 - widening))
    return np.float32(low), np.float32(max(high, high + (1 - high) * widening, low + 0.05) - low)


def _unclipped_counts(scene: Floats, rng: Rng) -> Floats:
    gain, read = rng.uniform(0, 0.06, 2) ** 2
    noise = np.sqrt(gain * scene.clip(0) + read) * rng.standard_normal(scene.shape)
    return np.asarray(scene + noise, np.float32)
