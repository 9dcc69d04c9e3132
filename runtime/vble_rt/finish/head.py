"""Running a prior's finishing head on a draft."""

from typing import Any, NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats
from vble_rt.finish.data_consistency import Pulls
from vble_rt.forward.operators import Operator
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.programs import Programs

# Brighter points, such as stars, would drive a head far outside what it was trained on.
_FAMILIAR_VALUES = (-0.5, 1.5)
FAINT_NOISE = 0.6 / 255  # finer than a head can tell


def exactness(noise: Floats | float) -> Floats:
    """1 for an observation that a head cannot improve on, falling to 0 as its noise grows."""
    return np.asarray(1 / (1 + np.minimum(noise / FAINT_NOISE, 1e3) ** 4), np.float32)


class Turn(NamedTuple):
    """One of the eight flips and transposes of the last two axes, for NumPy or for torch.

    Codes below 4 keep the shape.
    """

    code: int

    def apply(self, planes: Any, library: Any = np) -> Any:
        flipped = library.flip(planes, self._axes)
        return flipped.swapaxes(-1, -2) if self.code & 4 else flipped

    def undo(self, planes: Any, library: Any = np) -> Any:
        return library.flip(planes.swapaxes(-1, -2) if self.code & 4 else planes, self._axes)

    @property
    def _axes(self) -> list[int]:
        return [-axis for axis in (1, 2) if self.code & axis]


def run_head(
    programs: Programs, operator: Operator, draft: Draft, turn: Turn
) -> tuple[Floats, Floats]:
    """The finished scene and its standard deviation. The head sees them turned by `turn`."""
    manifest = programs.prior.manifest
    channels, rows, columns = draft.scene.shape
    spare = np.subtract(manifest.canvas_size((rows, columns)), (rows, columns))
    padding = [(0, 0), *((0, extra) for extra in spare)]

    def coloured(planes: Floats) -> Floats:
        return np.broadcast_to(planes, (*planes.shape[:-3], manifest.channels, rows, columns))

    def canvas(planes: Floats) -> Floats:
        padded = np.pad(planes, padding, mode="edge") if spare.any() else planes
        return np.asarray(turn.apply(padded)[None])

    def scene(output: Floats) -> Floats:
        planes = turn.undo(output[0])[:, :rows, :columns]
        return np.asarray(planes.mean(0, keepdims=True) if len(planes) > channels else planes)

    pulls = Pulls(operator, draft)
    feeds: dict[str, Floats | float] = {
        "draft_std": canvas(draft.std),
        "unseen": canvas(coloured(draft.unseen)),
        "traits": pulls.traits[None, :, None, None],
        "rate": draft.rate,
    }
    estimate = draft.scene
    for program in programs.head:
        pulled = pulls(None if estimate is draft.scene else estimate - draft.scene)
        feeds["pulls"] = canvas(coloured(pulled).reshape(-1, rows, columns))
        del pulled
        shown = estimate.clip(*_FAMILIAR_VALUES)
        feeds["estimate"] = canvas(coloured(shown))
        found = program.run(feeds)
        estimate = estimate + (scene(found["finished"]) - shown)
        if "remembered" in found:
            feeds["memory"] = found["remembered"]
    if operator.scale > 1 and not operator.blurs:
        # Reduction alone is well conditioned, so an exact observation is safe to enforce.
        estimate = estimate + exactness(draft.noise) * pulls(estimate - draft.scene)[-1]
    return estimate, scene(found["std"])
