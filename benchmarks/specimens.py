"""Simulated fluorescence specimens, and a widefield microscope to look at them."""

import numpy as np
from scipy import fft, ndimage, signal

VOXEL = np.array([0.25, 0.1, 0.1])  # µm
GAIN, READ, BLACK = 2.0, 3.0, 100.0


def widefield_psf(shape=(25, 41, 41), aperture=1.1, wavelength=0.52, index=1.33):
    """Scalar diffraction from a round pupil, on `VOXEL`."""
    side = 256
    frequencies = fft.fftfreq(side, VOXEL[1])
    radial = frequencies[:, None] ** 2 + frequencies**2
    axial = np.sqrt(np.maximum((index / wavelength) ** 2 - radial, 0))
    depths = (np.arange(shape[0]) - shape[0] // 2) * VOXEL[0]
    pupils = (radial <= (aperture / wavelength) ** 2) * np.exp(
        2j * np.pi * depths[:, None, None] * axial
    )
    psf = np.roll(np.abs(fft.ifft2(pupils)) ** 2, (shape[1] // 2, shape[2] // 2), (1, 2))
    psf = psf[:, : shape[1], : shape[2]]
    return psf / psf.sum()


def _texture(shape, size, rng):
    field = ndimage.gaussian_filter(rng.normal(size=shape), size / VOXEL)
    return field / field.std()


def _count(shape, per_cubic_micron):
    return round(np.prod(shape * VOXEL) * per_cubic_micron)


def cells(shape, rng):
    """Wobbly ellipsoids, each with a bright membrane, dim cytoplasm and a mottled nucleus."""
    places = np.moveaxis(np.indices(shape), 0, -1) * VOXEL
    wobble, mottle = _texture(shape, 0.8, rng), np.exp(0.4 * _texture(shape, 0.2, rng))
    scene = np.zeros(shape)
    for _ in range(_count(shape, 0.008)):
        offsets = (places - rng.random(3) * shape * VOXEL) / rng.uniform(1.4, 2.6, 3)
        radius = np.linalg.norm(offsets, axis=-1) + 0.06 * wobble
        cell = np.exp(-(((radius - 1) / 0.07) ** 2)) + 0.15 + 0.6 * mottle * (radius < 0.55)
        scene = np.where(radius < 1.1, rng.uniform(0.5, 1) * cell, scene)
    return ndimage.gaussian_filter(scene, 0.5)


def filaments(shape, rng):
    """Stiff random walks that lie mostly flat."""
    scene = np.zeros(shape)
    for _ in range(_count(shape, 0.04)):
        headings = rng.normal(size=3) + np.cumsum(rng.normal(0, 0.04, (400, 3)), 0)
        headings[:, 0] *= 0.4
        path = np.cumsum(0.03 * headings / np.linalg.norm(headings, axis=1)[:, None], 0) / VOXEL
        path += rng.random(3) * shape - path[200]
        edges = [np.arange(side + 1) for side in shape]
        scene += rng.uniform(0.3, 1) * np.histogramdd(path, edges)[0]
    return ndimage.gaussian_filter(scene, (0.6, 0.8, 0.8))


def puncta(shape, rng):
    """Spots of two sizes, near the limit of resolution."""
    scene = np.zeros(shape)
    for size in 0.8, 1.4:
        points, count = np.zeros(shape), _count(shape, 0.1)
        points[tuple(rng.integers(0, shape, (count, 3)).T)] = rng.lognormal(0, 0.5, count) * size**2
        scene += ndimage.gaussian_filter(points, (0.6 * size, size, size))
    return scene


def widefield_stack(specimen, psf, shape, photons, rng):
    """A camera's counts and their truth. The specimen goes on past all six faces of the stack.

    The brightest voxels collect about `photons`, and 2% of that is an even background.
    """
    scene = specimen(tuple(np.add(shape, psf.shape) - 1), rng)
    blurred = signal.fftconvolve(scene, psf, "valid").clip(0)
    exposure, background = photons / np.percentile(blurred, 99.9), 0.02 * photons
    counts = rng.normal(BLACK + GAIN * rng.poisson(exposure * blurred + background), READ)
    frame = tuple(slice(k // 2, k // 2 + n) for k, n in zip(psf.shape, shape, strict=True))
    return np.rint(counts).astype(np.uint16), BLACK + GAIN * (exposure * scene[frame] + background)
