"""What the solver is given: a window of an observation, on the 0-1 scale that priors work on."""

from dataclasses import dataclass

from vble_rt.base.arrays import Floats, Mask
from vble_rt.forward.noise import Noise
from vble_rt.forward.operators import Operator


@dataclass(frozen=True)
class Problem:
    """`observed = operator(scene) + noise` where `known`, for a grey or RGB scene."""

    observed: Floats
    """CHW, with a first guess where not known."""
    known: Mask
    operator: Operator
    noise: Noise
