"""Random operators and masks, wide enough that a trained network meets little that is new."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage, signal

from vble_models.chance import Rng, log_uniform, pick, smooth_field
from vble_models.scenes import scratches, text
from vble_models.sensors import BAYER
from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.operators import Operator


def random_operator(rng: Rng) -> tuple[Floats | None, int, str]:
    """The arguments of `Operator.of`."""
    boundary = pick({"unknown": 45, "wrap": 40, "reflect": 15}, rng)
    kind = pick({"direct": 47, "blur": 38, "reduction": 15}, rng)
    if kind == "reduction":
        blur = _defocus(1.8, rng) if rng.random() < 0.15 else None
        return blur, pick({2: 4, 3: 2, 4: 4}, rng), boundary
    return random_blur(rng) if kind == "blur" else None, 1, boundary


def mismatched(scene: Floats, kernel: Floats | None, operator: Operator, rng: Rng) -> Floats | None:
    """What a real instrument makes of a scene with margins, or None where `operator` is right."""
    if rng.random() < 0.5 or (kernel is None) == (operator.scale == 1):
        return None
    if kernel is None:
        return aliasing(operator.frame(scene), operator.scale, rng)[1]
    centre, zoom = (np.array(kernel.shape) - 1) / 2, 1 + rng.normal(0, 0.07)
    wrong = ndimage.affine_transform(kernel, [zoom, zoom], centre * (1 - zoom), order=1)
    wrong *= np.exp(rng.normal(0, rng.uniform(0, 0.25), kernel.shape))
    wrong = wrong / wrong.sum() + ndimage.gaussian_filter(kernel / kernel.sum(), 2) * rng.uniform(
        0, 0.08
    )
    taps = (wrong / wrong.sum()).astype(np.float32)
    return np.asarray(signal.fftconvolve(scene, taps[None], "valid", (1, 2)))


def random_noise_map(shape: tuple[int, ...], rng: Rng) -> Floats:
    """Relative levels that differ by colour, smoothly, across an edge or from pixel to pixel."""
    if (kind := rng.random()) < 0.35 and shape[0] > 1:
        logs = rng.uniform(-1.3, 1.3, (shape[0], 1, 1)) + np.zeros(shape[1:])
    else:
        logs = smooth_field(shape[1:], rng.uniform(8, 25) * (kind < 0.9), rng)[None]
        logs = (np.sign(logs) if kind < 0.6 else logs) * rng.uniform(0.3, 1)
    return np.asarray(np.exp(logs), np.float32)


def random_blur(rng: Rng) -> Floats:
    return _defocus(4.0, rng) if rng.random() < 0.5 else _shake(rng)


def aliasing(scene: Floats, scale: int, rng: Rng) -> tuple[Floats, Floats]:
    """A CHW scene reduced with antialiasing, and as other resizing routines reduce it."""
    channels, rows, columns = scene.shape[0], scene.shape[1] // scale, scene.shape[2] // scale
    whole = scene[:, : rows * scale, : columns * scale]
    proper = [
        Image.fromarray(one).resize((columns, rows), Image.Resampling.BICUBIC) for one in whole
    ]
    edge = (scale - 1) // 2 if rng.random() < 0.8 else 0
    middle = slice(edge, scale - edge)
    blocks = whole.reshape(channels, rows, scale, columns, scale)
    return np.array(proper), blocks[:, :, middle, :, middle].mean((2, 4))


def _defocus(widest: float, rng: Rng) -> Floats:
    width, kind = rng.uniform(0.6, widest) if rng.random() < 0.5 else 0, rng.random()
    width = width or log_uniform(0.6, widest, rng)
    if kind < 0.2:
        return blur_kernel(f"disk:{1.6 * width}")
    offsets = np.arange(-math.ceil(3.5 * width), math.ceil(3.5 * width) + 1)
    turned = (offsets + 1j * offsets[:, None]) * np.exp(1j * rng.uniform(0, math.pi))
    narrow = width * (rng.uniform(0.4, 1) if kind < 0.4 else 1)
    return np.asarray(np.exp(-0.5 * ((turned.real / width) ** 2 + (turned.imag / narrow) ** 2)))


def _shake(rng: Rng) -> Floats:
    side = 2 * int(rng.integers(4, 15)) + 1
    if rng.random() < 0.15:
        return blur_kernel(f"motion:{side - 4},{rng.uniform(0, 180)}")
    speeds = ndimage.gaussian_filter1d(rng.normal(size=(400, 2)), rng.uniform(10, 50), axis=0)
    # A hand rests and then jerks, which gives real kernels their bright spots.
    pauses = ndimage.gaussian_filter1d(rng.normal(size=(400, 1)), 25, axis=0)
    path = (speeds * np.exp(pauses * rng.uniform(0, 10))).cumsum(0)
    path -= (path.min(0) + path.max(0)) / 2
    reach = np.abs(path).max() * side / (side - 3)
    visits = np.histogram2d(path[:, 0], path[:, 1], side, [[-reach, reach]] * 2)[0]
    return np.asarray(ndimage.gaussian_filter(visits, rng.uniform(0.2, 0.65)))


def random_mask(shape: tuple[int, ...], rng: Rng) -> Mask:
    channels, rows, columns = shape
    kind = rng.random()
    if kind < 0.38:
        known = rng.random((rows, columns)) > rng.uniform(0.15, 0.85)
    elif kind < 0.42:
        known = rng.random(shape) > rng.uniform(0.2, 0.8)
    elif kind < 0.46 and channels == 3:
        known = np.tile(BAYER, (1, rows, columns))[:, :rows, :columns]
    elif kind < 0.58:
        known = (text if kind < 0.52 else scratches)((rows, columns), rng) < 0.2
    elif kind < 0.64:
        field = ndimage.gaussian_filter(rng.random((rows, columns)), rng.uniform(1, 6))
        known = field > np.quantile(field, rng.uniform(0.1, 0.4))
    else:
        known = np.ones((rows, columns), bool)
        side = min(int(rng.integers(8, 72)), rows * 2 // 3)
        for top, left in rng.integers(rows - side, size=(max(rows // side // 2, 1), 2)):
            known[top : top + side, left : left + int(side * rng.uniform(0.5, 1))] = False
    return np.broadcast_to(known, shape).copy() if known.mean() > 0.1 else np.ones(shape, bool)
