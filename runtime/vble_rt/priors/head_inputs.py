"""The shapes of what a finishing head may read. `finish/` computes the values."""

from vble_rt.priors.estimator_interface import BANDS, COARSENESS

PULLS, TRAITS = 2, 8
NOISE_PLANES = 6 + BANDS

PER_PASS = ("pulls", "cleaned_pull")
"""The inputs that follow the estimate. A prior file has one for each pass."""


def head_input_shapes(channels: int, size: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    planes = dict.fromkeys(("estimate", "cleaned_pull", "unseen"), channels)
    planes |= {"pulls": PULLS * channels, "draft_std": 1, "local_rate": 1}
    shapes: dict[str, tuple[int, ...]] = {name: (1, count, *size) for name, count in planes.items()}
    coarse = [side // COARSENESS for side in size]
    return shapes | {"noise_map": (1, NOISE_PLANES, *coarse), "traits": (1, TRAITS, 1, 1)}
