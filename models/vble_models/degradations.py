"""Random problems, wide enough that a head trained on them meets little that is new."""

import io
import math
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from vble_rt.base.arrays import Floats, Mask, Size
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.operators import Operator

Rng = np.random.Generator

_BAYER = np.array([[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]], bool)


def log_uniform(low: float, high: float, rng: Rng) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_operator(rng: Rng) -> tuple[Floats, int, str]:
    """The arguments of `Operator.of`."""
    boundary = str(rng.choice(["unknown", "wrap", "reflect"], p=[0.45, 0.4, 0.15]))
    kind = rng.choice(["direct", "defocus", "shake", "reduction"], p=[0.32, 0.24, 0.24, 0.2])
    if kind == "defocus":
        return _defocus(4.0, rng), 1, boundary
    if kind == "shake":
        return _shake(rng), 1, boundary
    if kind == "reduction":
        blur = _defocus(1.8, rng) if rng.random() < 0.2 else np.ones((1, 1))
        return blur, int(rng.choice([2, 3, 4], p=[0.4, 0.2, 0.4])), boundary
    return np.ones((1, 1)), 1, boundary


def random_observation(exact: Floats, operator: Operator, rng: Rng) -> tuple[Floats, Mask, float]:
    """CHW `exact` as a sensor and a file leave it: values, which are known, and the noise level."""
    masked = rng.random() < (0.05 if operator.filters else 0.47)
    known = _mask(exact.shape, rng) if masked else np.ones(exact.shape, bool)
    if operator.scale > 1 or (masked and not operator.filters):
        noise = log_uniform(1, 25, rng) * (rng.random() < 0.35)
    elif operator.filters:
        noise = log_uniform(1.5, 14, rng) if rng.random() < 0.85 else log_uniform(0.3, 30, rng)
    else:
        noise = rng.uniform(3, 50) if rng.random() < 0.45 else log_uniform(0.7, 30, rng)
    noise /= 255
    white = rng.standard_normal(exact.shape, np.float32) * np.float32(noise)

    if noise and not masked and rng.random() < (0.06 if operator.filters else 0.4):
        observed = _through_camera(exact, white, rng)
        return observed, known, _mid_band_level(observed - exact) * log_uniform(0.85, 1.15, rng)
    observed = exact + white
    if rng.random() < 0.5:
        observed = np.rint(observed.clip(0, 1) * 255) / 255
    # An estimated level is a little off.
    return observed, known, noise * (log_uniform(0.9, 1.12, rng) if rng.random() < 0.3 else 1)


def strokes(size: Size, rng: Rng) -> Floats:
    """Text or scratches, from 0 to 1."""
    sheet = Image.new("L", size[::-1])
    pen = ImageDraw.Draw(sheet)
    if rng.random() < 0.5:
        height = int(rng.integers(9, 40))
        for top in range(-int(rng.integers(height)), size[0], int(height * rng.uniform(1.1, 2))):
            line = "".join(rng.choice(list(string.ascii_letters + " " * 10), size[1] // 4))
            pen.text((0, top), line, 255, ImageFont.load_default(height), stroke_width=height // 30)
    else:
        for _ in range(rng.integers(2, 7)):
            corners = rng.random(2) * size + rng.normal(0, 25, (4, 2)).cumsum(0)
            pen.line(corners.ravel().tolist(), 255, round(log_uniform(1, 9, rng)))
    return np.asarray(sheet, np.float32) / 255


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


def _mask(shape: tuple[int, ...], rng: Rng) -> Mask:
    channels, rows, columns = shape
    kind = rng.random()
    if kind < 0.45:
        known = rng.random((rows, columns)) > rng.uniform(0.15, 0.85)
    elif kind < 0.5:
        known = rng.random(shape) > rng.uniform(0.2, 0.8)
    elif kind < 0.54 and channels == 3:
        known = np.tile(_BAYER, (1, rows, columns))[:, :rows, :columns]
    elif kind < 0.72:
        known = strokes((rows, columns), rng) < 0.2
    elif kind < 0.78:
        field = ndimage.gaussian_filter(rng.random((rows, columns)), rng.uniform(1, 6))
        known = field > np.quantile(field, rng.uniform(0.1, 0.4))
    else:
        known = np.ones((rows, columns), bool)
        side = min(int(rng.integers(6, 65)), rows * 2 // 3)
        for top, left in rng.integers(rows - side, size=(max(rows // side // 2, 1), 2)):
            known[top : top + side, left : left + int(side * rng.uniform(0.5, 1))] = False
    return np.broadcast_to(known, shape).copy() if known.mean() > 0.1 else np.ones(shape, bool)


def _through_camera(exact: Floats, white: Floats, rng: Rng) -> Floats:
    """Noise as photographs have it: spread by demosaicing, and then perhaps compressed."""
    demosaiced = rng.random() < 0.45
    if demosaiced:
        white = _demosaiced(white, rng)
    pixels = np.rint((exact + white).clip(0, 1) * 255).astype(np.uint8)
    if not demosaiced or rng.random() < 0.6:
        # The offset keeps JPEG's block grid from lining up with the latent's.
        top, left = rng.integers(16, size=2)
        padded = np.pad(np.moveaxis(pixels, 0, -1), ((top, 0), (left, 0), (0, 0)), mode="reflect")
        encoded = io.BytesIO()
        Image.fromarray(padded.squeeze()).save(
            encoded, "JPEG", quality=int(rng.integers(65, 98)), subsampling=2 * (rng.random() < 0.8)
        )
        pixels = np.moveaxis(np.atleast_3d(np.asarray(Image.open(encoded)))[top:, left:], -1, 0)
    return np.asarray(pixels / np.float32(255))


def _demosaiced(white: Floats, rng: Rng) -> Floats:
    if len(white) == 1 or rng.random() < 0.3:
        spread = rng.uniform(0.4, 0.8)
        return np.asarray(ndimage.gaussian_filter(white, (0, spread, spread)))
    sites = np.tile(_BAYER, (1, *white.shape[1:]))[:, : white.shape[1], : white.shape[2]]

    def interpolated(samples: Floats) -> Floats:
        tent = np.outer([1, 2, 1], [1, 2, 1])[None]
        filled = ndimage.convolve(samples * sites, tent) / ndimage.convolve(1.0 * sites, tent)
        return np.where(sites, samples, filled).astype(np.float32)

    # Bilinear, or the better kind that interpolates each colour's difference from green.
    green = interpolated(white)[1] * (rng.random() < 0.6)
    return np.asarray(green + interpolated(white - green))


def _mid_band_level(noise: Floats) -> float:
    """The level of white noise that is as strong in brightness, at 1/16 to 1/4 cycles a pixel."""
    power = np.abs(np.fft.fft2(noise.sum(0), norm="ortho")) ** 2 / len(noise)
    frequency = np.hypot(np.fft.fftfreq(len(power))[:, None], np.fft.fftfreq(power.shape[1]))
    return math.sqrt(power[(frequency > 1 / 16) & (frequency < 1 / 4)].mean())
