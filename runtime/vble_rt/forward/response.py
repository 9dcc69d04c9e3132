"""The sRGB curve (IEC 61966-2-1), between the light that a lens blurs and the stored values.

Each direction is written once, for arrays and for graph values. Both go on past black and white.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from vble_rt.autodiff.graph import Value, apply

RESPONSES = ("auto", "linear", "srgb")

_SLOPE, _KNEE, _GAMMA, _LIFT = 12.92, 0.04045, 2.4, 0.055

Planes = TypeVar("Planes", bound=Any)  # an array or a graph value


class Srgb(NamedTuple):
    """For stored values that run from `black` to `white`. Light runs from 0 to 1."""

    black: Any
    white: Any

    def to_light(self, stored: Planes) -> Planes:
        unit = (stored - self.black) / (self.white - self.black)
        above = _at_least(unit, _KNEE)
        light: Planes = _power((above + _LIFT) / (1 + _LIFT), _GAMMA) + (unit - above) / _SLOPE
        return light

    def to_stored(self, light: Planes) -> Planes:
        above = _at_least(light, _KNEE / _SLOPE)
        unit = _power(above, 1 / _GAMMA) * (1 + _LIFT) - _LIFT + (light - above) * _SLOPE
        stored: Planes = unit * (self.white - self.black) + self.black
        return stored


def _at_least(values: Any, least: float) -> Any:
    return apply("Max", values, least) if isinstance(values, Value) else np.maximum(values, least)


def _power(values: Any, exponent: float) -> Any:
    return apply("Pow", values, exponent) if isinstance(values, Value) else values**exponent
