"""What a prior's noise estimator reads and gives. Stored estimators and heads depend on it."""

HINTS = 2
"""Whether the observation is known to be blurred, and whether it is to be enlarged."""

COARSENESS = 4
"""Levels are given for blocks of this many pixels a side."""

BAND_EDGES = (1 / 48, 1 / 16, 1 / 4, 1.0)
"""In cycles a pixel. A band's level is that of the white noise which is as strong in it."""

BANDS = 2 * (len(BAND_EDGES) - 1)
"""Those of brightness from coarse to fine, then those of colour."""

LEVELS = 3 + BANDS
"""Red, green and blue in the middle band, then the `BANDS`."""

STRIDE = 8
"""The image's sides must be a multiple of this."""

ESTIMATOR_OUTPUTS = ("noise", "noise_std", "noise_levels")
"""The noise in each value, that estimate's standard deviation, and the `LEVELS`."""


def estimator_input_shapes(size: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """`observed` is RGB on the 0-1 scale, with a first guess where `missing` is 1."""
    return {"observed": (1, 3, *size), "missing": (1, 3, *size), "hints": (1, HINTS, 1, 1)}


def estimator_output_shapes(size: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    shapes = (1, 3, *size), (1, 3, *size), (1, LEVELS, *(side // COARSENESS for side in size))
    return dict(zip(ESTIMATOR_OUTPUTS, shapes, strict=True))
