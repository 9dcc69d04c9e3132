"""Writing files so that they appear whole or not at all."""

import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_paths(paths: Sequence[Path]) -> Iterator[dict[Path, Path]]:
    """For each path a temporary one with its suffix. They take the names if the block succeeds."""
    staged = {p: p.with_name(f"{_mark(p)}-{secrets.token_hex(4)}{p.suffix}") for p in paths}
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield staged
        for path, temporary in staged.items():
            temporary.replace(path)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    with atomic_paths([path]) as staged:
        yield staged[path]


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Delete what a killed process had begun to write of `paths`."""
    marks = {(path.parent, _mark(path)) for path in paths}
    for folder in {folder for folder, _ in marks}:
        for leftover in folder.glob(".partial-*"):
            if (folder, leftover.stem.rpartition("-")[0]) in marks:
                leftover.unlink(missing_ok=True)


def _mark(path: Path) -> str:
    # The name itself may already be as long as a name can be.
    return f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}"
