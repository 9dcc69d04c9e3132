"""Noise as instruments and files leave it. Each function takes clean CHW planes from 0 to 1."""

import io

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from vble_models.chance import (
    Rng,
    blurred,
    coloured_field,
    frequencies,
    log_uniform,
    normal,
    smooth_field,
)
from vble_rt.base.arrays import Floats

BAYER = np.array([[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]], bool)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_GAMMA, _TOE = 2.2, 0.003


def clean(scene: Floats, rng: Rng) -> Floats:
    return rounded(scene) if rng.random() < 0.7 else scene


def white(scene: Floats, rng: Rng) -> Floats:
    level = rng.uniform(3, 50) if rng.random() < 0.4 else log_uniform(0.7, 30, rng)
    return _saved(scene + normal(scene.shape, rng) * np.float32(level / 255), 0.2, rng)


def faint(scene: Floats, rng: Rng) -> Floats:
    """As in a good exposure, where what limits deblurring is often the file."""
    return _saved(
        scene + normal(scene.shape, rng) * np.float32(log_uniform(0.5, 8, rng) / 255), 0.3, rng
    )


def camera(scene: Floats, rng: Rng) -> Floats:
    """Shot and read noise on a Bayer grid, through a camera's processing.

    Only the noise is demosaiced, since the mean of many captures keeps demosaicing's own errors.
    """
    colours = np.broadcast_to(scene, (3, *scene.shape[1:]))
    light = colours.clip(0) ** np.float32(_GAMMA)
    mixing = (
        rng.uniform(0, 1, (3, 3))
        * rng.uniform(0.1, 0.7)
        * [[0, 1.4, 0.3], [0.5, 0, 0.8], [0.1, 1.3, 0]]
    )
    balance = rng.uniform((1.1, 1, 1.2), (2.5, 1, 2.9))
    develop = ((np.diag(1 + mixing.sum(1)) - mixing) * balance).astype(np.float32)
    raw = np.tensordot(np.linalg.inv(develop), light, 1).clip(0)
    shot = log_uniform(1e-4, 1e-2, rng)
    variance = shot * raw + (shot * log_uniform(0.3, 8, rng)) ** 2
    noise = np.tensordot(
        develop, _demosaiced(np.sqrt(variance) * normal(raw.shape[1:], rng), rng), 1
    )
    noise *= (light + _TOE + 2 * np.sqrt(variance)) ** np.float32(1 / _GAMMA - 1) / _GAMMA

    brightness = np.tensordot(_LUMA, noise, 1)
    colour = noise - brightness
    if rng.random() < 0.85:
        spread = log_uniform(0.6, 4, rng)
        colour = blurred(colour, spread) * rng.uniform(0.7, 1 + spread / 3)
    # Noise reduction spares edges and texture, and sharpening then adds to the noise there.
    slopes = ndimage.gaussian_gradient_magnitude(scene.mean(0), 1.2)
    edges = np.minimum(blurred(slopes, 1.0) * log_uniform(5, 80, rng), 1)
    if rng.random() < 0.7:
        calmed = blurred(brightness, log_uniform(0.45, 1.6, rng))
        brightness = calmed + (brightness - calmed) * (edges + rng.uniform(-0.2, 0.4)).clip(0, 1)
    if rng.random() < 0.6:
        brightness *= 0.7 + edges * rng.uniform(0.3, 1.5)
    if rng.random() < 0.5:
        brightness += (brightness - blurred(brightness, rng.uniform(0.7, 1.8))) * rng.uniform(
            0, 1.2
        )
    if rng.random() < 0.25:  # blotches, which are what strong noise reduction leaves
        blotches = smooth_field(noise.shape, rng.uniform(2, 6), rng)
        colour += blotches * brightness.std() * rng.uniform(0.1, 0.45)
    return _saved(np.asarray(scene + brightness + (colour if len(scene) == 3 else 0)), 0.72, rng)


