"""Naming the files that each input of `vble-rt restore` gives."""

import os
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from vble_rt.cli.common import named_files
from vble_rt.files import ARRAY_SUFFIXES, SUFFIXES, files_in, name_parts, suffix_of

_MOST_SAMPLES = 1000
_EXTRAS: dict[str, tuple[str, ...] | None] = {
    "std": ARRAY_SUFFIXES,
    "figure": (".png", ".jpg", ".jpeg"),
    "report": None,
    "save_kernel": (".npy", ".tif", ".tiff", ".png"),
}
"""The options that name one more output, and the suffixes that each allows."""


@dataclass(frozen=True)
class Job:
    source: Path
    image: Path
    samples: list[Path]
    extras: dict[str, Path]
    """By the option's name, for those that were given."""

    @property
    def outputs(self) -> list[Path]:
        return [self.image, *self.samples, *self.extras.values()]


def has_several_inputs(options: Namespace) -> bool:
    return len(options.inputs) > 1 or bool(options.inputs[0].is_dir())


def list_inputs(options: Namespace) -> tuple[list[Path], list[Path]]:
    """The files to restore, and those in the folders that are of no supported format."""
    sources, others = [], []
    # A kernel or mask that lies among the images is not one of them.
    helpers = {os.path.realpath(path) for path in named_files(options).values()}
    for path in options.inputs:
        if path.is_dir():
            images, rest = files_in(path)
            sources += [file for file in images if os.path.realpath(file) not in helpers]
            others += [file for file in rest if os.path.realpath(file) not in helpers]
        else:
            sources.append(path)
    if not sources:
        raise ValueError(f"{options.inputs[0]}: no other images in this folder")
    return list(dict.fromkeys(sources)), others


def plan_jobs(sources: list[Path], options: Namespace) -> list[Job]:
    if not 0 <= options.samples <= _MOST_SAMPLES:
        raise ValueError(f"--samples must be from 0 to {_MOST_SAMPLES}, not {options.samples}")
    output, extras = Path(options.output), _given_extras(options)
    several = has_several_inputs(options)
    is_folder = _names_a_folder(options.output, several)
    stems = Counter(name_parts(source)[0].casefold() for source in sources)

    def job(source: Path) -> Job:
        prefix, suffix = name_parts(source)
        name = prefix + suffix
        if stems[prefix.casefold()] > 1:  # inputs that differ only in their suffix
            is_converted = suffix.lower() != suffix_of(source)
            prefix += source.suffix
            name = prefix + suffix if is_converted else name
        image = output / name if is_folder else output
        kind = ".ome" if image.stem.lower().endswith(".ome") else ""
        stem = image.stem[: len(image.stem) - len(kind)]
        samples = [image.with_stem(f"{stem}-sample{n + 1}{kind}") for n in range(options.samples)]
        prefixed = {
            name: (path.parent if len(path.parts) > 1 else output) / f"{prefix}-{path.name}"
            for name, path in extras.items()
        }
        return Job(source, image, samples, prefixed if several else extras)

    return [job(source) for source in sources]


def _given_extras(options: Namespace) -> dict[str, Path]:
    given = {name: path for name in _EXTRAS if (path := vars(options)[name])}
    for name, path in given.items():
        if (allowed := _EXTRAS[name]) and path.suffix.lower() not in allowed:
            flag = name.replace("_", "-")
            raise ValueError(f"{path}: --{flag} needs a name that ends in {', '.join(allowed)}")
    return given


def _names_a_folder(typed: str, several: bool) -> bool:
    output = Path(typed)
    if typed.endswith(("/", os.sep)) or output.is_dir() or not output.suffix:
        return True
    if several and output.suffix.lower() in SUFFIXES:
        raise ValueError(f"{output}: with several inputs, the output must be a folder")
    return several
