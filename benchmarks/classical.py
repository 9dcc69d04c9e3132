"""Quality beside the best classical tools, on photographs as users would bring them.

The inputs are 8-bit, the blur reads the real scene past the frame, and vble-rt is told no noise
level, while BM3D gets the true one. Needs the `dev` extra and `pip install bm3d`.
"""

import io

import bm3d
import numpy as np
from PIL import Image
from scipy import fft, ndimage
from skimage import data, metrics, restoration

from vble_rt import Restorer
from vble_rt.forward.kernels import blur_kernel
from vble_rt.scoring.simulation import Degradation

SIDE, MARGIN = 192, 16
FRAME = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]
CORNERS = {"astronaut": (20, 110), "coffee": (40, 170), "chelsea": (50, 120), "rocket": (190, 210)}


def eight_bit(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


def bm3d_denoised(noisy, level):
    if noisy.shape[-1] == 3:
        return bm3d.bm3d_rgb(noisy / 255, level / 255) * 255
    return bm3d.bm3d(noisy[..., 0] / 255, level / 255)[..., None] * 255


def noise(scene, rng):
    noisy = eight_bit(rng.normal(scene[FRAME], 20))
    return noisy, {}, bm3d_denoised(noisy, 20)


def noisy_jpeg(scene, rng):
    encoded = io.BytesIO()
    Image.fromarray(eight_bit(rng.normal(scene[FRAME], 15)).squeeze()).save(
        encoded, "JPEG", quality=85
    )
    noisy = np.atleast_3d(Image.open(encoded))
    return noisy, {}, bm3d_denoised(noisy, 15)


def blur(spec):
    def problem(scene, rng):
        kernel = blur_kernel(spec)
        blurred = eight_bit(rng.normal(ndimage.convolve(scene, kernel[..., None])[FRAME], 3))
        # BM3D takes the blur to be circular, so it gets an image that fades to its own mean.
        mean, border = blurred.mean((0, 1)), [(MARGIN, MARGIN)] * 2 + [(0, 0)]
        padded = np.pad(np.pad(blurred - mean, border, "edge"), border, "linear_ramp") + mean
        # Its deblurring fails on colour, so it gets orthonormal opponent planes one by one.
        planes = np.moveaxis(fft.dct(padded / 255, norm="ortho"), -1, 0)
        sharp = np.dstack(
            [bm3d.bm3d_deblurring(plane[..., None], 3 / 255, kernel) for plane in planes]
        )
        sharp = fft.idct(sharp, norm="ortho")
        return blurred, {"blur": kernel}, sharp[FRAME][FRAME] * 255

    return problem


def reduction(scene, rng):
    small = eight_bit(Degradation(scale=2).observe(scene, rng))[
        MARGIN // 2 : -MARGIN // 2, MARGIN // 2 : -MARGIN // 2
    ]
    enlarged = Image.fromarray(small.squeeze()).resize((SIDE, SIDE), Image.Resampling.LANCZOS)
    return small, {"scale": 2}, np.atleast_3d(enlarged)


def holes(size):
    def problem(scene, rng):
        field = ndimage.gaussian_filter(rng.random((SIDE, SIDE)), size)
        missing = field < np.quantile(field, 0.15 if size else 0.5)
        holed = eight_bit(scene[FRAME] * ~missing[..., None])
        filled = restoration.inpaint_biharmonic(holed, missing, channel_axis=-1) * 255
        return holed, {"known": ~missing}, filled

    return problem


PROBLEMS = {
    "Noise 20": noise,
    "Noise 15, JPEG 85": noisy_jpeg,
    "Disk 3, noise 3": blur("disk:3"),
    "Motion 13, noise 3": blur("motion:13,30"),
    "Scale 2": reduction,
    "50% missing": holes(0),
    "Blotches": holes(3),
}


def scores(restorer, problem, scene, rng):
    observed, options, peer = problem(scene, rng)
    truth, result = scene[FRAME], restorer.restore(observed, **options)
    low, high = result.interval(0.9)
    judged = ~options["known"] if "known" in options else ...
    psnrs = (
        metrics.peak_signal_noise_ratio(truth, np.float64(image).clip(0, 255), data_range=255)
        for image in (result.image, peer)
    )
    return *psnrs, ((low <= truth) & (truth <= high))[judged].mean()


def main():
    restorer, rng, reach = Restorer(), np.random.default_rng(0), SIDE + 2 * MARGIN
    colour = [
        np.float64(getattr(data, name)()[top : top + reach, left : left + reach])
        for name, (top, left) in CORNERS.items()
    ]
    grey = [np.rint(scene.mean(-1, keepdims=True)) for scene in colour]
    print(f"{'':<20}" + f"{'vble-rt':>9}{'Peer':>7}{'Coverage':>10}" * 2 + "  (colour, then grey)")
    for name, problem in PROBLEMS.items():
        cells = ""
        for scenes in colour, grey:
            ours, peer, covered = np.mean([scores(restorer, problem, s, rng) for s in scenes], 0)
            cells += f"{ours:9.2f}{peer:7.2f}{covered:10.1%}"
        print(f"{name:<20}{cells}", flush=True)


if __name__ == "__main__":
    main()
