"""Which files a folder run has finished, so that a rerun can skip them and spare all others."""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from vble_rt.base.atomic import destination
from vble_rt.files import split_part
from vble_rt.files.guards import reading

NAME = ".vble-rt.jsonl"


def digest(*parts: bytes | Path) -> str:
    """Of the parts' contents."""
    whole = hashlib.sha256()
    for part in parts:
        one = hashlib.sha256(part if isinstance(part, bytes) else b"")
        if isinstance(part, Path):
            path, name = split_part(part)
            one.update((name or "").encode())
            with reading(path), path.open("rb") as file:
                while block := file.read(1 << 20):
                    one.update(block)
        whole.update(one.digest())
    return whole.hexdigest()[:24]


class Ledger:
    """A line for each output: its name, size and time, and a digest of how it was made."""

    def __init__(self, folder: Path) -> None:
        self._path = destination(folder / NAME)
        self._entries = set()
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            # A run that is killed, or fills the disk, may leave half a line.
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                self._entries.add(tuple(json.loads(line)))

    def holds(self, output: Path, recipe: str) -> bool:
        """Whether `output` was made by `recipe` and has not changed since."""
        place = destination(output)
        return place.exists() and self._entry(output, place, recipe) in self._entries

    def record(self, staged: Mapping[Path, Path], recipe: str) -> None:
        """Before the outputs take their names, so that a kill in between loses no track of them."""
        entries = (self._entry(output, file, recipe) for output, file in staged.items())
        with self._path.open("a") as ledger:
            ledger.write("".join(f"\n{json.dumps(entry)}" for entry in entries))

    def _entry(self, output: Path, file: Path, recipe: str) -> tuple[str, int, int, str]:
        status = file.stat()
        return os.path.normcase(output.name), status.st_size, status.st_mtime_ns, recipe
