"""Names for the array types used throughout, and a few small tools for them."""

from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Size = tuple[int, int]

_ENOUGH_VALUES = 250_000


def thinned(values: Array) -> Array:
    """An even sample of a flat array, enough for its quantiles."""
    return values[:: len(values) // _ENOUGH_VALUES | 1].astype(np.float64)


def percentiles(values: Any, ranks: list[float], where: Mask | None = None) -> Floats:
    """Of an even sample of the values, or of those `where` a mask is true."""
    if is_traced(values):
        return cast(Floats, values.percentiles(ranks, where))
    sample = thinned(values.ravel() if where is None else values[where])
    return np.percentile(sample, ranks, method="inverted_cdf")


def is_traced(values: object) -> bool:
    """Whether these stand in for values that are not known yet, as while a file is frozen."""
    return hasattr(values, "__array_function__") and not isinstance(values, np.ndarray)


def number(value: Any) -> float:
    """As `float`, which lets a traced value through."""
    return cast(float, value) if is_traced(value) else float(value)


def single(values: Any) -> Floats:
    """As float32, so that a number does not promote the arrays that it meets."""
    return cast(Floats, values) if is_traced(values) else np.asarray(values, np.float32)


def unmasked(values: Array) -> Array:
    """A plain array, with NaN for what a masked one hides."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.nan, values.data)
    return values


def smooth(
    planes: Floats, passes: int, edges: Literal["symmetric", "reflect"] = "symmetric"
) -> Floats:
    """Binomial smoothing of CHW planes, with a variance of `passes / 2` square pixels."""
    planes = np.pad(planes, [(0, 0), (passes, passes), (passes, passes)], edges)
    for _ in range(passes):
        rows: Array = planes[:, :-2] + planes[:, 2:] + 2 * planes[:, 1:-1]
        planes = (rows[..., :-2] + rows[..., 2:] + 2 * rows[..., 1:-1]) / 16
    return planes
