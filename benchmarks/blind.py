"""Deblurring without a kernel, or with a wrong one. Times are processor seconds on one thread.

python benchmarks/blind.py levin FOLDER     # .npz files with `blurred`, `sharp` and `kernel`
python benchmarks/blind.py photos FOLDER    # sharp colour photographs, blurred in linear light
python benchmarks/blind.py sharp FOLDER     # the same, not blurred
python benchmarks/blind.py wrong FOLDER     # the same, given kernels of the wrong size
python benchmarks/blind.py time FOLDER      # the same, tiled to --size
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, signal

from vble_rt import Restorer
from vble_rt.files import images_in
from vble_rt.forward.kernels import blur_kernel
from vble_rt.forward.response import Srgb

BORDER, SEARCH = 15, 12
CURVE = Srgb(0.0, 255.0)
SIDE, NOISE = 256, 2.0
BLURS = {
    "Shake, 9 to 31 pixels": lambda rng: shake(rng.uniform(9, 31), rng),
    "Motion, 7 to 25": lambda rng: blur_kernel(
        f"motion:{rng.uniform(7, 25)},{rng.uniform(0, 180)}"
    ),
    "Disk, radius 2 to 6": lambda rng: blur_kernel(f"disk:{rng.uniform(2, 6)}"),
}


def psnr(image, truth, peak=255):
    return 10 * np.log10(peak**2 / np.mean((image.clip(0, peak) - truth.astype(float)) ** 2))


def shake(extent, rng):
    """The path of a hand that speeds up and rests, with its centre of mass in the middle."""
    heading = ndimage.gaussian_filter1d(rng.normal(size=(2000, 2)), rng.uniform(80, 250), axis=0)
    pace = ndimage.gaussian_filter1d(rng.normal(size=(2000, 1)), 120, axis=0)
    path = (heading * np.exp(0.5 * pace / pace.std())).cumsum(0)
    path = (path - path.mean(0)) * (extent - 1) / np.ptp(path, axis=0).max()
    radius = int(np.abs(path).max()) + 1
    rows, columns = (1 - np.abs(path.T[..., None] - np.arange(-radius, radius + 1))).clip(0)
    return blur_kernel(rows.T @ columns)


def aligned(image, std, truth):
    """Without the border, at the best shift of `image` and `std` to a quarter of a pixel."""
    truth = truth[BORDER:-BORDER, BORDER:-BORDER]

    def moved(plane, shift):
        return ndimage.shift(plane, shift, order=1)[BORDER:-BORDER, BORDER:-BORDER]

    reach = np.s_[BORDER - SEARCH : SEARCH - BORDER]
    near = image[reach, reach].astype(float)
    errors = signal.correlate(near**2, np.ones_like(truth), "valid", "fft")
    errors -= 2 * signal.correlate(near, truth, "valid", "fft")
    whole = SEARCH - np.array(np.unravel_index(errors.argmin(), errors.shape))
    shifts = whole + list(itertools.product(np.arange(-3, 4) / 4, repeat=2))
    best = min(shifts, key=lambda shift: np.square(moved(image, shift) - truth).sum())
    return moved(image, best), moved(std, best), truth


def levin(restorer, options):
    captures = [np.load(path) for path in sorted(options.folder.glob("*.npz"))[:: options.every]]
    for name in ("Measured kernel", "Blind")[: 1 if options.given else 2]:
        scores = []
        for capture in captures:
            blur = "auto" if name == "Blind" else capture["kernel"]
            result = restorer.restore(capture["blurred"].astype(np.float32), blur)
            image, std, truth = aligned(
                result.image.clip(0, 1), result.std, capture["sharp"].astype(float)
            )
            scores.append((psnr(image, truth, 1), np.mean(abs(image - truth) < 1.645 * std)))
        (mean, covered), worst = np.mean(scores, 0), min(scores)[0]
        print(f"{name}: {mean:.2f} dB (worst {worst:.1f}), 90% intervals cover {covered:.0%}")


def scenes(options):
    for path in images_in(options.folder)[:: options.every]:
        yield np.asarray(Image.open(path).convert("RGB"))


def middle(image):
    top, left = np.maximum(np.subtract(image.shape[:2], SIDE), 0) // 2
    return image[top : top + SIDE, left : left + SIDE]


def photographed(scene, kernel, rng, in_light=True):
    values = CURVE.to_light(scene.astype(np.float32)) if in_light else scene.astype(np.float32)
    padded = np.pad(values, [*((side // 2,) * 2 for side in kernel.shape), (0, 0)], "symmetric")
    blurred = signal.fftconvolve(padded, kernel[..., None], "valid", axes=(0, 1))
    stored = CURVE.to_stored(blurred) if in_light else blurred
    return np.rint(stored + rng.normal(0, NOISE, scene.shape)).clip(0, 255).astype(np.uint8)


def photos(restorer, options):
    """With no alignment, so a result that moves the picture loses."""
    rng = np.random.default_rng(0)
    for name, draw in BLURS.items():
        gains = []
        for scene in scenes(options):
            kernel, truth = draw(rng), middle(scene)
            y = middle(photographed(scene, kernel, rng))
            restored = (restorer.restore(y, blur).image for blur in (kernel, "auto"))
            gains.append([psnr(image, truth) - psnr(y, truth) for image in restored])
        (known, blind), worst = np.mean(gains, 0), np.min(gains, 0)[1]
        print(f"{name}: {known:+.2f} dB with the kernel, {blind:+.2f} blind (worst {worst:+.1f})")


def sharp(restorer, options):
    results = [(restorer.restore(y, "auto"), y) for y in map(middle, scenes(options))]
    scores = [psnr(result.image, y) for result, y in results]
    blurred = sum(result.kernel.size > 1 for result, _ in results)
    print(
        f"{np.mean(scores):.1f} dB (worst {min(scores):.1f}); a blur in {blurred} of {len(scores)}"
    )


def wrong(restorer, options):
    rng = np.random.default_rng(0)
    for (shape, size), zoom in itertools.product([("gaussian", 2), ("disk", 4)], (0.8, 1.2)):
        gains = []
        for scene in scenes(options):
            y = middle(photographed(scene, blur_kernel(f"{shape}:{size}"), rng, in_light=False))
            image = restorer.restore(y, f"{shape}:{size * zoom}").image
            gains.append(psnr(image, middle(scene)) - psnr(y, middle(scene)))
        print(f"{shape}:{size} given × {zoom}: {np.mean(gains):+.2f} dB (worst {min(gains):+.1f})")


def timing(restorer, options):
    rng = np.random.default_rng(0)
    scene, kernel = next(scenes(options)), shake(21, rng)
    rows, columns = options.size
    scene = np.pad(scene, [(0, rows), (0, columns), (0, 0)], "symmetric")[:rows, :columns]
    y = photographed(scene, kernel, rng)

    def seconds(values, blur):
        started = time.process_time()
        restorer.restore(values, blur)
        return time.process_time() - started

    for blur in kernel, "auto":  # imports and compiles
        seconds(middle(y), blur)
    known, blind = seconds(y, kernel), seconds(y, "auto")
    print(f"{known:.2f} s with the kernel, {blind:.2f} s blind: {blind / known:.2f} times")


if __name__ == "__main__":
    parts = {"levin": levin, "photos": photos, "sharp": sharp, "wrong": wrong, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take every Nth file")
    parser.add_argument("--given", action="store_true", help="levin: the measured kernels only")
    parser.add_argument("--size", type=int, nargs=2, default=(SIDE, SIDE))
    arguments = parser.parse_args()
    parts[arguments.part](Restorer(device="cpu", threads=1), arguments)