def photon_counter(scene: Floats, rng: Rng) -> Floats:
    """A microscope or a telescope: few photons, and a detector that may spread or amplify each."""
    brightest = max(min(float(scene.max()), 1), 0.05)
    photons = log_uniform(0.1, 3, rng) if rng.random() < 0.1 else log_uniform(3, 250, rng)
    gain = brightest / photons
    counts = rng.poisson(scene.clip(0) / gain).astype(np.float32)
    if rng.random() < 0.4:  # a photomultiplier's pulses differ in height
        shape = rng.uniform(1, 8)
        counts = (rng.standard_gamma(counts * shape) / shape).astype(np.float32)
    read = log_uniform(0.05, 3, rng) * (rng.random() < 0.7)
    noise = (counts + read * normal(scene.shape, rng)) * gain - scene
    if (kind := rng.random()) < 0.33:
        noise = _resampled(noise, rng) * (rng.uniform(1, 3.5) if gain < 0.15 else 1)
    elif kind < 0.45:
        noise = blurred(noise, (rng.uniform(0.3, 0.9) * (kind < 0.39), rng.uniform(0.3, 0.9)))
    return _saved(scene + noise, 0.04, rng, clipped=gain < 0.1)


def uneven(scene: Floats, rng: Rng) -> Floats:
    """Normal noise that differs with frequency, direction, colour, place or signal."""
    noise = normal(scene.shape, rng)
    if (kind := rng.random()) < 0.45:
        spread = log_uniform(0.35, 1.6, rng)
        noise = blurred(noise, (spread * rng.choice([0, 1, 1, 1]), spread))
    elif kind < 0.65:
        noise = _resampled(noise, rng)
    elif kind < 0.72:
        noise = coloured_field(scene.shape, (frequencies(scene.shape) + 0.03) ** -0.5, rng)
    noise /= noise.std()
    if len(scene) == 3 and rng.random() < 0.4:  # film grain is mostly grey
        grey = noise.mean(0)
        noise = grey * 1.7 + blurred(noise - grey, rng.uniform(0, 2.5)) * rng.uniform(0, 2)
    if rng.random() < 0.25:
        noise *= np.exp(-rng.uniform(0, 2.5, (len(scene), 1, 1))) * 2
    if rng.random() < 0.25:
        noise *= np.exp(
            smooth_field(scene.shape[1:], rng.uniform(10, 25), rng) * rng.uniform(0.2, 0.7)
        )
    if rng.random() < 0.35:
        noise *= np.sqrt(scene.clip(0) * 2 + rng.uniform(0.02, 0.3))
    if rng.random() < 0.08:  # rows or columns that are read with their own offsets
        lines = normal((scene.shape[1], 1) if rng.random() < 0.5 else (scene.shape[2],), rng)
        noise += lines * rng.uniform(0.1, 0.7)
    return _saved(scene + noise * (log_uniform(1.5, 30, rng) / 255), 0.25, rng)


def speckle(scene: Floats, rng: Rng) -> Floats:
    looks = log_uniform(1, 40, rng)
    noise = scene * (rng.standard_gamma(looks, scene.shape, np.float32) / looks - 1)
    return scene + (blurred(noise, rng.uniform(0.4, 0.9)) if rng.random() < 0.3 else noise)


def impulses(scene: Floats, rng: Rng) -> Floats:
    """Salt and pepper, or hot pixels, on top of some white noise."""
    noisy = scene + normal(scene.shape, rng) * np.float32(log_uniform(0.5, 12, rng) / 255)
    shape = scene.shape if rng.random() < 0.5 else scene.shape[1:]
    values, kind = rng.random(shape, np.float32), rng.random()
    values = values.round() if kind < 0.65 else values if kind < 0.85 else np.ones_like(values)
    return rounded(np.where(rng.random(shape) < log_uniform(0.003, 0.15, rng), values, noisy))


def compressed(scene: Floats, rng: Rng) -> Floats:
    quality = log_uniform(6, 50, rng) if rng.random() < 0.55 else rng.uniform(40, 95)
    return jpeg(scene, round(quality), rng)


