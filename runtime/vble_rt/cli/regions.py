"""`--regions`: each label's sum and its standard deviation, for the report."""

from argparse import Namespace
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array
from vble_rt.cli.pages import Piece
from vble_rt.files import Picture
from vble_rt.files.labels import read_labels
from vble_rt.result import Result


def labels_from(options: Namespace) -> Array | None:
    if options.regions and not options.report:
        raise ValueError("--regions adds its sums to the report, so it needs --report FILE")
    return read_labels(options.regions) if options.regions else None


class Regions:
    """The labels for one input, on the output's grid. Labels that do not fit it are refused."""

    def __init__(self, labels: Array, picture: Picture, scale: int) -> None:
        if picture.camera:
            raise ValueError("--regions cannot measure camera raw, whose result is not linear")
        _, rows, columns, _ = picture.pages.shape
        if labels.shape[1:] == (rows, columns):
            labels = labels.repeat(scale, 1).repeat(scale, 2)
        if labels.shape[1:] != (rows * scale, columns * scale):
            raise ValueError(
                f"the labels are {labels.shape[1]}×{labels.shape[2]} but the image is "
                f"{rows}×{columns}"
            )
        self._labels, self._pages = labels, _label_pages(len(labels), picture)

    def measured(self, piece: Piece, result: Result) -> list[dict[str, Any]]:
        labels = self._labels[self._pages[piece.indices]].reshape(result.image.shape[:-1])
        found, sizes = np.unique(labels[labels > 0], return_counts=True)
        columns = (column.tolist() for column in (found, sizes, *result.sum_over(labels)))
        return [
            {"label": label, "pixels": size, "sum": total, "std": std}
            for label, size, total, std in zip(*columns, strict=True)
        ]


def _label_pages(count: int, picture: Picture) -> Array:
    """Which page of labels each of the picture's takes. Channels, and then times, may share."""
    pages = len(picture.pages)
    if count in (1, pages):
        return np.arange(pages) % count
    sides = [side for _, side in picture.stack_axes]
    for shared in "C", "CT":
        own = [1 if name in shared else side for name, side in picture.stack_axes]
        if np.prod(own) == count:
            return np.broadcast_to(np.arange(count).reshape(own), sides).ravel()
    raise ValueError(f"the labels have {count} pages but the image has {pages}")
