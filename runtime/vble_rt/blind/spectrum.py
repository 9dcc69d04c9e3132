"""How well a kernel explains an image's power spectrum, by Whittle's likelihood.

This is far cheaper than the evidence. It is blind to phase, but it sees a kernel's zeros and how
fast it falls off, and so its size.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import fft

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.blind.periodic import frequencies, offsets, power, transfer
from vble_rt.blind.pyramid import contrast

_SMALLEST_SIDE = 32
_MOST_SEGMENTS, _MOST_PIXELS, _MOST_BANDS = 49, 300_000, 8
_MOST_FREQUENCIES = 1500
_STEPS, _CONVERGED = 14, 1e-4
# The scene's log power: a level, a power law, a softness, and three terms for direction.
_SOFTNESS, _NOISE, _NOISE_COLOUR, _LEAK = 2, 6, 7, 8
_BOUNDED = [_SOFTNESS, _NOISE_COLOUR]  # neither may rise with frequency
_USUAL = np.array([0, -0.3, 0, 0, 0, 0, 0, 0, 0])
_STIFFNESS = np.diag([1e-6, 3e-4, 1e-6, 1e-3, 1e-3, 1e-3, 1e-6, 1e-4, 1e-6])


class Fit(NamedTuple):
    """Of `power = scene · (|kernel|² + leak) + noise`."""

    surprise: float
    """Nats for each frequency."""
    unexplained: float
    """The white noise, in contrasts, that would harm a deconvolution as the leak and noise do."""
    values: Floats


def segment_side(width: float) -> int:
    """One that resolves the zeros of a kernel whose widest standard deviation is `width`."""
    return 16 * int(np.clip(np.ceil(width), 4, 16))


def segments_of(planes: Array, known: Mask, side: int) -> Floats:
    """N×C×S×S squares with no missing value, spread over the CHW planes. N may be 0."""
    side = min(side + 1, *planes.shape[1:])
    most = max(min(_MOST_SEGMENTS, _MOST_PIXELS / side**2) ** 0.5, 2)
    starts = (
        np.linspace(0, whole - side, int(min(2 * whole / side - 0.5, most))).astype(int)
        for whole in planes.shape[1:]
    )
    bands = slice(None, None, -(-len(planes) // _MOST_BANDS))
    places = [
        (bands, slice(top, top + side), slice(left, left + side))
        for top, left in itertools.product(*starts)
    ]
    whole = [planes[at] for at in places if side > _SMALLEST_SIDE and known[at].all()]
    return np.array(whole, np.float64).reshape(-1, len(planes[bands]), side, side)


class Periodogram:
    """Welch's estimate of the spectrum of an image's gradient."""

    def __init__(self, segments: Floats) -> None:
        """Of the mean over the channels of `segments_of` an image."""
        segments = segments.mean(1)
        side = segments.shape[1] - 1
        self._size, self._count = (side, side), len(segments)
        hann = np.hanning(side + 2)[1:-1].astype(np.float32)
        differences = np.stack([np.diff(segments, axis=1)[..., 1:], np.diff(segments)[:, 1:]])
        tapered = (differences / (contrast(segments) or 1)).astype(np.float32) * np.outer(
            hann, hann
        )
        measured = power(fft.rfft2(tapered)).sum(0).mean(0) / np.sum(hann**2) ** 2
        # The taper blurs the spectrum, so the model's is blurred alike.
        lags = np.correlate(hann, hann, "full")[side - 1 + offsets(side)] / np.sum(hann**2)
        self._lag_window = fft.ifftshift(np.outer(lags, lags))

        down, right = np.broadcast_arrays(*frequencies(self._size))
        radius, angle = np.hypot(down, right), np.arctan2(down, right)
        # Neighbouring frequencies are correlated, so a fine grid can do without most of them.
        usable = np.flatnonzero(radius > 2.5 / side)
        self._at = usable[:: len(usable) // _MOST_FREQUENCIES + 1]
        radius, angle, self._measured = (a.ravel()[self._at] for a in (radius, angle, measured))
        self._measured += 1e-9
        laplacian = 4 * (np.sin(np.pi * down) ** 2 + np.sin(np.pi * right) ** 2)
        self._laplacian = laplacian.ravel()[self._at]
        self._fall = -((2 * np.pi * radius) ** 2)
        turns = np.cos(2 * angle), np.sin(2 * angle), np.cos(4 * angle)
        self._terms = np.stack([np.ones_like(radius), np.log(10 * radius), self._fall, *turns])

    def fit(self, kernel: Floats, like: Fit | None = None) -> Fit:
        """The likeliest smooth spectra of the scene and the noise, with no leak.

        With `like`, the search starts from that fit, and a leak is allowed.
        """
        passed = self._passed(kernel)
        if like:
            values = like.values.copy()
            values[_LEAK] = max(values[_LEAK], -8)
        else:
            is_strong = passed > 0.3 * passed.max()
            values = _USUAL.copy()
            values[0] = np.log(np.mean(self._measured[is_strong] / passed[is_strong]))
            values[_NOISE] = np.log(np.percentile(self._measured / self._laplacian, 20))
            values[_LEAK] = -50
        return self._fisher_scoring(passed, values)

    def doubt(self, fit: Fit) -> float:
        """The gain in surprise that chance and the scene's own quirks might give another kernel."""
        quirks = max(fit.surprise - 0.6 / self._count, 0)
        pixels: int = self._count * self._size[0] ** 2
        return 1.3e-3 + 40 / pixels + 0.2 * quirks

    def _fisher_scoring(self, passed: Floats, values: Floats) -> Fit:
        best = Fit(np.inf, 0, values)
        start, step = values, np.zeros_like(values)
        for _ in range(_STEPS):
            values = start + step
            values[_BOUNDED] = values[_BOUNDED].clip(0)
            # By einsum, since BLAS would leave threads spinning against the backend's.
            scene = np.exp(np.einsum("t,tf->f", values[:_NOISE], self._terms).clip(-60, 30))
            noise = self._laplacian * np.exp(
                values[_NOISE] + values[_NOISE_COLOUR] * self._fall / 8
            )
            leak = scene * np.exp(values[_LEAK])
            signal = scene * passed + leak
            expected = signal + noise
            ratio, strayed = self._measured / expected, _STIFFNESS @ (values - _USUAL)
            strayed[_LEAK] = 0
            surprise = float(np.mean(ratio - np.log(ratio) - 1) + strayed @ (values - _USUAL) / 2)
            if surprise > best.surprise:
                step = step / 3
                continue
            amplified = passed * (scene / expected) ** 2
            weights = amplified / self._laplacian / amplified.sum()
            unexplained = float(np.sum(weights * (leak + noise))) ** 0.5
            gained, best = best.surprise - surprise, Fit(surprise, unexplained, values)
            if gained < _CONVERGED:
                break
            slopes = (
                np.vstack([self._terms * signal, noise, noise * self._fall / 8, leak]) / expected
            )
            information = np.einsum("af,bf->ab", slopes, slopes) / len(ratio) + _STIFFNESS
            score = np.einsum("af,f->a", slopes, ratio - 1) / len(ratio) - strayed
            for bounded in _BOUNDED:
                if values[bounded] <= 0 and np.linalg.solve(information, score)[bounded] < 0:
                    information[bounded, bounded] = 1e9
            start, step = values, np.linalg.solve(information, score).clip(-2, 2)
        return best

    def _passed(self, kernel: Floats) -> Floats:
        """`|kernel|²` as the periodogram sees it."""
        half = self._size[0] // 2
        cut = tuple(slice(max(n // 2 - half, 0), n // 2 + half) for n in kernel.shape)
        lags = fft.irfft2(power(transfer(kernel[cut], self._size)), self._size)
        return np.asarray(fft.rfft2(lags * self._lag_window).real.ravel()[self._at].clip(1e-8))