def few_levels(scene: Floats, rng: Rng) -> Floats:
    """A palette, with or without dithering, or coarse rounding."""
    if len(scene) == 1 or rng.random() < 0.3:
        levels = round(log_uniform(10, 64, rng))
        return np.asarray(np.rint(scene * levels) / levels)
    picture = _picture(scene)
    palette = picture.quantize(round(log_uniform(10, 128, rng)), Image.Quantize.FASTOCTREE)
    if rng.random() < 0.5:
        palette = picture.quantize(palette=palette)
    return _planes(palette.convert("RGB"))


def rounded(planes: Floats) -> Floats:
    """To 8 bits."""
    return np.asarray(np.rint(planes.clip(0, 1) * 255) / 255, np.float32)


def jpeg(planes: Floats, quality: int, rng: Rng) -> Floats:
    # The blocks start at the corner, unless the picture has been cropped since.
    top, left = rng.integers(16, size=2) * (rng.random() < 0.3)
    padded = np.pad(planes, ((0, 0), (top, 0), (left, 0)), mode="reflect")
    encoded, subsampling = io.BytesIO(), int(rng.choice([0, 1, 2], p=[0.15, 0.15, 0.7]))
    _picture(padded).save(encoded, "JPEG", quality=quality, subsampling=subsampling)
    return _planes(Image.open(encoded))[:, top:, left:]


def _saved(planes: Floats, jpeg_share: float, rng: Rng, clipped: bool = True) -> Floats:
    if not clipped or rng.random() < (1 - jpeg_share) * 0.35:
        return planes.astype(np.float32)
    if rng.random() < jpeg_share:
        return jpeg(
            planes, int(rng.integers(65, 86) if rng.random() < 0.5 else rng.integers(86, 100)), rng
        )
    return rounded(planes)


def _demosaiced(samples: Floats, rng: Rng) -> Floats:
    sites = np.tile(BAYER, (1, *(np.array(samples.shape[1:]) // 2 + 1)))
    sites = sites[:, : samples.shape[1], : samples.shape[2]]

    def tent(planes: Floats) -> Floats:
        rows = ndimage.convolve1d(planes, [0.5, 1, 0.5], -2, mode="mirror")
        return np.asarray(ndimage.convolve1d(rows, [0.5, 1, 0.5], -1, mode="mirror"))

    mosaic = (samples * sites).sum(0)
    green = np.where(sites[1], mosaic, tent(mosaic * sites[1]) / 2)
    # Bilinear, or the better kinds that let the colours share their detail.
    green += ~sites[1] * (mosaic - blurred(mosaic, 1.5)) * rng.uniform(0, 0.6)
    shared = green * (rng.random() < 0.8)
    red, blue = shared + tent((mosaic - shared) * sites[::2])
    return np.array([red, green, blue], np.float32)


def _resampled(noise: Floats, rng: Rng) -> Floats:
    """With a flat spectrum up to a cut, as enlarging or a low-pass filter leaves it."""
    cut, steepness = rng.uniform(0.17, 0.45), rng.uniform(3, 8)
    rows, columns = fft.fftfreq(noise.shape[1])[:, None], fft.rfftfreq(noise.shape[2])
    reach = np.maximum(abs(rows), columns) if rng.random() < 0.5 else np.hypot(rows, columns)
    gains = (1 / (1 + (reach / cut) ** steepness)).astype(np.float32)
    return np.asarray(fft.irfft2(fft.rfft2(noise) * gains, noise.shape[1:]))


def _picture(planes: Floats) -> Image.Image:
    pixels = np.rint(planes.clip(0, 1) * 255).astype(np.uint8)
    return Image.fromarray(pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, -1))


def _planes(picture: Image.Image) -> Floats:
    return np.moveaxis(np.atleast_3d(np.asarray(picture, np.float32) / 255), -1, 0)
