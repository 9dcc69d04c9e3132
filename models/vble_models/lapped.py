"""The orthogonal lapped transform that the autoencoder's linear path starts from."""

import math

import numpy as np
import torch
from scipy.fft import dct

from vble_rt.base.arrays import Array

BLOCK = 8
_CHROMA_PENALTY = 1.5  # a chroma frequency ranks with a luma frequency this much higher


def lapped_basis(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`count` RGB filters of 16×16, from coarse to fine, and each one's typical response.

    All 64 luma filters are kept, and the coarsest chroma filters make up the rest.
    """
    rows = _lapped_rows()
    opponents = dct(np.eye(3), norm="ortho", axis=0)
    coarse_first = sorted(np.ndindex(BLOCK, BLOCK), key=lambda pair: math.hypot(*pair))
    chroma = coarse_first[: (count - BLOCK**2) // 2]
    kept = [(0, *pair) for pair in coarse_first] + [(c, *pair) for c in (1, 2) for pair in chroma]
    kept.sort(key=lambda item: math.hypot(*item[1:]) * (_CHROMA_PENALTY if item[0] else 1))
    filters = [np.einsum("c,h,w->chw", opponents[c], rows[u], rows[v]) for c, u, v in kept]
    responses = [(14 / math.hypot(u, v) if u or v else 60) * (0.35 if c else 1) for c, u, v in kept]
    return torch.tensor(np.stack(filters), dtype=torch.float32), torch.tensor(responses)


def _lapped_rows() -> Array:
    """A DCT behind an orthogonal filter across each block edge (Tran, Liang and Tu, 2003)."""
    identity = np.eye(BLOCK // 2)
    flip, zeros = identity[::-1], np.zeros_like(identity)
    butterfly = np.block([[identity, flip], [flip, -identity]]) / math.sqrt(2)
    second, fourth = (dct(identity, type=kind, norm="ortho", axis=0) for kind in (2, 4))
    rotation = np.block([[identity, zeros], [zeros, flip @ second.T @ fourth @ flip]])
    left, right = np.split(butterfly @ rotation @ butterfly, 2)
    across_edges = np.block([[right, zeros, zeros], [zeros, zeros, left]])
    return np.asarray(dct(np.eye(BLOCK), norm="ortho", axis=0) @ across_edges)
