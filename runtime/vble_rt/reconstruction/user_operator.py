"""A user's linear operator, checked, as a map from CHW planes to real numbers."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from vble_rt.base.arrays import Array, Floats
from vble_rt.base.layout import Layout

_DOT_TESTS = 4
_MOST_MISMATCH = 0.02  # which admits single precision, and the gridding of a non-uniform FFT


class UserOperator:
    """Complex data is its real parts followed by its imaginary parts."""

    def __init__(self, operator: Any, layout: Layout, data: Array) -> None:
        try:
            self._operator = aslinearoperator(operator)
        except (TypeError, ValueError):
            raise ValueError(
                "the operator must be a matrix, or have shape, matvec and rmatvec as SciPy's "
                f"LinearOperator does; a {type(operator).__name__} of this kind does not"
            ) from None
        self._layout = layout
        needed = data.size, int(np.prod(layout.shape))
        if tuple(self._operator.shape) != needed:
            raise ValueError(
                f"the operator's shape is {tuple(self._operator.shape)}, but {data.size} values "
                f"of y and an image of shape {layout.shape} need {needed}"
            )
        self.shape = layout.to_planes(np.broadcast_to(0, layout.shape)).shape
        kind = np.dtype(self._operator.dtype)
        self._kind = kind if kind.kind in "fc" else np.dtype(np.float64)
        rng = np.random.default_rng(0)
        answer = self._applied(rng.standard_normal(self.shape))
        if not (np.isfinite(answer).all() and answer.any()):
            raise ValueError("the operator gives only zeros, or values that are not finite")
        # If either side is real, the imaginary parts say nothing about a real image.
        self._is_complex = np.iscomplexobj(answer) and np.iscomplexobj(data)
        self._data_kind = np.result_type(answer, self._kind)
        self._check_adjoint(rng)

    def real(self, data: Array) -> Floats:
        flat = np.ravel(data)
        return np.r_[flat.real, flat.imag] if self._is_complex else flat.real.astype(np.float64)

    def for_each_part(self, values: Array) -> Array:
        """What holds of each datum, for the real data."""
        return np.tile(np.ravel(values), 1 + self._is_complex)

    def forward(self, planes: Floats) -> Floats:
        return self.real(self._applied(planes))

    def adjoint(self, data: Floats) -> Floats:
        joined: Array = data
        if self._is_complex:
            joined = data[: len(data) // 2] + 1j * data[len(data) // 2 :]
        flat = np.real(self._operator.rmatvec(joined.astype(self._data_kind)))
        return self._layout.to_planes(flat.astype(np.float64).reshape(self._layout.shape))

    def _applied(self, planes: Floats) -> Array:
        flat = self._layout.from_planes(planes).astype(self._kind, order="C").ravel()
        return np.asarray(self._operator.matvec(flat))

    def _check_adjoint(self, rng: np.random.Generator) -> None:
        """The dot test: `⟨A x, r⟩ = ⟨x, Aᴴ r⟩` for random `x` and `r`."""
        sides = []
        for _ in range(_DOT_TESTS):
            image = rng.standard_normal(self.shape)
            data = self.forward(image)
            probe = rng.standard_normal(data.shape)
            try:
                sides.append((np.vdot(data, probe), np.vdot(image, self.adjoint(probe))))
            except NotImplementedError:
                raise ValueError("the operator has no adjoint: give it an rmatvec") from None
        forward, backward = np.transpose(sides)
        size = np.linalg.norm(forward)
        if np.linalg.norm(forward - backward) <= _MOST_MISMATCH * size:
            return
        factor = np.vdot(forward, backward) / size**2
        hint = "rmatvec must be the conjugate transpose of a linear matvec, not its inverse"
        if np.linalg.norm(factor * forward - backward) < _MOST_MISMATCH * abs(factor) * size:
            hint = f"rmatvec is {factor:.4g} times what it should be"
        raise ValueError(
            f"the operator's adjoint fails the dot test: <A x, r> is {forward[0]:.4g} but "
            f"<x, A^H r> is {backward[0]:.4g}; {hint}"
        )
