"""How far sums over squares are from the truth, in their own standard deviations."""

import numpy as np

from vble_rt.base.arrays import Floats, Mask
from vble_rt.result import Result

SIDES = (1, 4, 16, 32)


def standard_errors_of_sums(result: Result, truth: Floats, judged: Mask, side: int) -> Floats:
    """For each channel of each square that has a judged value. The arrays are H×W×C."""
    # A gap of one pixel moves the squares through every phase of a reduction's grid.
    pitch = side + 1
    rows, columns = ((length + 1) // pitch for length in truth.shape[:2])
    if not (count := rows * columns):
        return np.empty(0)
    labels = np.zeros(np.add(truth.shape[:2], 1), np.int64)
    square = np.pad(np.ones((side, side), np.int64), (0, 1))
    numbers = np.arange(1, count + 1).reshape(rows, columns)
    labels[: rows * pitch, : columns * pitch] = np.kron(numbers, square)
    labels = labels[:-1, :-1]

    def summed(values: Floats | Mask) -> Floats:
        planes = values.reshape(labels.size, -1).T
        return np.transpose([np.bincount(labels.ravel(), plane)[1:] for plane in planes])

    sums, std = result.sum_over(labels)
    errors = np.abs(sums - summed(truth)) / np.maximum(std, np.finfo(np.float32).tiny)
    return np.asarray(errors[summed(judged) > 0])
