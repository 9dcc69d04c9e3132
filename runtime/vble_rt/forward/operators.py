"""The forward model `reduce ∘ blur`, written once as ONNX nodes. Its adjoint is derived."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from vble_rt.autodiff.graph import Value, apply, constant, pad, placeholder, reshape
from vble_rt.base.arrays import Array, Floats, Size
from vble_rt.forward.kernels import REDUCTIONS, blur_kernel, reduction_taps

BOUNDARIES = ("unknown", "wrap", "reflect")
MAX_SCALE = 16

Planes = TypeVar("Planes", bound=Any)  # an array or a tensor

# Outputs per axis that one position of the polyphase convolution makes. 4 × 4 fills the 16
# lanes of ONNX Runtime's blocked layout. A blur's kernel is an input, which rules that layout out,
# and then 8 × 8 is quicker.
_REDUCTION_PHASES, _BLUR_PHASES = 4, 8
# One compiled graph serves every kernel up to a size of 1, 9, 17 and so on, which cost the same.
KERNEL_SIZE_STEP = _BLUR_PHASES


@dataclass(frozen=True)
class Filter:
    """`out[i] = Σ_k taps[k] · x[stride · i + k − before]` on both axes."""

    taps: tuple[tuple[float, ...], ...]
    stride: int
    before: Size

    @staticmethod
    def of(taps: Floats, stride: int, before: Size) -> Filter:
        return Filter(tuple(map(tuple, taps.tolist())), stride, before)

    @cached_property
    def array(self) -> Floats:
        return np.array(self.taps)

    @property
    def after(self) -> Size:
        """Samples read past the end of the frame."""
        rows, columns = np.subtract(self.array.shape, self.before) - self.stride
        return int(rows), int(columns)

    @property
    def phases(self) -> int:
        return _BLUR_PHASES if self.stride == 1 else _REDUCTION_PHASES

    @cached_property
    def polyphase(self) -> Floats:
        """The weights of a Conv from blocks of the input to the phases of the output."""
        taps, stride, phases = self.array, self.stride, self.phases
        block = stride * phases
        spans = -(-(np.array(taps.shape) + block - stride) // block)
        weight = np.zeros((phases, phases, *spans * block), np.float32)
        for row, column in np.ndindex(phases, phases):
            shifted = weight[row, column, row * stride :, column * stride :]
            shifted[: taps.shape[0], : taps.shape[1]] = taps
        blocked = weight.reshape(-1, spans[0], block, spans[1], block).transpose(0, 2, 4, 1, 3)
        return blocked.reshape(phases**2, block**2, *spans)


@dataclass(frozen=True)
class Operator:
    """Blur, then reduction.

    The blur is true convolution with the kernel's origin at `(h // 2, w // 2)`. The reduction is
    antialiased bicubic or a block mean, with pixel centres aligned, or else `x[::s, ::s]`.
    With the boundary "unknown" the operator reads
    a scene that is larger than the frame by `margins`; otherwise each filter extends its input
    as `scipy.ndimage` does.
    """

    filters: tuple[Filter, ...]
    boundary: str

    @staticmethod
    def of(
        blur: ArrayLike | str | None = None,
        scale: int = 1,
        boundary: str = "unknown",
        reduction: str = "bicubic",
    ) -> Operator:
        if boundary not in BOUNDARIES:
            raise ValueError(f"boundary must be one of {', '.join(BOUNDARIES)}, not {boundary!r}")
        if reduction not in REDUCTIONS:
            raise ValueError(f"reduction must be one of {', '.join(REDUCTIONS)}, not {reduction!r}")
        if not isinstance(scale, Integral) or not 1 <= scale <= MAX_SCALE:
            raise ValueError(f"scale must be a whole number from 1 to {MAX_SCALE}, not {scale!r}")
        filters = []
        if blur is not None and (kernel := blur_kernel(blur)).size > 1:
            rows, columns = kernel.shape
            filters.append(Filter.of(kernel[::-1, ::-1], 1, ((rows - 1) // 2, (columns - 1) // 2)))
        if scale > 1:
            taps = reduction_taps(reduction, int(scale))
            before = (len(taps) - int(scale)) // 2
            filters.append(Filter.of(np.outer(taps, taps), int(scale), (before, before)))
        return Operator(tuple(filters), boundary if filters else "unknown")

    @property
    def scale(self) -> int:
        return math.prod(stage.stride for stage in self.filters)

    @property
    def blurs(self) -> bool:
        return any(stage.stride == 1 for stage in self.filters)

    @property
    def continuation(self) -> Literal["wrap", "symmetric"] | None:
        """The mode of `np.pad` that gives the observation past its edges, if one does."""
        if self.boundary == "wrap":
            return "wrap"
        is_even = all(
            stage.before == stage.after and np.allclose(stage.array, np.flip(stage.array, axis))
            for stage in self.filters
            for axis in (0, 1)
        )
        return "symmetric" if self.boundary == "reflect" and is_even else None

    @property
    def reach(self) -> tuple[Size, Size]:
        """How far before and after the frame the filters read, in output pixels."""
        top, left, bottom, right = (
            sum((*stage.before, *stage.after)[side] for stage in self.filters) for side in range(4)
        )
        return (top, left), (bottom, right)

    @property
    def margins(self) -> tuple[Size, Size]:
        """The scene to be estimated before and after the frame."""
        return self.reach if self.boundary == "unknown" else ((0, 0), (0, 0))

    def scene_size(self, observed: ArrayLike) -> Size:
        rows, columns = np.multiply(observed, self.scale) + np.sum(self.margins, 0)
        return int(rows), int(columns)

    def frame(self, scene: Planes) -> Planes:
        """A CHW scene without its margins."""
        (top, left), (bottom, right) = self.margins
        _, rows, columns = scene.shape
        return cast("Planes", scene[:, top : rows - bottom, left : columns - right])

    def spread(self, planes: Floats) -> Floats:
        """From CHW planes on the observation's grid, the nearest value for each of the scene's."""
        fine = planes.repeat(self.scale, 1).repeat(self.scale, 2)
        return np.pad(fine, [(0, 0), *np.transpose(self.margins)], mode="edge")

    def periodic_grid(self, observed: tuple[int, ...], gap: int) -> Size:
        """A size for FFTs of the observation, with `gap` output pixels between the scene's ends."""
        if self.boundary == "wrap":
            return observed[0], observed[1]
        sides = np.add(observed, -(-(np.sum(self.reach, 0) + gap) // self.scale))
        rows, columns = (fft.next_fast_len(int(side), real=True) for side in sides)
        return rows, columns

    def transfer(self, size: tuple[int, ...]) -> Array:
        """The filters' joint frequency response on a periodic grid, before decimation."""
        transfer = np.ones(size, np.complex64)
        for stage in self.filters:
            rows, columns = np.indices(stage.array.shape)
            response = np.zeros(size, np.float32)
            places = (stage.before[0] - rows) % size[0], (stage.before[1] - columns) % size[1]
            np.add.at(response, places, stage.array)
            transfer *= fft.fft2(response)
        return transfer

    @cached_property
    def blank(self) -> Operator:
        """What a compiled graph depends on: the blur's size, rounded up, and not its values."""
        if not self.blurs:
            return self
        blur = self._rounded_blur
        return replace(
            self, filters=(Filter.of(np.zeros_like(blur.array), 1, blur.before), *self.filters[1:])
        )

    @property
    def feeds(self) -> dict[str, Floats]:
        """The inputs that make `blank`'s graph this operator."""
        return {"kernel": self._rounded_blur.polyphase} if self.blurs else {}

    @cached_property
    def _rounded_blur(self) -> Filter:
        blur, step = self.filters[0], KERNEL_SIZE_STEP
        sides = np.array(blur.array.shape)
        rounded = -(-(sides - 1) // step) * step + 1
        rows, columns = (rounded // 2).tolist()
        # Where the scene is given with its margins, it starts at the kernel's first tap.
        front = np.subtract((rows, columns), blur.before) * (self.boundary != "unknown")
        taps = np.pad(blur.array, np.transpose([front, rounded - sides - front]))
        return Filter.of(taps, 1, (rows, columns))

    def __call__(self, scene: Value, kernel_is_input: bool = False) -> Value:
        """Observe an NCHW scene."""
        planes = reshape(scene, (-1, 1, *scene.shape[2:]))
        for stage in self.filters:
            if self.boundary != "unknown":
                for axis in (0, 1):
                    amounts = stage.before[axis], stage.after[axis]
                    planes = _extend(planes, axis + 2, amounts, self.boundary)
            weight = constant(stage.polyphase)
            if kernel_is_input and stage.stride == 1:
                weight = placeholder("kernel", weight.shape)
            planes = _correlate(planes, stage, weight)
        return reshape(planes, (*scene.shape[:2], *planes.shape[2:]))


def _extend(planes: Value, axis: int, amounts: Size, boundary: str) -> Value:
    # Pad has neither mode at opset 18, so the extension is joined from slices.
    size = planes.shape[axis]
    first, last = -amounts[0], size + amounts[1]
    pieces = []
    for period in range(first // size, -(-last // size)):
        start, end = max(first - period * size, 0), min(last - period * size, size)
        if boundary == "reflect" and period % 2:
            pieces.append(apply("Slice", planes, [-1 - start], [-1 - end], [axis], [-1]))
        else:
            whole = end - start == size
            pieces.append(planes if whole else apply("Slice", planes, [start], [end], [axis]))
    return apply("Concat", *pieces, axis=axis)


def _correlate(planes: Value, stage: Filter, weight: Value) -> Value:
    """Valid correlation in polyphase form, many times faster than a one-channel Conv."""
    block, spans = stage.stride * stage.phases, weight.shape[2:]
    size = np.array(planes.shape[2:])
    wanted = (size - stage.array.shape) // stage.stride + 1
    positions = -(-wanted // stage.phases)
    planes = pad(planes, (0, 0), ((positions + spans - 1) * block - size).tolist())
    folded = apply("SpaceToDepth", planes, blocksize=block)
    folded = apply("Conv", folded, weight)
    unfolded = apply("DepthToSpace", folded, blocksize=stage.phases)
    return pad(unfolded, (0, 0), (wanted - positions * stage.phases).tolist())
