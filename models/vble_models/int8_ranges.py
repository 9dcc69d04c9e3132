"""Measuring the ranges that the inner convolutions of a head and an estimator need for int8."""

import collections
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import cast

import numpy as np

from vble_models.cases import solved_case
from vble_models.scenes import Images
from vble_rt.autodiff.graph import Value, nodes_behind
from vble_rt.backends import Backend, Feeds, Program
from vble_rt.backends.int8 import INT8_MARK
from vble_rt.base.arrays import Floats
from vble_rt.finish.head import Turn, run_head
from vble_rt.priors.prior import Prior
from vble_rt.variational.programs import Programs

_TAIL = 1e-5  # the share of values that a range may cut off, at each end
_KEPT_VALUES = 20_000  # of each tensor, for each case


def with_int8_ranges(prior: Prior, images: Images, cases: int) -> Prior:
    """The first and last layers stay in float32, since they carry the image itself."""
    inner = {value: name for name, value in prior.graph.weights.items() if ".body." in name}
    backend = _Watching(watched=inner)
    programs = Programs(prior, backend)
    for number in range(cases):
        case = solved_case(programs, images, np.random.default_rng([2, number]))
        if prior.manifest.head:
            run_head(programs, case.problem, case.draft, Turn(0))
    ranges: dict[str, list[float]] = collections.defaultdict(list)
    for (name, _), seen in backend.seen.items():
        low, high = np.quantile(np.concatenate(seen), [_TAIL, 1 - _TAIL]).tolist()
        ranges[name] += [round(min(low, 0), 4), round(max(high, 1e-3), 4)]
    return prior.marked(INT8_MARK, {name: json.dumps(one) for name, one in ranges.items()})


@dataclass(frozen=True)
class _Watching(Backend):
    """Its programs keep a sample of what goes in and out of the convolutions with some weights."""

    watched: Mapping[Value, str] = field(default_factory=dict, compare=False)
    seen: dict[tuple[str, int], list[Floats]] = field(default_factory=dict, compare=False)

    def compile(self, outputs: Mapping[str, Value], any_size: bool = False) -> Program:
        nodes = nodes_behind(outputs.values())
        rectified = {node.input(0): node.outputs[0] for node in nodes if node.operator == "Relu"}
        tensors = {
            (self.watched[node.input(1)], side): tensor
            for node in nodes
            if node.operator == "Conv"
            and node.input(1) in self.watched
            and node.input(0).shape[2:] != (1, 1)
            for side, tensor in enumerate(
                [node.input(0), rectified.get(node.outputs[0], node.outputs[0])]
            )
        }
        program = super().compile({**outputs, **{str(k): v for k, v in tensors.items()}}, any_size)
        rng = np.random.default_rng(0)

        def run(feeds: Feeds) -> dict[str, Floats]:
            found = program.run(feeds)
            for key in tensors:
                self.seen.setdefault(key, []).append(
                    rng.choice(found[str(key)].ravel(), _KEPT_VALUES)
                )
            return found

        return cast("Program", SimpleNamespace(run=run)) if tensors else program
