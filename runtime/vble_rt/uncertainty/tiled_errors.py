"""Draws of the error of `Restorer.restore`, a tile at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from vble_rt.base.arrays import Array, Floats
from vble_rt.forward.likelihoods.camera import ThroughSrgb
from vble_rt.observation.observation import Observation
from vble_rt.observation.problem import Problem
from vble_rt.start.conjugate_gradients import Linear
from vble_rt.tiling.tiles import Tile, plan_tiles
from vble_rt.uncertainty.banded_noise import banded
from vble_rt.uncertainty.convolution import Convolution
from vble_rt.uncertainty.error_model import ErrorModel, Evidence, Fit

_LONGEST, _MARGIN = 512, 16  # output pixels
_STEP = 1e-3  # on the 0-1 scale, for a curve's slope
_FARTHEST = 1e9  # ranges; a no-data mark may be too far out for single precision
_BLOCK = 128  # pixels a side that share a stream of random numbers
_MOST_KEPT = 1 << 21  # values, up to which the tiles' models are kept between draws


class TiledErrors:
    """Of a whole image, whose groups of bands err independently."""

    def __init__(self, image: Floats, std: Floats, seed: int) -> None:
        """`image` and `std` are CHW in the user's units, and may still be filled in."""
        self._image, self._std, self._seed = image, std, seed
        self._groups: list[tuple[slice, _Group]] = []

    def add(self, bands: slice, observation: Observation, std_scale: float) -> None:
        """`std_scale` is the calibration's factor in `std`."""
        group = _Group(observation, self._image[bands], self._std[bands], std_scale)
        self._groups.append((bands, group))

    def deviation(self, index: int) -> Floats:
        """One posterior sample, less the mean."""
        planes = np.zeros_like(self._image)
        for number, (bands, group) in enumerate(self._groups):
            group.add_to(planes[bands], (self._seed, 1, number), index)
        return planes


class _Group:
    """Tiles share their random numbers where they overlap, so they agree."""

    def __init__(
        self, observation: Observation, image: Floats, std: Floats, std_scale: float
    ) -> None:
        if not observation.values.flags.owndata:  # the caller may reuse their array
            observation = replace(observation, values=observation.values.copy())
        channels = len(observation.known)  # the others are copies
        self._observation, self._image, self._std = observation, image[:channels], std[:channels]
        self._std_scale = std_scale
        self._models: dict[int, ErrorModel] = {}
        self._fits: dict[int, Fit | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_models": {}}

    def add_to(self, planes: Floats, key: Sequence[int], index: int) -> None:
        """Add draw `index` of the series `key` to the CHW `planes`."""
        unit = self._observation.span * self._std_scale
        for number, tile in enumerate(self._tiles):
            model = self._models.get(number) or self._model(tile, self._fits.get(number))
            in_image, in_data = (
                partial(_white_at, (*key, index, stream), self._lines(tile, scale))
                for stream, scale in enumerate((tile.scale, 1))
            )
            drawn = tile.inside(model.drawn(in_image, in_data, index))
            planes[tile.window] += tile.weight * drawn * planes.dtype.type(unit)
            self._fits[number] = model.fit
            if self._std.size <= _MOST_KEPT:
                self._models[number] = model

    @cached_property
    def _tiles(self) -> list[Tile]:
        operator, (_, rows, columns) = self._observation.operator, self._observation.known.shape
        margin = _MARGIN + int(np.max(operator.reach))
        plan = partial(plan_tiles, (rows, columns), operator.scale, _LONGEST, margin)
        return plan(beyond=margin) if operator.boundary == "wrap" and plan()[1:] else plan()

    def _lines(self, tile: Tile, scale: int) -> list[Array]:
        """The tile's rows and columns in the whole, on a grid `scale` times the observation's."""
        spans = zip(tile.corner, tile.size, self._observation.known.shape[1:], strict=True)
        return [(np.arange(n * scale) + start * scale) % (side * scale) for start, n, side in spans]

    def _model(self, tile: Tile, fit: Fit | None) -> ErrorModel:
        observation, operator = self._observation, self._observation.operator
        if self._tiles[1:]:
            operator = replace(operator, boundary="unknown")
        rows, columns = self._lines(tile, tile.scale)
        image, std = (planes[:, rows][..., columns] for planes in (self._image, self._std))
        mean = (image.astype(np.float64) - observation.offset) / observation.span
        mean = mean.clip(-_FARTHEST, _FARTHEST)
        std = std / observation.span / self._std_scale
        evidence = _evidence(observation.part(tile.corner, tile.size, operator), mean)
        return ErrorModel(mean, std, evidence, fit)


def _evidence(problem: Problem, mean: Floats) -> Evidence:
    operator, likelihood, noise = problem.operator, problem.likelihood, problem.noise
    _, rows, columns = problem.known.shape
    convolution = Convolution(operator, (rows, columns))
    light = convolution.forward(likelihood.to_light(mean))
    predicted = likelihood.to_stored(light)
    # The mean's margins are not kept, so it predicts nothing where the kernel reads past the frame.
    (top, left), (bottom, right) = -(-np.array(operator.margins) // operator.scale)
    inside = np.s_[:, top : max(rows - bottom, 0), left : max(columns - right, 0)]
    residual = np.full(predicted.shape, np.nan, np.float32)
    residual[inside] = problem.residual(predicted)[inside]
    levels = np.where(problem.known & ~problem.is_clipped, noise.levels, np.inf)
    correlate = None if noise.bands is None else partial(banded, noise.bands)
    forward: Linear = convolution.forward
    adjoint: Linear = convolution.adjoint
    if isinstance(likelihood, ThroughSrgb):  # the curve's tangents at the mean stand in for it
        of_scene, of_data = (_slope(likelihood.to_light, at) for at in (mean, predicted))
        forward = partial(_between, of_scene, forward, 1 / of_data)
        adjoint = partial(_between, 1 / of_data, adjoint, of_scene)
    return Evidence(forward, adjoint, levels, residual, is_local=True, correlate=correlate)


def _slope(curve: Linear, at: Floats) -> Floats:
    return ((curve(at + _STEP) - curve(at - _STEP)) / (2 * _STEP)).astype(np.float32)


def _between(before: Floats, linear: Linear, after: Floats, values: Floats) -> Floats:
    return after * linear(before * values)


def _white_at(key: Sequence[int], lines: list[Array], shape: tuple[int, ...]) -> Floats:
    """Some rows and columns of an endless field of white noise."""
    white = np.empty(shape, np.float32)
    rows, columns = lines
    for down, across in product(*(np.unique(line // _BLOCK).tolist() for line in lines)):
        rng = np.random.default_rng([*key, down, across])
        block = rng.standard_normal((len(white), _BLOCK, _BLOCK), np.float32)
        own_rows, own_columns = np.ix_(rows // _BLOCK == down, columns // _BLOCK == across)
        white[:, own_rows, own_columns] = block[
            :, rows[own_rows] % _BLOCK, columns[own_columns] % _BLOCK
        ]
    return white
