"""Checks the sizes of a launch against its kernel, and picks a local size."""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, Protocol

from ndpipe.errors import LaunchError
from ndpipe.job import NDRange, Triple
from ndpipe.wording import count, shape

USUAL_GROUP = 256
"""The most work-items of a group that the host picks, where the kernel sets no bound."""
_ID_LIMIT = 1 << 32

Fault = Literal["dimensions", "global size", "local size", "global offset"]


class Kernel(Protocol):
    """What a kernel's hardware allows, from its manifest or from its signature."""

    @property
    def reqd_work_group_size(self) -> Triple | None: ...
    @property
    def max_work_group_size(self) -> int | None: ...
    @property
    def declared_task(self) -> bool: ...
    @property
    def uses_global_offset(self) -> bool: ...


class RangeError(LaunchError):
    """Sizes that a kernel cannot run. `fault` says which of them is to blame."""

    def __init__(self, message: str, fault: Fault = "global size") -> None:
        super().__init__(message)
        self.fault: Fault = fault


def plan(
    name: str,
    kernel: Kernel,
    global_size: object,
    local_size: object = None,
    global_offset: object = None,
) -> NDRange:
    """The work-items of a launch, if the kernel's hardware can run them."""
    sizes = _read(name, "global size", global_size, least=0)
    dims = len(sizes)
    offsets = [0] * dims
    if global_offset is not None:
        offsets = _read(name, "global offset", global_offset, least=0, dims=dims)
    if local_size is None:
        group = kernel.reqd_work_group_size or _pick_local_size(kernel, _pad(sizes, 1))
    else:
        group = _pad(_read(name, "local size", local_size, least=1, dims=dims), 1)
    ndrange = NDRange(dims, _pad(sizes, 1), group, _pad(offsets, 0))
    if fault := _task_fault(kernel, ndrange):
        raise RangeError(f"{name}: {fault}", "global size")
    if fault := _group_fault(kernel, ndrange):
        raise RangeError(f"{name}: {fault}", "local size")
    if fault := _offset_fault(kernel, ndrange):
        raise RangeError(f"{name}: {fault}", "global offset")
    return ndrange


def _read(name: str, what: Fault, given: Any, least: int, dims: int = 0) -> list[int]:
    try:
        numbers = [operator.index(given)]
    except TypeError:
        try:
            numbers = [operator.index(number) for number in given]
        except TypeError:
            numbers = []
    if not 1 <= len(numbers) <= 3:
        fault = f"must be one to three whole numbers, not {given!r}"
        raise RangeError(f"{name}: the {what} {fault}", "dimensions")
    if dims and len(numbers) != dims:
        fault = f"has {count(len(numbers), 'dimension')}, but the global size has {dims}"
    elif min(numbers) < least:
        fault = f"must be at least {least} in each dimension, not {shape(numbers)}"
    elif max(numbers) >= _ID_LIMIT:
        fault = f"{shape(numbers)} does not fit in 32 bits"
    else:
        return numbers
    raise RangeError(f"{name}: the {what} {fault}", what)


def _pad(numbers: list[int], filler: int) -> Triple:
    x, y, z = [*numbers, filler, filler][:3]
    return x, y, z


def _pick_local_size(kernel: Kernel, global_size: Triple) -> Triple:
    """Fills dimension 0 first: neighbours along it usually touch neighbouring addresses."""
    room = kernel.max_work_group_size or USUAL_GROUP
    sizes: list[int] = []
    for size in global_size:
        sizes.append(next((n for n in range(min(room, size), 1, -1) if size % n == 0), 1))
        room //= sizes[-1]
    return _pad(sizes, 1)


def _task_fault(kernel: Kernel, ndrange: NDRange) -> str | None:
    if kernel.declared_task and ndrange.work_items > 1:
        return (
            "the kernel is declared as a single work-item, but the global size is "
            f"{shape(ndrange.global_size[: ndrange.work_dim])}\n"
            "Launch it with a global size of 1, or remove its task or max_global_work_dim(0) "
            "attribute."
        )
    return None


def _group_fault(kernel: Kernel, ndrange: NDRange) -> str | None:
    required, local_size = kernel.reqd_work_group_size, ndrange.local_size
    dims = max([ndrange.work_dim, *(d + 1 for d in range(3) if local_size[d] > 1)])
    local, whole = shape(local_size[:dims]), shape(ndrange.global_size[:dims])
    attribute = f"reqd_work_group_size{required}"
    if required and local_size != required:
        return (
            f"the local size {local} differs from the kernel's {attribute}\n"
            "Leave the local size out, or change the attribute."
        )
    items, bound = math.prod(local_size), kernel.max_work_group_size
    if not required and bound and items > bound:
        return (
            f"the local size {local} is more than the {count(bound, 'work-item')} a group "
            "that the hardware holds\n"
            f"Use smaller groups, or give the kernel __attribute__((max_work_group_size({items})))."
        )
    pairs = list(zip(ndrange.global_size, local_size, strict=True))
    if ndrange.work_items and any(size % group for size, group in pairs):
        rounded = shape(size + -size % group for size, group in pairs[:dims])
        other = f"change the kernel's {attribute}" if required else "leave the local size out"
        return (
            f"the local size {local} does not divide the global size {whole}\n"
            f"Round the global size up to {rounded}, or {other}."
        )
    return None


def _offset_fault(kernel: Kernel, ndrange: NDRange) -> str | None:
    if any(ndrange.global_offset) and not kernel.uses_global_offset:
        return (
            "the launch has a global offset, but the kernel is built without one\n"
            "Remove its uses_global_work_offset(0) attribute, or leave the offset out."
        )
    for size, offset in zip(ndrange.global_size, ndrange.global_offset, strict=True):
        if size + offset > _ID_LIMIT:
            return f"the global offset {offset} plus the global size {size} does not fit in 32 bits"
    return None
