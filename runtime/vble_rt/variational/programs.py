"""A prior's programs on one backend. None depends on a kernel's values, a mask or the noise."""

import functools
from functools import cached_property

from vble_rt.autodiff.graph import Value, placeholder, total
from vble_rt.autodiff.reverse import gradients
from vble_rt.backends import Backend, Program
from vble_rt.forward.likelihoods.gaussian import Likelihood
from vble_rt.priors.estimator_interface import estimator_input_shapes
from vble_rt.priors.head_inputs import head_input_shapes
from vble_rt.priors.prior import Prior
from vble_rt.variational.canvas import View
from vble_rt.variational.method import Method
from vble_rt.variational.step import step


class Programs:
    def __init__(self, prior: Prior, backend: Backend, views_kept: int = 4) -> None:
        self.prior, self.backend = prior, backend
        kept = functools.lru_cache(views_kept)
        self.step = kept(functools.partial(_compile_step, prior, backend))
        self.forward = kept(functools.partial(_compile_forward, backend))
        self.adjoint = kept(functools.partial(_compile_adjoint, backend))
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
    def estimator(self) -> Program:
        shapes = estimator_input_shapes((256, 256))
        feeds = {name: placeholder(name, shape) for name, shape in shapes.items()}
        return self.backend.compile(self.prior.estimate_noise(feeds), any_size=True)

    @cached_property
    def _encoded(self) -> dict[str, Value]:
        canvas = placeholder("canvas", (1, self.prior.manifest.channels, *self._size))
        return self.prior.encode(canvas, self._rate)


def _compile_step(
    prior: Prior,
    backend: Backend,
    method: Method,
    shapes: tuple[tuple[int, ...], ...],
    view: View,
    likelihood: type[Likelihood],
) -> Program:
    return backend.compile(step(prior, view.__call__, method, shapes, likelihood))


def _compile_forward(backend: Backend, view: View) -> Program:
    return backend.compile({"observed": view(_scene(view))})


def _compile_adjoint(backend: Backend, view: View) -> Program:
    scene = _scene(view)
    observed = view(scene)
    weighted = total(observed * placeholder("weights", observed.shape))
    return backend.compile({"scene": gradients(weighted, [scene])[0]})


def _scene(view: View) -> Value:
    return placeholder("scene", (1, view.channels, *view.operator.scene_size(view.size)))
