"""Finishing a draft whose noise varies, with a head that knows one level at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vble_rt.base.arrays import Floats, smooth
from vble_rt.forward.noise import Noise
from vble_rt.observation.problem import Problem
from vble_rt.priors.manifest import Manifest
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.settings import rate_for

_RUNGS = range(-3, 4)  # octaves from the typical level
_FAINTEST = 1 / 255
_BORROWED = 0.6  # how far a colour's level moves towards the mean of all


def rungs(draft: Draft, problem: Problem, manifest: Manifest) -> Iterator[tuple[Draft, Floats]]:
    """The draft as at each level that occurs, and that level's share of each value of the scene."""
    if not problem.noise.varies:
        yield draft, np.ones((), np.float32)
        return
    typical = max(problem.noise.typical, _FAINTEST)
    variances = np.broadcast_to(np.maximum(problem.noise.levels, _FAINTEST) ** 2, draft.known.shape)
    # A pixel is restored from its neighbours too, so it is their precision that counts.
    seen = draft.known + np.float32(1e-6)
    octaves = np.log2(smooth(seen, 2) / smooth(seen / variances, 2) / typical**2) / 2
    if problem.operator.filters:  # the detail that they took comes from the other colours too
        octaves += (np.log2(np.mean(2**octaves, 0)) - octaves) * _BORROWED
    octaves = problem.operator.spread(octaves.clip(_RUNGS[0], _RUNGS[-1]))
    for rung in _RUNGS:
        share = np.maximum(1 - np.abs(octaves - rung), 0)
        if share.any():
            level = typical * 2.0**rung
            # Values that are noisier than the rung's own range pull less.
            trust = np.minimum(2 * level**2 / variances, 1)
            weighted = {"residual": draft.residual * trust, "known": draft.known * trust}
            even = replace(problem, noise=Noise.even(level))
            ratio = rate_for(even, manifest) / rate_for(problem, manifest)
            rate = float(np.clip(draft.rate * ratio, *manifest.rates or (1, 1)))
            yield replace(draft, noise=level, rate=rate, **weighted), share
