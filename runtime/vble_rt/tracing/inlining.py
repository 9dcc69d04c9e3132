"""A backend whose programs, given traced arrays, add their own graph to the trace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vble_rt.autodiff.graph import Node, Value, connect, nodes_behind, placeholders_behind
from vble_rt.backends import Backend, Feeds, Program
from vble_rt.backends.int8 import in_portable_int8
from vble_rt.backends.program import Buffers
from vble_rt.backends.rewriting import for_cpu
from vble_rt.tracing.traced import Traced, value_of


@dataclass(frozen=True)
class InliningBackend(Backend):
    def compile(self, outputs: Mapping[str, Value], any_size: bool = False) -> Program:
        graph = in_portable_int8(outputs) if self.int8 else outputs
        return _Inlined(graph, lambda: Backend.compile(self, outputs, any_size))


class _Inlined(Program):
    """A buffer is a list of one array, so the usual loop unrolls itself."""

    def __init__(self, outputs: Mapping[str, Value], compile: Callable[[], Program]) -> None:
        super().__init__(outputs, None)
        self._compile, self._results = compile, list(for_cpu(outputs).values())

    @cached_property
    def _compiled(self) -> Program:
        return self._compile()

    def _on_device(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return work(*arguments)

    def _arrays(self, feeds: Feeds) -> dict[str, Any]:
        return {name: feed for name, feed in feeds.items() if name in self._inputs}

    def _run(self, arrays: Mapping[str, Any]) -> list[Any]:
        if not any(isinstance(array, Traced) for array in arrays.values()):
            return list(self._compiled.run(arrays).values())
        copies: dict[Value | None, Value] = {
            one: value_of(arrays[one.name]) for one in placeholders_behind(self._results)
        }
        for node in nodes_behind(self._results):
            copy = Node(node.operator, [copies.get(v, v) for v in node.inputs], node.attributes)
            copies.update(zip(node.outputs, connect(copy, len(node.outputs)), strict=True))
        return [Traced(copies.get(value, value)) for value in self._results]

    def _allocate(self, shape: tuple[int, ...]) -> list[Any]:
        return [None]

    def _write(self, buffer: list[Any], array: Any) -> None:
        buffer[0] = array

    def _read(self, buffer: list[Any]) -> Any:
        return buffer[0]

    def _bind(self, inputs: Buffers, outputs: Buffers) -> Callable[[], object]:
        def run() -> None:
            found = self._run({name: buffer[0] for name, buffer in inputs.items()})
            for name, result in zip(self._outputs, found, strict=True):
                outputs[name][0] = result

        return run
