"""Light as it is measured: few photons, six decades, stars, and blur in linear light.

python benchmarks/light.py PHOTOS/ [photons] [decades] [stars] [response]
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, signal

from vble_rt import Restorer
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.response import Srgb
from vble_rt.scoring.simulation import Degradation

SIDE, PHOTOS = 192, 8
SRGB = Srgb(0, 255)


def crops(folder):
    for path in sorted(Path(folder).iterdir())[:PHOTOS]:
        photo = np.asarray(Image.open(path).convert("RGB"), float)
        top, left = (np.array(photo.shape[:2]) - SIDE) // 2
        yield photo[top : top + SIDE, left : left + SIDE]


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def gain(before, after, truth):
    return 20 * np.log10(rms(before - truth) / rms(after - truth))


def covered(result, truth):
    return np.abs(result.image - truth) <= 1.645 * result.std


def table(*headings):
    print("\n| " + " | ".join(headings) + " |\n" + "| --- " * len(headings) + "|")


def photons(restorer, photos, rng):
    table("Photons a pixel", "Largest error of the mean", "Over the best Gaussian, dB", "Coverage")
    for level in 3, 1, 0.2, 0.05:
        rows = []
        for photo in photos:
            truth = photo.mean(-1) * level / photo.mean()
            counts = rng.poisson(truth).astype(float)
            result = restorer.restore(counts, noise="poisson:1")
            filtered = (ndimage.gaussian_filter(counts, s) for s in np.geomspace(0.5, 30, 25))
            lead = min(gain(one, result.image, truth) for one in filtered)
            error = abs(result.image.mean() / counts.mean() - 1)
            rows.append((error, lead, covered(result, truth).mean()))
        errors, leads, coverages = np.transpose(rows)
        print(
            f"| {level} | {errors.max():.2%} | {leads.mean():+.2f} ({leads.min():+.2f} to "
            f"{leads.max():+.2f}) | {coverages.mean():.0%} |"
        )


def decades(restorer, photos, rng):
    """The last quarter of each photo is made brighter, and the first half is scored."""
    factors = 100, 10_000, 1_000_000
    table("Dark half, dB against restoring it alone", *(f"×{factor:,}" for factor in factors))
    dark, is_bright = np.s_[:, : SIDE // 2], np.arange(SIDE)[:, None] >= 3 * SIDE // 4
    problems = {
        "Noise 8": Degradation(noise=8),
        "`gaussian:1.5`, noise 2": Degradation("gaussian:1.5", noise=2),
        "`motion:9,30`, noise 2": Degradation("motion:9,30", noise=2),
        "×2, noise 2": Degradation(scale=2, noise=2),
    }
    for name, problem in problems.items():
        rows = []
        for photo in photos[:3]:
            grey = photo.mean(-1, keepdims=True) + 10
            alone, *found = (
                problem.restore(restorer, problem.observe(scene, rng)).image[dark]
                for scene in (grey * np.where(is_bright, factor, 1) for factor in (1, *factors))
            )
            rows.append([gain(alone, image, grey[dark]) for image in found])
        print(f"| {name} | " + " | ".join(f"{mean:+.1f}" for mean in np.mean(rows, 0)) + " |")


def stars(restorer, _photos, rng):
    """Fields of 36 stars from 10² to 10⁶ counts, on a sky of 100 with read noise 3."""
    table("Stars", "Bias above 10⁴ counts", "Scatter over the raw frame's", "Coverage of fluxes")
    rows, columns = np.indices((SIDE, SIDE))
    in_aperture = np.hypot(rows % 32 - 16, columns % 32 - 16) <= 6
    labels = in_aperture * (1 + rows // 32 * 6 + columns // 32)

    def fluxes(image):
        return ndimage.sum_labels(image - 100, labels, range(1, 37))

    for name, blur, width in ("Denoised", None, 1.3), ("Deblurred", "gaussian:1.3", 0.6):
        problem, found = Degradation(blur, noise="poisson:1,3"), []
        for _ in range(4):
            points = np.zeros((SIDE, SIDE))
            points[16::32, 16::32] = rng.permutation(np.geomspace(1e2, 1e6, 36)).reshape(6, 6)
            truth = 100 + ndimage.gaussian_filter(points, width)
            raw = problem.observe(truth[..., None], rng)[..., 0]
            result = problem.restore(restorer, raw)
            stds = np.ravel(result.sum_over(labels)[1])[-36:]
            found.append((fluxes(truth), fluxes(raw), fluxes(result.image), stds))
        true, raw, restored, stds = np.concatenate(found, 1)
        noise = np.sqrt(true + 109 * in_aperture.sum() / 36)
        bias = np.mean((restored / true - 1)[true > 1e4])
        scatter = rms((restored - true) / noise) / rms((raw - true) / noise)
        coverage = np.mean(np.abs(restored - true) <= 1.645 * stds)
        print(f"| {name} | {bias:+.2%} | {scatter:.2f} | {coverage:.0%} |")


def shake(rng, side=17):
    path = np.cumsum(ndimage.gaussian_filter1d(rng.normal(size=(400, 2)), 40, 0), 0)
    path -= path.mean(0)
    places = np.rint(path * (side / 2 - 2) / np.abs(path).max()).astype(int) + side // 2
    kernel = np.zeros((side, side))
    np.add.at(kernel, tuple(places.T), 1 / len(places))
    return ndimage.gaussian_filter(kernel, 0.5)


def response(restorer, photos, rng):
    """8-bit photos with noise 2, restored with their kernel and default settings."""
    table("Gain over the input, dB", "Blurred as light", "Told so", "Blurred as stored", "Told so")
    kernels = {"Defocus": lambda: blur_kernel("disk:3"), "Shake": lambda: shake(rng)}
    for name, draw in (kernels | {"Gaussian": lambda: blur_kernel("gaussian:1.5")}).items():
        rows = []
        for photo in photos:
            kernel = draw()[..., None]
            half, row = len(kernel) // 2, []
            truth = photo[half:-half, half:-half]
            in_light = SRGB.to_stored(signal.fftconvolve(SRGB.to_light(photo), kernel, "valid"))
            as_stored = signal.fftconvolve(photo, kernel, "valid")
            for blurred, right in (in_light, "srgb"), (as_stored, "linear"):
                y = np.rint(rng.normal(blurred, 2)).clip(0, 255).astype(np.uint8)
                for told in "auto", right:
                    image = restorer.restore(y, kernel[..., 0], response=told).image
                    row.append(gain(y, image.clip(0, 255), truth))
            rows.append(row)
        print(f"| {name} | " + " | ".join(f"{mean:.2f}" for mean in np.mean(rows, 0)) + " |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (photons, decades, stars, response)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen](Restorer(threads=1), list(crops(sys.argv[1])), np.random.default_rng(0))
