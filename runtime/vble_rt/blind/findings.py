"""What was found out about an image's blur."""

from typing import NamedTuple

from vble_rt.base.arrays import Floats
from vble_rt.blind.doubt import Doubt


class Findings(NamedTuple):
    kernel: Floats
    doubt: Doubt = Doubt()
    notes: tuple[str, ...] = ()
