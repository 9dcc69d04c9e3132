"""Running a prior's finishing head on drafts. Training runs this same loop, in torch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vble_rt.base.arrays import Floats, single
from vble_rt.finish.data_consistency import Library, Pulls
from vble_rt.finish.local_noise import LocalNoise, coarse_places
from vble_rt.observation.problem import Problem
from vble_rt.variational.decoded_moments import Draft
from vble_rt.variational.programs import Programs

# From NCHW inputs to `finished`, and `remembered` or, in the last pass, `std`.
Pass = Callable[[Mapping[str, Any]], Mapping[str, Any]]

# Brighter points, such as stars, would drive a head far outside what it was trained on.
_FAMILIAR_VALUES = (-0.5, 1.5)
FAINT_NOISE = 0.6 / 255  # finer than a head can tell


def exactness(noise: Floats | float) -> Floats:
    """1 for an observation that a head cannot improve on, falling to 0 as its noise grows."""
    return single(1 / (1 + np.minimum(noise / FAINT_NOISE, 1e3) ** 4))


class Turn(NamedTuple):
    """One of the eight flips and transposes of the last two axes, for NumPy or for torch.

    Codes below 4 keep the shape.
    """

    code: int

    def apply(self, planes: Any, arrays: Any = np) -> Any:
        flipped = arrays.flip(planes, self._axes) if self._axes else planes
        return flipped.swapaxes(-1, -2) if self.code & 4 else flipped

    def undo(self, planes: Any, arrays: Any = np) -> Any:
        planes = planes.swapaxes(-1, -2) if self.code & 4 else planes
        return arrays.flip(planes, self._axes) if self._axes else planes

    @property
    def _axes(self) -> list[int]:
        return [-axis for axis in (1, 2) if self.code & axis]


class HeadView:
    """One draft as a head sees it: with the prior's channels, padded to a canvas, and turned."""

    def __init__(
        self,
        problem: Problem,
        draft: Draft,
        canvas: tuple[int, ...],
        turn: Turn,
        library: Library = Library(),  # noqa: B008
    ) -> None:
        """`canvas` is a CHW shape."""
        self._canvas, self._turn, self._arrays = canvas, turn, library.arrays
        noise, operator, convert = LocalNoise(problem), problem.operator, library.convert
        self.start, self.pulls = convert(draft.scene), Pulls(problem, draft, noise, library)
        ratio, widening = (
            operator.spread(planes) if problem.noise.varies else planes
            for planes in (noise.ratio, noise.widening)
        )
        self.widening = convert(widening)
        rate = np.broadcast_to(draft.rate / ratio, (1, *draft.scene.shape[1:]))
        axes = zip(canvas[1:], operator.margins[0], problem.known.shape[1:], strict=True)
        places = [coarse_places(side, before, operator.scale, n) for side, before, n in axes]
        self.guides = {
            "draft_std": self._placed(convert(draft.std)),
            "unseen": self.shown(convert(draft.unseen)),
            "local_rate": self._placed(convert(rate)),
            "noise_map": turn.apply(convert(noise.description(*places)), self._arrays),
            "traits": convert(self.pulls.traits[:, None, None]),
        }

    def pulling(self, estimate: Any) -> dict[str, Any]:
        pulls, cleaned = self.pulls(None if estimate is self.start else estimate - self.start)
        if cleaned is None:
            cleaned = self._arrays.zeros_like(self.start)
        return {"pulls": self.shown(pulls), "cleaned_pull": self.shown(cleaned)}

    def shown(self, planes: Any) -> Any:
        """One CHW scene, or a stack of them, whose channels are then joined."""
        size = planes.shape[-2:]
        coloured = self._arrays.broadcast_to(planes, (*planes.shape[:-3], self._canvas[0], *size))
        return self._placed(coloured.reshape(-1, *size))

    def scene(self, output: Any) -> Any:
        """The inverse of `shown`."""
        channels, rows, columns = self.start.shape
        planes = self._turn.undo(output, self._arrays)[:, :rows, :columns]
        return planes.mean(0)[None] if len(planes) > channels else planes

    def _placed(self, planes: Any) -> Any:
        for axis in (1, 2):
            if spare := self._canvas[axis] - planes.shape[axis]:
                edge = planes[:, -1:] if axis == 1 else planes[:, :, -1:]
                shape = [spare if n == axis else side for n, side in enumerate(edge.shape)]
                planes = self._arrays.concatenate(
                    [planes, self._arrays.broadcast_to(edge, shape)], axis
                )
        return self._turn.apply(planes, self._arrays)


def run_passes(
    passes: Sequence[Pass], views: Sequence[HeadView], arrays: Any = np
) -> list[tuple[Any, Any]]:
    """Each view's finished scene and its standard deviation. They run as one batch."""

    def batch(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {name: arrays.stack([item[name] for item in items]) for name in items[0]}

    feeds, estimates = batch([view.guides for view in views]), [view.start for view in views]
    for one_pass in passes:
        familiar = [estimate.clip(*_FAMILIAR_VALUES) for estimate in estimates]
        feeds |= batch(
            [
                {"estimate": view.shown(shown), **view.pulling(estimate)}
                for view, estimate, shown in zip(views, estimates, familiar, strict=True)
            ]
        )
        found = one_pass(feeds)
        estimates = [
            estimate + (view.scene(output) - shown)
            for view, estimate, output, shown in zip(
                views, estimates, found["finished"], familiar, strict=True
            )
        ]
        feeds["memory"] = found.get("remembered")
    stds = [view.scene(std) * view.widening for view, std in zip(views, found["std"], strict=True)]
    return list(zip(estimates, stds, strict=True))


def run_head(
    programs: Programs, problem: Problem, draft: Draft, turn: Turn
) -> tuple[Floats, Floats]:
    """The finished scene and its standard deviation. The head sees them turned by `turn`."""
    manifest, operator = programs.prior.manifest, problem.operator
    canvas = manifest.channels, *manifest.canvas_size(draft.scene.shape[1:])
    view = HeadView(problem, draft, canvas, turn)
    ((scene, std),) = run_passes([program.run for program in programs.head], [view])
    if operator.scale > 1 and not operator.blurs:
        # Reduction alone is well conditioned, so an exact observation is safe to enforce.
        scene = scene + exactness(problem.noise.typical) * view.pulls(scene - draft.scene)[0][-1]
    return scene, std
