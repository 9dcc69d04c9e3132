"""What the verbs share: turning arguments into objects, guarding outputs, showing progress."""

import os
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from vble_rt.backends.choice import DeviceWarning
from vble_rt.base.arrays import Array, Mask
from vble_rt.base.atomic import atomic_path, destination, remove_leftovers
from vble_rt.cli.main import complain
from vble_rt.files import Grid, read_kernel, read_levels, read_mask, split_part, suffix_of
from vble_rt.forward.kernels import Blur, blur_kernel, given_kernel, is_spec
from vble_rt.forward.noise import SHOT_FORM
from vble_rt.restorer import Restorer
from vble_rt.scoring.simulation import Degradation

FILE_OPTIONS = ("blur", "noise", "missing", "known", "regions", "model", "start")
_FEW_KNOWN = 0.15
_SOLVER = (
    *("effort", "steps", "seed", "finish"),
    *("method", "family", "estimate", "preset", "prior_weight", "data_range", "response"),
)


@contextmanager
def device_notes() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", DeviceWarning)
        yield notes


def restorer_from(options: Namespace) -> Restorer:
    with device_notes() as notes:
        restorer = Restorer(
            options.model,
            options.device,
            options.backend,
            threads=options.threads,
            precision=options.precision,
        )
    for note in notes:
        complain(f"note: {note.message}")
    return restorer


def named_files(options: Namespace) -> dict[str, Path]:
    """The files that options name. `--blur` and `--noise` may hold a description instead."""
    given = {name: value for name in FILE_OPTIONS if (value := vars(options).get(name))}
    if "blur" in given and (is_spec(given["blur"]) or not Path(given["blur"]).suffix):
        del given["blur"]
    if "noise" in given and not suffix_of(Path(given["noise"]))[1:2].isalpha():
        del given["noise"]
    return {name: Path(value) for name, value in given.items()}


def blur_from(options: Namespace) -> Blur:
    """A file's kernels are checked here, to name it, but the restorer gets them as they are."""
    if not (path := named_files(options).get("blur")):
        if options.blur in (None, "auto"):
            return cast(Blur, options.blur)
        return [blur_kernel(spec) for spec in options.blur.split("/")]
    kernels = np.squeeze(stored := read_kernel(path))
    if kernels.ndim == 3 and path.suffix.lower() == ".npy" and kernels.shape[-1] < len(kernels):
        kernels = np.moveaxis(kernels, -1, 0)  # an array's bands lie along its shorter end
    with naming(path):
        for kernel in kernels if kernels.ndim == 3 else [stored]:
            given_kernel(kernel)
    return list(kernels) if kernels.ndim == 3 else stored


def noise_from(options: Namespace) -> Array | str:
    if path := named_files(options).get("noise"):
        return read_levels(path)
    try:
        return np.array([float(level) for level in options.noise.split("/")])
    except ValueError:
        if options.noise.startswith(("auto", "poisson")):
            return str(options.noise)
        raise ValueError(
            f"--noise must be a number, A/B/C for each channel, a file, auto, poisson or "
            f"{SHOT_FORM}, not {options.noise!r}"
        ) from None


def known_from(options: Namespace) -> Mask | None:
    if not (path := options.missing or options.known):
        return None
    marked = read_mask(path, marks_missing=bool(options.missing))
    known = ~marked if options.missing else marked
    if known.all():
        complain(f"{path}: note: the mask leaves no pixel missing")
    elif 0 < known.mean() < _FEW_KNOWN:
        other = "--known" if options.missing else "--missing"
        complain(
            f"{path}: note: the mask leaves only {known.mean():.1%} of the pixels known; if it "
            f"is meant the other way round, give it as {other}"
        )
    return known


def solver_settings(options: Namespace) -> dict[str, Any]:
    return {name: given for name in _SOLVER if (given := vars(options).get(name)) is not None}


def describes_a_problem(options: Namespace) -> bool:
    has_noise = options.noise != "0"
    return any((options.blur, options.scale != 1, options.known, options.missing, has_noise))


def degradation_from(options: Namespace) -> Degradation:
    blur, known, noise = blur_from(options), known_from(options), noise_from(options)
    return Degradation(blur, options.scale, known, noise, options.boundary, options.reduction)


def grid_from(options: Namespace, zoom: float) -> Grid:
    return Grid(zoom, decimated=options.reduction == "decimate")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if str(error).startswith(f"{split_part(path)[0]}: "):
            raise
        raise ValueError(f"{path}: {error}") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the output, and not its temporary file, in whatever its encoder raises."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path}: cannot be written: {error}") from error


def output_file(path: Path, options: Namespace) -> AbstractContextManager[Path]:
    """Where to write an output. It replaces a file only with --force, even a very recent one."""
    return atomic_path(path, replace=options.force)


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path], options: Namespace, may_exist: bool = False
) -> None:
    """Refuse, before any work, an output that would destroy something or cannot be written."""
    files = (split_part(path)[0] for path in (*inputs, *named_files(options).values()))
    sources = set(map(_identity, files)) - {None}
    outputs = list(outputs)
    folders = {parent for path in outputs for parent in destination(path).parents}
    writable = set()
    claimed = set()
    for path in outputs:
        place = destination(path)
        if _identity(place) in sources:
            raise ValueError(f"{path}: this is an input, and is never overwritten")
        # Folded, because some file systems ignore case.
        if (name := str(place).casefold()) in claimed or place in folders:
            raise ValueError(f"{path}: two outputs would share this name")
        claimed.add(name)
        if _identity(place) and not place.is_file():
            raise ValueError(f"{path}: this is not a file")
        if os.path.lexists(place) and not (options.force or may_exist):
            raise FileExistsError(f"{path}: it exists already; --force replaces it")
        folder = next(parent for parent in place.parents if os.path.lexists(parent))
        if folder not in writable:
            try:
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                raise OSError(f"{path}: cannot write in {folder}: {error.strerror}") from None
            writable.add(folder)
    remove_leftovers(outputs)


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None


def progress_bar(total: float, delay: float = 1, **style: Any) -> Any:
    """Shown on a terminal only, once the work has taken `delay` seconds."""
    return tqdm(total=total, disable=None, delay=delay, leave=False, **style)
