"""Which inputs the command restores as volumes, and with which PSF."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.cli import common
from vble_rt.cli.pages import Piece, channel_of, for_page
from vble_rt.files import Picture, read_kernel, read_picture, suffix_of
from vble_rt.files.maps import read_numbers
from vble_rt.forward.kernels import is_volume_spec

_SAME_SIZE = 0.01  # voxel sizes are often rounded


@dataclass(frozen=True)
class Psfs:
    """A 3-D PSF for all channels, or one for each."""

    each: list[Array | str]
    voxel_size: tuple[float, float, float] | None = None

    @staticmethod
    def of(options: Namespace) -> Psfs | None:
        """None unless `--blur` has several planes."""
        if not (path := common.named_files(options).get("blur")):
            specs = (options.blur or "").split("/")
            return Psfs(specs) if any(map(is_volume_spec, specs)) else None
        if options.planes:
            return None
        if (numbers := read_numbers(path)) is not None:
            return Psfs([np.squeeze(numbers)]) if np.squeeze(numbers).ndim == 3 else None
        picture = read_picture(path)
        if len(runs := picture.volumes())  == len(picture.pages):
            is_cube = suffix_of(path) == ".fits" and (cube := read_kernel(path)).ndim == 3
            return Psfs([cube]) if is_cube else None
        pages = np.asarray(picture.pages)
        if (pages == pages[..., :1]).all():
            pages = pages[..., :1]
        each = [psf for run in runs for psf in np.moveaxis(pages[run], -1, 0)]
        return Psfs(list(each), picture.voxel_size)

    def apply_to(self, picture: Picture) -> bool:
        """Whether the file holds stacks. Otherwise a PSF file has a kernel for each channel."""
        if is_stack(picture):
            return True
        if isinstance(self.each[0], str):
            raise ValueError("gaussian:SIGMA_Z,SIGMA_XY is for a stack, but this has one plane")
        return False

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


def is_stack(picture: Picture) -> bool:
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
        arguments = {name: _stacked([page[name] for page in pages], stack) for name in ("known", "noise")}
        blur = psfs[channel] if channels > 1 and psfs[1:] else psfs
        yield Piece(run, stack, problem | arguments | {"blur": blur, "depth_axis": 0})


def _stacked(for_pages: list[Any], stack: Array) -> Any:
    """The pages' masks or levels of noise, as one argument."""
    if all(item is for_pages[0] or np.array_equal(item, for_pages[0]) for item in for_pages):
        if np.ndim(for_pages[0]) < 3:
            return for_pages[0]
    planes = [np.atleast_3d(item) if np.ndim(item) > 1 else item for item in for_pages]
    return np.stack([np.broadcast_to(plane, stack.shape[1:]) for plane in planes])
