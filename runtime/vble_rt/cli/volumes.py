"""Which inputs the command restores as volumes, and with which PSF."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.cli import common
from vble_rt.cli.pages import Piece, channel_of, for_page
from vble_rt.files import Picture, open_picture, read_picture, suffix_of
from vble_rt.files.maps import read_numbers

_MOST_COLOURS = 4
_SAME_SIZE = 0.01  # voxel sizes are often rounded


@dataclass(frozen=True)
class Psfs:
    """A 3-D PSF for all channels, or one for each."""

    each: list[Array | str]
    voxel_size: tuple[float, float, float] | None = None

    @staticmethod
    def of(options: Namespace) -> Psfs | None:
        """None unless `--blur` has several planes."""
        if not options.blur:
            return None
        if not (path := common.named_files(options).get("blur")):
            specs = options.blur.split("/")
            is_3d = any(spec.startswith("gaussian:") and "," in spec for spec in specs)
            return Psfs(specs) if is_3d else None
        if options.planes:
            return None
        if (numbers := read_numbers(path)) is not None:
            return Psfs([np.squeeze(numbers)]) if np.squeeze(numbers).ndim == 3 else None
        picture = read_picture(path)
        if picture.fits or not _is_stack(picture):
            return None
        pages = np.asarray(picture.pages)
        if (pages == pages[..., :1]).all():
            pages = pages[..., :1]
        each = [psf for run in picture.volumes() for psf in np.moveaxis(pages[run], -1, 0)]
        return Psfs(list(each), picture.voxel_size)

    @staticmethod
    @contextmanager
    def opened(path: Path, channel_axis: int | None) -> Iterator[Picture]:
        """As `open_picture`, but an array that does not look like bands is a stack, Z×H×W."""
        is_array = suffix_of(path) == ".npy" and channel_axis is None
        shape = np.shape(read_numbers(path)) if is_array else ()  # type: ignore[arg-type]
        is_stack = len(shape) == 3 and min(shape) > _MOST_COLOURS and 2 * shape[2] > min(shape[:2])
        with open_picture(path, 0 if is_stack else channel_axis) as picture:
            if is_stack:
                picture = Picture(
                    np.asarray(picture.pages).transpose(3, 1, 2, 0), channel_axis=None
                )
            yield picture

    def apply_to(self, picture: Picture) -> bool:
        """Whether the file holds stacks. Otherwise a PSF file has a kernel for each channel."""
        is_described = isinstance(self.each[0], str)
        if is_described and not _is_stack(picture):
            raise ValueError("gaussian:SIGMA_Z,SIGMA_XY is for a stack with a Z axis, unlike this")
        # The planes of an astronomer's cube are wavelengths, each with a PSF of its own.
        return _is_stack(picture) and (is_described or not picture.fits)

    def fitted_to(self, picture: Picture) -> tuple[list[Array | str], list[str]]:
        """On the stack's voxel size, and a note if that changed them."""
        from vble_rt.reconstruction.psf import given_psf, resampled

        own, wanted = self.voxel_size, picture.voxel_size
        if not (own and wanted) or np.allclose(own, wanted, _SAME_SIZE, 0):
            return self.each, []
        psfs, notes = zip(*map(given_psf, self.each), strict=True)
        before, after = ("×".join(f"{side:.4g}" for side in size) for size in (own, wanted))
        resampling = f"the PSF was resampled from voxels of {before} to the stack's {after}"
        return [resampled(psf, own, wanted) for psf in psfs], [*notes[0], resampling]


def _is_stack(picture: Picture) -> bool:
    return len(picture.volumes()) < len(picture.pages)


def volumes_of(picture: Picture, problem: dict[str, Any], psfs: list[Any]) -> Iterator[Piece]:
    """One piece for each channel and time point. `problem` is as for `pieces_of`."""
    for run in picture.volumes():
        channel, channels = channel_of(picture, run[0])
        if channels > 1 and len(psfs) not in (1, channels):
            raise ValueError(f"there are {len(psfs)} PSFs for {channels} channels")
        pages = [for_page(problem | {"blur": None}, picture, index) for index in run]
        observed = [picture.observed(index) for index in run]
        is_masked = any(isinstance(page, np.ma.MaskedArray) for page in observed)
        stack: Array = np.ma.stack(observed) if is_masked else np.stack(observed)
        del observed
        arguments = {
            name: _stacked([page[name] for page in pages], stack) for name in ("known", "noise")
        }
        blur = psfs[channel] if channels > 1 and psfs[1:] else psfs
        yield Piece(run, stack, problem | arguments | {"blur": blur, "depth_axis": 0})


def _stacked(for_pages: list[Any], stack: Array) -> Any:
    """The pages' masks or levels of noise, as one argument."""
    first = for_pages[0]
    if np.ndim(first) < 3 and all(np.array_equal(item, first) for item in for_pages):
        return first
    planes = [np.atleast_3d(item) if np.ndim(item) > 1 else item for item in for_pages]
    return np.stack([np.broadcast_to(plane, stack.shape[1:]) for plane in planes])
