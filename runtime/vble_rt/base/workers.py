"""Work in threads that stops promptly when its results are no longer wanted."""

import collections
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

_Item = TypeVar("_Item")
_Outcome = TypeVar("_Outcome")

_worker = threading.local()


def in_order(
    work: Callable[[_Item], _Outcome], items: Iterable[_Item], workers: int
) -> Generator[_Outcome, None, None]:
    """As `map`. Only a few results wait at any time."""
    if workers == 1:
        yield from map(work, items)
        return
    unwanted = threading.Event()
    pool = ThreadPoolExecutor(workers, "vble-rt", setattr, (_worker, "unwanted", unwanted))
    pending: collections.deque[Future[_Outcome]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        unwanted.set()
        pool.shutdown(cancel_futures=True)


def together(jobs: Sequence[Callable[[], _Outcome]], workers: int) -> list[_Outcome]:
    with closing(in_order(lambda job: job(), jobs, min(workers, len(jobs)))) as outcomes:
        return list(outcomes)


def stop_if_unwanted() -> None:
    """Ctrl-C reaches only the main thread, so long work asks now and then."""
    if hasattr(_worker, "unwanted") and _worker.unwanted.is_set():
        raise CancelledError
