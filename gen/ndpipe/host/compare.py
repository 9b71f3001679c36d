"""Compares what the hardware left in a buffer with what the model left."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.host.memory import Region, View

_SHOWN = 5


def difference(view: View, region: Region, rtol: float, atol: float) -> str | None:
    """Words how the two copies of a view differ, if they do."""
    ours, theirs = region.bytes_of(view), region.bytes_of(view, shadow=True)
    if np.array_equal(ours, theirs):
        return None
    dtype = np.dtype(view.argument.scalar or view.array.dtype)
    if ours.size % dtype.itemsize:
        dtype = np.dtype(np.uint8)
    hardware, model = ours.view(dtype), theirs.view(dtype)
    if rtol or atol:
        wrong = np.flatnonzero(~_close(hardware, model, rtol, atol))
    else:
        wrong = np.flatnonzero((ours != theirs).reshape(-1, dtype.itemsize).any(axis=1))
    if not wrong.size:
        return None
    shape = view.array.shape if view.array.size == model.size else model.shape
    lines = [f"{view} differs from the model in {wrong.size} of {model.size} elements"]
    for flat in map(int, wrong[:_SHOWN]):
        index = ", ".join(map(str, np.unravel_index(flat, shape))) or "0"
        lines.append(
            f"    {view.argument.name}[{index}]: "
            f"hardware {_show(hardware[flat])}, model {_show(model[flat])}"
        )
    return "\n".join(lines)


def _close(
    hardware: NDArray[Any], model: NDArray[Any], rtol: float, atol: float
) -> NDArray[np.bool_]:
    """For each element, whether its floats are within the tolerance and all else is equal."""
    if names := model.dtype.names:
        return np.logical_and.reduce([_close(hardware[n], model[n], rtol, atol) for n in names])
    if model.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            close = np.isclose(hardware, model, rtol=rtol, atol=atol, equal_nan=True)
    else:
        close = hardware == model
    return np.asarray(close.reshape(len(model), -1).all(axis=1))


def _show(value: Any) -> str:
    # The bits tell apart what prints alike, such as two NaNs.
    if value.dtype.kind == "f":
        return f"{value!s} (0x{value.tobytes()[::-1].hex()})"
    return str(value)
