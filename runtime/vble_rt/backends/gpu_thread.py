"""The one thread in which all GPU work runs.

ONNX Runtime keeps captured graphs by thread, and a capture fails if another thread uses CUDA,
even only to free memory.
"""

import atexit
import functools
import os
import queue
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

_Outcome = TypeVar("_Outcome")

# Unlike an executor's, this queue takes jobs from a finaliser, which may interrupt any code.
_jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
_starting = threading.Lock()


def call(work: Callable[..., _Outcome], *arguments: Any) -> _Outcome:
    with _starting:
        _start()
    outcome: Future[_Outcome] = Future()
    # In a list that the job empties, so that the thread holds nothing once the caller goes on.
    _jobs.put(functools.partial(_settle, outcome, [functools.partial(work, *arguments)]))
    return outcome.result()


def discard(holdings: dict[str, Any]) -> None:
    """Empty `holdings`, and destroy what it held in the GPU's thread."""
    held = holdings.copy()
    holdings.clear()
    _jobs.put(held.clear)


def _settle(outcome: Future[_Outcome], work: list[Callable[[], _Outcome]]) -> None:
    try:
        outcome.set_result(work.pop()())
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # their variables may hold GPU memory
        outcome.set_exception(error)


@functools.cache
def _start() -> None:
    def serve() -> None:
        while True:
            _jobs.get()()

    threading.Thread(target=serve, name="vble-rt-gpu", daemon=True).start()
    atexit.register(call, lambda: None)  # let the jobs end before the interpreter does


def _after_fork() -> None:
    """A child has no such thread, and must not do its parent's jobs."""
    global _jobs, _starting
    _jobs, _starting = queue.SimpleQueue(), threading.Lock()
    _start.cache_clear()
    atexit.unregister(call)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
