"""Adam, as graph nodes and the scalars that each step feeds them."""

from collections.abc import Iterator
from dataclasses import dataclass

from vble_rt.autodiff.graph import Value, placeholder, sqrt, square
from vble_rt.backends import NEXT

MOMENTS = ("momentum", "energy")


@dataclass(frozen=True)
class Adam:
    momentum_decay: float = 0.6
    energy_decay: float = 0.9
    mean_step: float = 0.9
    log_width_step: float = 0.2
    in_widths: bool = True
    """A step in units of the width suits well and poorly observed coefficients alike."""
    slows: bool = True
    """Whether the steps fall linearly to zero."""

    def schedule(self, steps: int) -> Iterator[dict[str, float]]:
        """The scalar inputs of each step. The blends include the bias correction."""
        decays = dict(zip(MOMENTS, (self.momentum_decay, self.energy_decay), strict=True))
        for done in range(steps):
            pace = 1 - done / steps if self.slows else 1.0
            yield {
                "mean_step": pace * self.mean_step,
                "log_width_step": pace * self.log_width_step,
                **{f"{name}_blend": (1 - d) / (1 - d ** (done + 1)) for name, d in decays.items()},
            }


def update(variable: Value, gradient: Value, size: Value) -> dict[str, Value]:
    """The next value of a placeholder and of its moments."""

    def average(moment: str, sample: Value) -> Value:
        previous = placeholder(f"{variable.name}_{moment}", variable.shape)
        return previous + (sample - previous) * placeholder(f"{moment}_blend")

    momentum, energy = average("momentum", gradient), average("energy", square(gradient))
    name = NEXT + variable.name
    return {
        name: variable - size * momentum / (sqrt(energy) + 1e-8),
        f"{name}_momentum": momentum,
        f"{name}_energy": energy,
    }
