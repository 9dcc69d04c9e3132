"""A compiled graph, and the one loop that every library and device runs."""

from __future__ import annotations

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vble_rt.autodiff.graph import Value, placeholders_behind
from vble_rt.backends import gpu_thread
from vble_rt.backends.errors import DeviceError, explained
from vble_rt.base.arrays import Floats
from vble_rt.base.workers import stop_if_unwanted

# The output "next_x" of a looped graph is the input "x" of its next run.
NEXT = "next_"

Feeds = Mapping[str, Floats | float]
Buffers = Mapping[str, Any]

_Outcome = TypeVar("_Outcome")


class _Rig(NamedTuple):
    """Buffers that never move, as a CUDA graph needs, and the runs that are bound to them.

    Binding an output to its own input's buffer is not safe, so two sets of state take turns.
    """

    inputs: Buffers
    states: tuple[Buffers, Buffers]
    runs: tuple[Callable[[], object], Callable[[], object]]


class Program(ABC):
    """Feeds that the graph does not read are ignored. Safe to share between threads."""

    def __init__(self, outputs: Mapping[str, Value], gpu: int | None) -> None:
        self._gpu = gpu
        self._inputs = {item.name: item.shape for item in placeholders_behind(outputs.values())}
        self._outputs = list(outputs)
        self._loops = all(name.startswith(NEXT) for name in outputs)
        self._idle_rigs: list[_Rig] = []

    def __del__(self) -> None:
        if vars(self).get("_gpu") is not None:
            gpu_thread.discard(vars(self))

    def run(self, feeds: Feeds) -> dict[str, Floats]:
        results = self._on_device(self._run, self._arrays(feeds))
        return dict(zip(self._outputs, results, strict=True))

    def loop(self, state: Feeds, fixed: Feeds, steps: Iterable[Feeds]) -> dict[str, Floats]:
        """Run once for each item of `steps`, carrying `state`, and return the last state."""
        try:
            rig = self._idle_rigs.pop()
        except IndexError:
            rig = self._on_device(self._rig)
        try:
            current = 0
            self._on_device(self._fill, {**rig.inputs, **rig.states[0]}, {**fixed, **state})
            for feeds in steps:
                self._on_device(self._step, rig, current, feeds)
                current = 1 - current
            return {k: self._on_device(self._read, one) for k, one in rig.states[current].items()}
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # they would outlast the program
            raise
        finally:
            if self._gpu is not None:  # on a CPU a new one is cheap, and the head needs the memory
                self._idle_rigs.append(rig)
            del rig

    def _rig(self) -> _Rig:
        carried = {name.removeprefix(NEXT) for name in self._outputs}
        inputs, first, second = (
            {name: self._allocate(self._inputs[name]) for name in names}
            for names in (self._inputs.keys() - carried, carried, carried)
        )
        forth, back = (
            self._bind({**inputs, **source}, {NEXT + name: target[name] for name in target})
            for source, target in ((first, second), (second, first))
        )
        return _Rig(inputs, (first, second), (forth, back))

    def _step(self, rig: _Rig, current: int, feeds: Feeds) -> None:
        self._fill(rig.inputs, feeds)
        rig.runs[current]()

    def _fill(self, buffers: Buffers, feeds: Feeds) -> None:
        for name, array in self._arrays(feeds).items():
            self._write(buffers[name], array)

    def _arrays(self, feeds: Feeds) -> dict[str, Floats]:
        # ONNX Runtime 1.23 copies an array's bytes with no regard for its type or strides.
        return {
            name: np.asarray(feed, np.float32, order="C")
            for name, feed in feeds.items()
            if name in self._inputs
        }

    def _on_device(self, work: Callable[..., _Outcome], *arguments: Any) -> _Outcome:
        stop_if_unwanted()
        try:
            if self._gpu is None:
                return work(*arguments)
            return gpu_thread.call(work, *arguments)
        except (DeviceError, MemoryError):
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no closer common base
            raise explained(error, self._gpu) from error

    @abstractmethod
    def _run(self, arrays: Mapping[str, Floats]) -> list[Floats]: ...

    @abstractmethod
    def _allocate(self, shape: tuple[int, ...]) -> Any: ...

    @abstractmethod
    def _write(self, buffer: Any, array: Floats) -> None: ...

    @abstractmethod
    def _read(self, buffer: Any) -> Floats:
        """A copy, on the host."""

    @abstractmethod
    def _bind(self, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
        """A function that computes `outputs` from what `inputs` hold when it is called."""
