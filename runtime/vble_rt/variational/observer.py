"""The operator and its adjoint on arrays, through the graphs that the step uses too."""

from functools import cached_property

import numpy as np

from vble_rt.base.arrays import Array, Floats, Mask
from vble_rt.forward.operators import Operator
from vble_rt.variational.canvas import View, extended
from vble_rt.variational.programs import Programs


class Observer:
    """For one CHW shape of observation."""

    def __init__(
        self, programs: Programs, operator: Operator, shape: tuple[int, int, int], view: View
    ) -> None:
        self._programs, self._operator, self._shape = programs, operator, shape
        self._view = view._replace(shift=(0, 0))

    def observe(self, scene: Floats) -> Floats:
        """`A x`"""
        if not self._operator.filters:
            return scene.copy()
        scenes = extended(scene[None], self._view.operator.scene_size(self._view.size))
        found = self._programs.forward(self._view).run({"scene": scenes, **self._operator.feeds})
        return found["observed"][0, :, : self._shape[1], : self._shape[2]]

    def back_project(self, weights: Array) -> Floats:
        """`Aᵀ w`"""
        if not self._operator.filters:
            return weights.astype(np.float32)
        feeds = {"weights": extended(weights[None], self._view.size), **self._operator.feeds}
        rows, columns = self._operator.scene_size(self._shape[1:])
        return self._programs.adjoint(self._view).run(feeds)["scene"][0, :, :rows, :columns]

    def unseen(self, known: Mask) -> Floats:
        """For each value of the scene, the share of its light that reaches no known pixel."""
        return self._unseen_in_full if known.all() else self._unseen_through(known)

    def _unseen_through(self, known: Mask) -> Floats:
        return (1 - self.back_project(known) * self._operator.scale**2).clip(0, 1)

    @cached_property
    def _unseen_in_full(self) -> Floats:
        return self._unseen_through(np.ones(self._shape, bool))
