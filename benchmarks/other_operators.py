"""`reconstruct`, untuned, beside total variation at its best weight for each image."""

import sys

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg
from skimage import color, data, metrics, transform

import instruments
from vble_rt import Restorer

SIDE = 128
PROBLEMS = {
    "A quarter of k-space, noise 2": (instruments.k_space(SIDE), 2),
    "30 views, noise 60": (instruments.tomography(SIDE), 60),
    "Varying blur, noise 2": (instruments.varying_blur(SIDE), 2),
}
WEIGHTS = np.geomspace(0.008, 0.25, 6)


def scenes():
    for name in "camera", "astronaut", "coffee", "coins":
        image = getattr(data, name)()
        grey = color.rgb2gray(image) * 255 if image.ndim == 3 else image.astype(float)
        side = min(grey.shape)
        yield transform.resize(grey[:side, :side], (SIDE, SIDE), 3, anti_aliasing=True)


def gradient(flat):
    image = flat.reshape(SIDE, SIDE)
    return np.stack([np.diff(image, 1, 0, append=image[-1:]), np.diff(image, append=image[:, -1:])])


def gradient_adjoint(field):
    return -(np.diff(field[0], 1, 0, 0) + np.diff(field[1], 1, 1, 0)).ravel()


def total_variation(y, operator, noise, weight, start, rounds=60):
    """The minimum of `‖A x − y‖² / 2 noise² + weight · TV(x)`, by ADMM."""
    penalty = weight / 8

    def normal(x):
        fit = operator.rmatvec(operator @ x).real / noise**2
        return fit + penalty * gradient_adjoint(gradient(x))

    system, x, dual = LinearOperator((SIDE**2,) * 2, normal, dtype=float), start, 0
    for _ in range(rounds):
        field = gradient(x) + dual
        shrunk = field * np.maximum(1 - weight / penalty / (np.hypot(*field) + 1e-9), 0)
        dual = field - shrunk
        right = operator.rmatvec(y).real / noise**2 + penalty * gradient_adjoint(shrunk - dual)
        x = x + cg(system, right - system @ x, maxiter=8, atol=0)[0]
    return x


def psnr(truth, image):
    return metrics.peak_signal_noise_ratio(truth, image.reshape(truth.shape), data_range=255)


def scores(restorer, operator, noise, truth, rng, weights):
    y = operator @ truth.ravel()
    y = y + rng.normal(0, noise, y.shape)
    if np.iscomplexobj(y):
        y += 1j * rng.normal(0, noise, y.shape)
    result = restorer.reconstruct(y, operator, truth.shape, noise)
    peer, best = np.full(SIDE**2, truth.mean()), np.nan
    for weight in weights[::-1]:  # each starts from the last
        peer = total_variation(y, operator, noise, weight, peer)
        if (found := psnr(truth, peer)) < best:
            break
        best = found
    low, high = result.interval(0.9)
    return psnr(truth, result.image), best, np.mean((low <= truth) & (truth <= high))


def main(weights):
    restorer, rng = Restorer(), np.random.default_rng(0)
    print(f"{'':<32}{'vble-rt':>8}{'TV':>7}{'Lead':>6}{'Least':>6}{'Coverage':>10}")
    for name, (operator, noise) in PROBLEMS.items():
        rows = [
            scores(restorer, aslinearoperator(operator), noise, s, rng, weights) for s in scenes()
        ]
        ours, peer, covered = np.transpose(rows)
        leads = f"{np.mean(ours - peer):6.2f}{np.min(ours - peer):6.2f}"
        print(f"{name:<32}{ours.mean():8.2f}{peer.mean():7.2f}{leads}{covered.mean():10.1%}")


if __name__ == "__main__":
    main(WEIGHTS[:0] if "--no-peer" in sys.argv else WEIGHTS)
