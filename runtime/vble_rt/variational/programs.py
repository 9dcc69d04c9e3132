"""A prior's programs on one backend. Only the step depends on the problem."""

import functools
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vble_rt.autodiff.graph import Value, apply, pad, placeholder
from vble_rt.backends import Backend, Program
from vble_rt.base.arrays import Size
from vble_rt.forward.operators import Operator
from vble_rt.priors.head_inputs import head_input_shapes
from vble_rt.priors.prior import Prior
from vble_rt.variational.method import Method
from vble_rt.variational.step import step

_STEPS_KEPT = 4


class StepKey(NamedTuple):
    method: Method
    latent_shapes: tuple[tuple[int, ...], ...]
    operator: Operator
    channels: int
    cropping: tuple[Size, Size]
    """What to cut before and after the decoded canvas, to leave what the operator reads."""

    def observe(self, canvas: Value) -> Value:
        if canvas.shape[1] != self.channels:
            canvas = apply("ReduceMean", canvas, [1])
        return self.operator(pad(canvas, *np.negative(self.cropping).tolist()))


class Programs:
    def __init__(self, prior: Prior, backend: Backend) -> None:
        self.prior, self.backend = prior, backend
        self.step = functools.lru_cache(_STEPS_KEPT)(
            functools.partial(_compile_step, prior, backend)
        )
        self._rate = placeholder("rate")
        self._size = prior.manifest.canvas_size((256, 256))

    @cached_property
    def encoder(self) -> Program:
        """From `canvas` to `mean` and, where the prior gives it, `width`."""
        return self.backend.compile(self._encoded, any_size=True)

    @cached_property
    def hyperencoder(self) -> Program:
        side = self.prior.encode_side(
            placeholder("latent", self._encoded["mean"].shape), self._rate
        )
        return self.backend.compile({"side": side}, any_size=True)

    @cached_property
    def decoder(self) -> Program:
        canvas = self.prior.decode(placeholder("latent", self._encoded["mean"].shape), self._rate)
        return self.backend.compile({"canvas": canvas}, any_size=True)

    @cached_property
    def head(self) -> list[Program]:
        """One for each pass."""
        shapes = head_input_shapes(self.prior.manifest.channels, self._size)
        feeds = {name: placeholder(name, shape) for name, shape in shapes.items()}
        passes = []
        for index in range(self.prior.manifest.head):
            outputs = self.prior.head_pass(index, feeds)
            passes.append(self.backend.compile(outputs, any_size=True))
            if "remembered" in outputs:
                feeds["memory"] = placeholder("memory", outputs["remembered"].shape)
        return passes

    @cached_property
    def _encoded(self) -> dict[str, Value]:
        canvas = placeholder("canvas", (1, self.prior.manifest.channels, *self._size))
        return self.prior.encode(canvas, self._rate)


def _compile_step(prior: Prior, backend: Backend, key: StepKey) -> Program:
    return backend.compile(step(prior, key.observe, key.method, key.latent_shapes))
