"""Rewritten graphs against the operators that they stand in for."""

import numpy as np
import pytest

from vble_rt.autodiff.graph import apply, placeholder
from vble_rt.backends import Backend


@pytest.mark.parametrize(
    ("channels", "block", "mode"), [(3, 2, "CRD"), (1, 3, "DCR"), (2, 2, "DCR")]
)
def test_a_pixel_shuffle_takes_any_size(rng, channels, block, mode):
    shuffled = apply(
        "DepthToSpace",
        placeholder("x", (1, channels * block**2, 8, 8)),
        blocksize=block,
        mode=mode.encode(),
    )
    program = Backend("onnxruntime").compile({"y": shuffled}, any_size=True)
    expected = rng.standard_normal((2, channels, 5 * block, 7 * block), np.float32)
    phases = [expected[..., row::block, column::block] for row, column in np.ndindex(block, block)]
    stacked = np.stack(phases, 2 if mode == "CRD" else 1).reshape(2, -1, 5, 7)
    np.testing.assert_array_equal(program.run({"x": stacked})["y"], expected)
