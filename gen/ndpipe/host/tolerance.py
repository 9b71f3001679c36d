"""How far a checked run's results may lie from the model's."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.frontend.builtins import Builtin

_BY_BOUND = {
    2: "cbrt log1p rsqrt",
    3: "exp exp2 exp10 expm1 log log2 log10",
    4: "acos acosh asin asinh cos cosh cospi hypot sin sincos sinh sinpi",
    5: "acospi asinpi atan atanh atanpi tan tanh",
    6: "atan2 atan2pi tanpi",
    16: "erf erfc lgamma lgamma_r pow pown powr rootn tgamma",
}
_ULPS = {name: bound for bound, names in _BY_BOUND.items() for name in names.split()}

_SUMS = re.compile("fadd|fsub|mad|mix|smoothstep|dot|cross|(fast_)?(length|distance|normalize)")
_SUM_ULPS = 8
"""Between a wide sum and the model's, which rounds every product and every partial sum."""

GROWTH = 16
"""How many times later arithmetic may magnify the error of a built-in function."""
_ELEMENTS_PER_STRAY = 100


def ulp_bound(name: str) -> int:
    """OpenCL 1.2's limit on a built-in's error, or 0 if it has one right answer.

    OpenCL asks less of the `native_` and `half_` forms and nothing of `lgamma`; these are ours.
    """
    return _ULPS.get(re.sub("^(native|half)_", "", name), 0)


def is_inexact(builtin: Builtin, *, wide_sums: bool = False) -> bool:
    return ulp_bound(builtin.name) > 0 or (wide_sums and bool(_SUMS.fullmatch(builtin.name)))


@dataclass(frozen=True)
class Tolerance:
    """The user's `rtol` and `atol`, or else what the inexact built-ins behind the values allow."""

    rtol: float = 0.0
    atol: float = 0.0
    calls: Collection[Builtin] = ()
    """The inexact built-ins whose results can reach the values."""

    @property
    def exact(self) -> bool:
        return not (self.rtol or self.atol or self.calls)

    @property
    def _share(self) -> float:
        """Of a value's size."""
        return GROWTH * sum(
            (ulp_bound(name) or _SUM_ULPS) * _spacing(np.dtype(type)) for name, type in self._causes
        )

    @property
    def _causes(self) -> set[tuple[str, str]]:
        """Each with its type. All sums count as one."""
        return {(c.name if ulp_bound(c.name) else "-fpc", c.args[0]) for c in self.calls}

    def explanation(self) -> list[str]:
        """The lines that end the message of a failed check."""
        if self.rtol or self.atol or not self.calls:
            return []
        names = ", ".join(sorted({name for name, _ in self._causes}))
        return [
            f"    This is beyond the {self._share:.1e} of their size that is allowed for {names}. "
            "If the kernel magnifies errors further, give --rtol or --atol."
        ]

    def accepts(self, hardware: NDArray[Any], model: NDArray[Any]) -> NDArray[np.bool_]:
        """For each number of two arrays of plain numbers."""
        is_real = model.dtype.kind in "fc"
        with np.errstate(all="ignore"):
            if (self.rtol or self.atol) and is_real:
                return np.isclose(hardware, model, self.rtol, self.atol, equal_nan=True)
            if self.rtol or self.atol or model.dtype.kind not in "fciu":
                return hardware == model
            return self._near(hardware, model) if is_real else _few_strays(hardware, model)

    def _near(self, hardware: NDArray[Any], model: NDArray[Any]) -> NDArray[np.bool_]:
        """A sum that cancels keeps the error of its terms, which a typical element stands for."""
        limits: Any = np.finfo(model.dtype)
        share = max(self._share, _spacing(model.dtype))
        wide = np.result_type(model.dtype, np.float64)
        allowed = share * _typical(model.astype(wide)) + float(limits.tiny)
        ours, theirs = hardware.astype(wide), model.astype(wide)
        if model.dtype.kind == "f":  # so that a result may overflow on one side only
            ours, theirs = (np.clip(each, limits.min, limits.max) for each in (ours, theirs))
        return np.isclose(ours, theirs, share, allowed, equal_nan=True)


def _spacing(dtype: np.dtype[Any]) -> float:
    limits: Any = np.finfo(dtype)
    return float(limits.eps)


def _typical(values: NDArray[Any]) -> float:
    """The root mean square of those that are finite."""
    sizes = np.abs(values[np.isfinite(values)])
    most = float(sizes.max(initial=0))
    return most and most * float(np.sqrt(np.mean(np.square(sizes / most))))


def _few_strays(hardware: NDArray[Any], model: NDArray[Any]) -> NDArray[np.bool_]:
    """A real that is converted to an integer now and then falls on the other side of a step."""
    strays = np.maximum(hardware, model) - np.minimum(hardware, model) == 1
    rare = np.count_nonzero(strays) <= -(-model.size // _ELEMENTS_PER_STRAY)
    return (hardware == model) | (strays & rare)
