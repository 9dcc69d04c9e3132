"""Where a tile lies on the canvas that the prior decodes.

The *frame* is what the user gets back, the *scene* adds the margins that the operator reads, and
the *canvas* pads the scene to a size that the prior takes.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vble_rt.autodiff.graph import Value, apply, pad
from vble_rt.base.arrays import Array, Floats, Size
from vble_rt.forward.operators import KERNEL_SIZE_STEP, Operator
from vble_rt.priors.manifest import Manifest


class View(NamedTuple):
    """How a graph observes a canvas. Problems with equal views share their compiled graphs."""

    operator: Operator
    """Blank: the kernel is an input."""
    channels: int
    size: Size
    """Of the observation, padded."""
    shift: Size

    def __call__(self, canvas: Value) -> Value:
        if canvas.shape[1] != self.channels:
            canvas = apply("ReduceMean", canvas, [1])
        after = np.add(self.operator.scene_size(self.size), self.shift) - canvas.shape[2:]
        scene = pad(canvas, np.negative(self.shift).tolist(), after.tolist())
        return self.operator(scene, kernel_is_input=True)


class Canvas:
    """For one operator and one CHW shape of observation, with `shift` pixels before the scene."""

    def __init__(
        self, manifest: Manifest, operator: Operator, shape: tuple[int, int, int], shift: Size
    ) -> None:
        self._prior_channels = manifest.channels
        self._scene_size = operator.scene_size(shape[1:])
        room = np.subtract(manifest.canvas_size(np.add(self._scene_size, shift)), shift)
        self._spare = room - self._scene_size
        blank, (rows, columns) = operator.blank, shape[1:]
        if operator.boundary == "unknown":
            # Pad with unobserved pixels, so that all sizes and kernels on this canvas share a view.
            # A blank kernel's added zeros may reach past the canvas.
            room += KERNEL_SIZE_STEP * operator.blurs
            rows, columns = ((room - np.sum(blank.margins, 0)) // operator.scale).tolist()
        self.view = View(blank, shape[0], (rows, columns), shift)

    def around(self, scenes: Iterable[Floats]) -> Floats:
        """NCHW canvases, in the prior's channels, that continue the scenes by reflection."""
        padding = [(0, 0), (0, 0), *zip(self.view.shift, self._spare, strict=True)]
        canvases = np.pad(np.stack(list(scenes)), padding, mode="symmetric")
        copies = self._prior_channels // self.view.channels
        return canvases.repeat(copies, 1) if copies > 1 else canvases

    def scenes(self, canvases: Floats) -> Floats:
        """Undo `around`."""
        (top, left), (rows, columns) = self.view.shift, self._scene_size
        scenes = canvases[..., top : top + rows, left : left + columns]
        return scenes if scenes.shape[1] == self.view.channels else scenes.mean(1, keepdims=True)

    def padded(self, observations: Iterable[Array]) -> Array:
        """CHW planes on the observation's grid, as one batch of the view's size."""
        return extended(np.stack(list(observations)), self.view.size)


def extended(batch: Array, size: Size) -> Array:
    """NCHW, with zeros after each side up to `size`."""
    return np.pad(batch, [(0, 0), (0, 0), *((0, n) for n in np.subtract(size, batch.shape[2:]))])
