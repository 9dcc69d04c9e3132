"""Writing files so that they appear whole or not at all, and replace only what they may."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX, _LOCK = ".partial-", ".lock"


def destination(path: Path) -> Path:
    """Where a file named `path` would lie. `new/../a` is `a`, even before `new` exists."""
    return Path(os.path.realpath(path.parent), path.name)


@contextmanager
def atomic_paths(paths: Sequence[Path], replace: Container[Path]) -> Iterator[dict[Path, Path]]:
    """For each path, one of the same name in a hidden folder, where scratch files may go too.

    The files take their places if the block succeeds. If by then a place is taken and its path
    is not in `replace`, none does, and FileExistsError is raised.
    """
    places = {path: destination(path) for path in paths}
    with ExitStack() as stack:
        parents = {place.parent for place in places.values()}
        hidden = {parent: stack.enter_context(_hidden_folder(parent)) for parent in parents}
        staged = {path: hidden[place.parent] / place.name for path, place in places.items()}
        yield staged
        with ExitStack() as undo:
            # New files go first, because they can be taken back and replacements cannot.
            for path in sorted(paths, key=lambda path: path in replace):
                try:
                    if path in replace:
                        _replace(staged[path], places[path])
                    else:
                        _create(staged[path], places[path])
                        undo.callback(places[path].unlink)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, str(path)) from error
            undo.pop_all()


@contextmanager
def atomic_path(path: Path, replace: bool = True) -> Iterator[Path]:
    with atomic_paths([path], [path] * replace) as staged:
        yield staged[path]


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Delete what killed processes had begun to write beside `paths`. Running ones hold a lock."""
    for parent in {destination(path).parent for path in paths}:
        for lock in list(parent.glob(f"{_PREFIX}*/{_LOCK}")):
            with suppress(OSError):
                with lock.open("r+b") as file:
                    _lock(file)
                    is_abandoned = bool(file.read())
                if is_abandoned:
                    lock.unlink()  # Windows refuses this while the owner has it open
                    shutil.rmtree(lock.parent)


@contextmanager
def _hidden_folder(parent: Path) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"{_PREFIX}{secrets.token_hex(6)}"
    try:
        # On Windows the files would inherit a private folder's permissions.
        folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
        with (folder / _LOCK).open("wb", buffering=0) as file:
            with suppress(OSError):  # some network file systems have no locks
                _lock(file)
                file.write(b"held")  # until now, a free lock did not mean an abandoned one
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _lock(file: IO[bytes]) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _create(file: Path, place: Path) -> None:
    """Unlike a rename, a new link fails if the name is taken."""
    try:
        os.link(file, place)
    except OSError:
        try:
            place.touch(exist_ok=False)  # FAT and some network file systems have no links
        except FileExistsError:
            raise FileExistsError(errno.EEXIST, "another process made it meanwhile") from None
        file.replace(place)


def _replace(file: Path, place: Path) -> None:
    with suppress(OSError):  # there may be no old file, and only root can give a file away
        old = place.stat()
        file.chmod(old.st_mode & 0o777)
        if sys.platform != "win32":
            os.chown(file, -1, old.st_gid)
            os.chown(file, old.st_uid, -1)
    file.replace(place)
