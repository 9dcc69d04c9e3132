"""Random scenes, operators and noise, many of them extreme: how often does a restoration harm?

    python benchmarks/sweep.py PHOTOS/ [--cases 800] [--seed 0]

A case is *worse* if its squared error is over 0.5 dB above the input's, which is enlarged by cubic
interpolation and has its holes filled linearly. It is *overconfident* if under 75% of the true
values lie in their 90% intervals. Each such case is listed, and `--only N` shows that one.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import interpolate, ndimage

from vble_rt import Restorer
from vble_rt.scoring.simulation import Degradation

SIDE = 96
SCENES = ("photo", "grey photo", "text", "flat", "sparse", "high range")
OPERATORS = ("none", "gaussian", "disk", "motion", "scale", "mask", "hole")
NOISES = ("none", "white", "white, estimated", "shot", "shot, estimated")


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def scene_of(kind, photos, rng):
    """H×W×C. All but a high range lie within 0 to 255."""
    photo = np.asarray(Image.open(photos[rng.integers(len(photos))]).convert("RGB"), float)
    top, left = rng.integers(np.subtract(photo.shape[:2], SIDE))
    photo = photo[top : top + SIDE, left : left + SIDE]
    grey = photo.mean(-1, keepdims=True)
    if kind == "text":
        paper, ink = rng.permutation([rng.integers(200, 256), rng.integers(40)]).tolist()
        page, size = Image.new("L", (SIDE, SIDE), paper), int(rng.integers(10, 24))
        for row in range(0, SIDE, size + 4):
            letters = "".join(rng.choice(list("etaoin shrdlu AMW 0123"), 20))
            ImageDraw.Draw(page).text((2, row), letters, ink, ImageFont.load_default(size))
        return np.asarray(page, float)[..., None]
    if kind == "flat":
        return rng.uniform(20, 200) + rng.choice([0, 30]) * np.indices(grey.shape)[1] / SIDE
    if kind == "sparse":
        points = (rng.random(grey.shape) < log_uniform(rng, 1e-3, 1e-2)) * rng.random(grey.shape)
        points = ndimage.gaussian_filter(points, rng.uniform(0.4, 2.5), axes=(0, 1))
        return rng.choice([0, 20]) + 235 * points / (points.max() or 1)
    if kind == "high range":
        rows, columns = np.indices(grey.shape)[:2] - rng.uniform(0, SIDE, (2, 1, 1, 1))
        is_bright = np.hypot(rows, columns) < log_uniform(rng, 2, 40)
        return (grey + 5) * np.where(is_bright, log_uniform(rng, 10, 1e4), 1)
    return photo if kind == "photo" else grey


def operator_of(kind, rng):
    hole = np.ones((SIDE, SIDE), bool)
    top, left, side = rng.integers((0, 0, 6), (60, 60, 32))
    hole[top : top + side, left : left + side] = False
    return {
        "none": {},
        "gaussian": {"blur": f"gaussian:{rng.uniform(0.5, 3):.2f}"},
        "disk": {"blur": f"disk:{rng.uniform(1, 5):.2f}"},
        "motion": {"blur": f"motion:{rng.uniform(3, 17):.1f},{rng.integers(180)}"},
        "scale": {"scale": int(rng.integers(2, 5))},
        "mask": {"known": rng.random((SIDE, SIDE)) < rng.uniform(0.2, 0.9)},
        "hole": {"known": hole},
    }[kind]


def noise_of(kind, truth, rng):
    if kind.startswith("shot"):
        return f"poisson:{max(np.median(truth), 5) / log_uniform(rng, 0.05, 1000):.4g}"
    return 0.0 if kind == "none" else round(log_uniform(rng, 0.5, 60), 2)


def interpolated(observed, scale):
    known = np.isfinite(observed).all(-1)
    filled, places = observed.copy(), (np.argwhere(known), observed[known], np.argwhere(~known))
    if not known.all():
        linear, nearest = (interpolate.griddata(*places, way) for way in ("linear", "nearest"))
        filled[~known] = np.where(np.isnan(linear), nearest, linear)
    return ndimage.zoom(filled, (scale, scale, 1), mode="reflect", grid_mode=True)


def run(restorer, photos, seed):
    """The case's kinds and description, its gain in dB and its coverage."""
    rng = np.random.default_rng(seed)
    kinds = [str(rng.choice(choices)) for choices in (SCENES, OPERATORS, NOISES)]
    truth = scene_of(kinds[0], photos, rng)
    operator, noise = operator_of(kinds[1], rng), noise_of(kinds[2], truth, rng)
    observed = Degradation(**operator, noise=noise).observe(truth, rng)
    blur, scale = operator.get("blur"), operator.get("scale", 1)
    result = restorer.restore(observed, blur, scale, noise="auto" if "," in kinds[2] else noise)
    rounding = 0.01  # errors far below one level of 255 count as none
    before, after = (
        np.mean((image - truth) ** 2) + rounding**2
        for image in (interpolated(observed, scale), result.image)
    )
    coverage = np.mean(np.abs(result.image - truth) <= 1.645 * result.std + rounding)
    description = f"{kinds[0]}; {blur or kinds[1]}; {kinds[2]} {noise}"
    return kinds, description, 10 * np.log10(before / after), coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--cases", type=int, default=800)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="N")
    options = parser.parse_args()
    photos, restorer = sorted(options.photos.iterdir()), Restorer(threads=1)
    counts, worse, overconfident = Counter(), Counter(), Counter()
    for number in options.only or range(options.cases):
        kinds, description, gain, coverage = run(restorer, photos, (options.seed, number))
        groups = ["all", *map("{}: {}".format, ("scene", "operator", "noise"), kinds)]
        counts.update(groups)
        worse.update(groups * int(gain < -0.5))
        overconfident.update(groups * int(coverage < 0.75))
        if options.only or gain < -0.5 or coverage < 0.75:
            print(f"{number:4} {gain:+6.1f} dB {coverage:5.0%}  {description}", flush=True)
    print("\n| Cases | Count | Worse | Overconfident |\n| --- | --- | --- | --- |")
    for group, count in sorted(counts.items()):
        shares = worse[group] / count, overconfident[group] / count
        print(f"| {group} | {count} | {shares[0]:.1%} | {shares[1]:.1%} |")


if __name__ == "__main__":
    main()
