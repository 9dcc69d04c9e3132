"""Volumes, told only the PSF, beside Richardson-Lucy at its best for each stack.

    python benchmarks/volumes.py [FOLDER]  # of bars-observed.tif, bars-psf.tif, bars-truth.tif
    python benchmarks/volumes.py --cost 64 512 512

Richardson-Lucy is told the camera's black level, and gets its best boundary and iteration count.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import tifffile
from scipy import fft

import specimens
from vble_rt import Restorer

SHAPE, MOST_ITERATIONS = (32, 64, 64), 1000


def psnr(truth, volume):
    return 10 * np.log10(np.ptp(truth) ** 2 / np.mean((volume - truth) ** 2))


def richardson_lucy(observed, psf, boundary):
    """Every iterate. The "unknown" boundary is Bertero and Boccacci's."""
    margins = [(size // 2 * (boundary != "wrap"),) * 2 for size in psf.shape]
    frame = tuple(slice(m, m + n) for (m, _), n in zip(margins, observed.shape, strict=True))
    counts = np.pad(observed.clip(0), margins, "reflect").astype(np.float32)
    seen = np.pad(np.ones_like(counts[frame]), margins, constant_values=boundary == "reflect")
    kernel = np.zeros_like(counts)
    kernel[tuple(map(slice, psf.shape))] = psf / psf.sum()
    transfer = fft.rfftn(np.roll(kernel, [-(size // 2) for size in psf.shape], (0, 1, 2)))

    def filtered(values, spectrum):
        return fft.irfftn(fft.rfftn(values) * spectrum, counts.shape)

    sensitivity = filtered(seen, transfer.conj()).clip(1e-3)
    light = np.full_like(counts, counts.mean())
    for _ in range(MOST_ITERATIONS):
        ratio = seen * (counts / filtered(light, transfer).clip(1e-6) - 1)
        light = (light * (1 + filtered(ratio, transfer.conj()) / sensitivity)).clip(1e-9)
        yield light[frame]


def best_peer(observed, psf, truth, boundaries):
    best = 0
    for boundary in boundaries:
        top, reached = 0, 0
        for count, light in enumerate(richardson_lucy(observed, psf, boundary)):
            if (found := psnr(truth, light)) > top:
                top, reached = found, count
            if count > 1.2 * reached + 10:
                break
        best = max(best, top)
    return best


def stacks(folder):
    """A name, the counts, their black level, the PSF, the truth and the boundaries to try."""
    psf, rng = specimens.widefield_psf(), np.random.default_rng(0)
    for specimen in specimens.cells, specimens.filaments, specimens.puncta:
        for photons in 200, 2000:
            observed, truth = specimens.widefield_stack(specimen, psf, SHAPE, photons, rng)
            name = f"{specimen.__name__}, {photons} photons"
            yield name, observed, specimens.BLACK, psf, truth, ("unknown", "reflect")
    if folder:
        observed, psf, truth = (
            tifffile.imread(folder / f"bars-{part}.tif") for part in ("observed", "psf", "truth")
        )
        yield "bars", observed, 0, psf, truth * (observed.sum() / truth.sum()), ("wrap",)


def quality(folder, peers):
    restorer = Restorer()
    print(f"{'':<24}{'vble-rt':>8}{'RL':>7}{'Lead':>6}{'Coverage':>10}{'On the specimen':>17}")
    for name, observed, black, psf, truth, boundaries in stacks(folder):
        result = restorer.restore(observed, psf, depth_axis=0)
        ours = psnr(truth, result.image)
        peer = best_peer(observed - black, psf, truth - black, boundaries) if peers else np.nan
        low, high = result.interval(0.9)
        covered, lit = (low <= truth) & (truth <= high), truth > truth.min() + 0.02 * np.ptp(truth)
        coverage = f"{covered.mean():10.1%}{covered[lit].mean():17.1%}"
        print(f"{name:<24}{ours:8.2f}{peer:7.2f}{ours - peer:6.2f}{coverage}", flush=True)


def cost(shape):
    """Processor time on one thread, beside two of the planes in 2-D with the PSF's middle one."""
    psf, rng = specimens.widefield_psf((63, 127, 127)), np.random.default_rng(0)
    part, _ = specimens.widefield_stack(
        specimens.filaments, psf[16:-16, 32:-32, 32:-32], SHAPE, 2000, rng
    )
    observed = np.pad(
        part, [(0, max(n - m, 0)) for n, m in zip(shape, SHAPE, strict=True)], "symmetric"
    )
    observed = observed[tuple(map(slice, shape))]
    restorer, kernel = Restorer(threads=1), psf[31, 51:-51, 51:-51]
    restorer.restore(observed[0], kernel)
    started = time.process_time()
    for plane in observed[1:3]:
        restorer.restore(plane, kernel)
    planes = (time.process_time() - started) / 2 * len(observed)
    started = time.process_time()
    result = restorer.restore(observed, psf, depth_axis=0)
    volume, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{volume:.0f} s and {result.report.steps} iterations; {planes:.0f} s as planes")
    print(f"{volume / planes:.1f} times as long; {peak / 1e6 * 1.024:.2f} GB at most")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--cost", nargs=3, type=int, metavar=("Z", "H", "W"))
    parser.add_argument(
        "--no-peer", action="store_true", help="skip Richardson-Lucy, which is slow"
    )
    options = parser.parse_args()
    if options.cost:
        cost(options.cost)
    else:
        quality(options.folder, not options.no_peer)
