"""What a prior file says about itself, as JSON in the ONNX metadata."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass

METADATA_KEY = "vble_rt.manifest"
FORMAT_VERSION = 2  # each is a superset of those before it

# The standard deviation of the noise that each family adds to a latent during training.
TRAINING_WIDTHS = {"gaussian": 1.0, "uniform": 1 / math.sqrt(12)}

MOST_HEAD_PASSES = 16


@dataclass(frozen=True)
class Calibration:
    """Settings that are measured: the first three by `vble-rt calibrate`, the last at export."""

    prior_weight: float = 0.8
    """λ. Below the ELBO's 1, as independent coefficients smooth more than the true posterior."""
    rate_factor: float = 1.0
    """Multiplies the rate that is chosen for the problem."""
    std_scale: float = 1.0
    model_error: float = 1.5 / 255
    """What the decoder cannot express, as a standard deviation. It is the floor on σ."""


@dataclass(frozen=True)
class Manifest:
    name: str
    stride: int
    """Image sides must be a multiple of this."""
    channels: int
    family: str
    """The posterior family that the model was trained with."""
    margin: int
    """Pixels next to a tile's cut edge that the cut disturbs."""
    rates: tuple[float, float] | None = None
    """The range of the graph's input `rate`; None for a model with one rate."""
    head: int = 0
    """The passes of the finishing head; 0 for a prior without one."""
    calibration: Calibration = Calibration()

    def __post_init__(self) -> None:
        sound = {
            "name": isinstance(self.name, str) and self.name.isprintable(),
            "stride": isinstance(self.stride, int) and 1 <= self.stride <= 256,
            "channels": self.channels in (1, 3),
            "family": self.family in TRAINING_WIDTHS,
            "margin": isinstance(self.margin, int) and 0 <= self.margin <= 256,
            "head": isinstance(self.head, int) and 0 <= self.head <= MOST_HEAD_PASSES,
            "calibration": all(0 < factor < math.inf for factor in astuple(self.calibration)),
            "rates": self.rates is None
            or (len(self.rates) == 2 and 0 < self.rates[0] <= self.rates[1] < math.inf),
        }
        for name, is_sound in sound.items():
            if not is_sound:
                raise ValueError(f"the manifest's {name} cannot be {getattr(self, name)!r}")

    def canvas_size(self, size: Iterable[int]) -> tuple[int, ...]:
        """The smallest size that holds `size` and that the graph takes."""
        return tuple(max(-(-int(side) // self.stride), 2) * self.stride for side in size)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)})

    @staticmethod
    def from_json(text: str) -> Manifest:
        try:
            fields = dict(json.loads(text))
            if (version := fields.pop("format")) not in range(1, FORMAT_VERSION + 1):
                raise ValueError(
                    f"it has format {version} and this vble-rt reads up to {FORMAT_VERSION}; "
                    "upgrade vble-rt"
                )
            if fields.get("rates"):
                fields["rates"] = tuple(fields["rates"])
            fields["calibration"] = Calibration(**fields.get("calibration") or {})
            return Manifest(**fields)
        except (json.JSONDecodeError, LookupError, TypeError, RecursionError) as error:
            raise ValueError(f"the manifest is damaged ({error})") from None
