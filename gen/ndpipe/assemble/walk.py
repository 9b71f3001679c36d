"""How a launch is walked: what the dispatcher counts, and what the items of a group count.

A kernel that cannot tell its groups apart along an axis needs only one counter for that axis.
If it streams through memory along the first, it goes through whole rows of the NDRange.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from amaranth import Const, Value

from ndpipe.ir import Head, Pattern, Position, Transfer, is_global
from ndpipe.schedule.result import Schedule

_ID_BITS = 32


def _likes_rows(schedule: Schedule) -> bool:
    """Whether its bursts grow with the length of a row, and no cache lives on a group's reuse."""
    for unit in schedule.units:
        patterns = {schedule.kernel.address(op).pattern for op in unit.sites if is_global(op)}
        moving = patterns - {Pattern.UNIFORM, Pattern.REPEATED}
        if moving and (unit.cache_bytes or moving != {Pattern.STREAMING}):
            return False
    return True


class Walk:
    """`values` are always the launch's registers. A walk that is `exact` keeps every group as the
    host gave it, so that a profile can show them, unless that would change the order."""

    def __init__(self, schedule: Schedule, *, exact: bool) -> None:
        kernel = schedule.kernel
        self._signature = signature = kernel.signature
        read = {op.field for op in schedule.ops if isinstance(op, Head | Position) and op.width}
        unread = [read.isdisjoint({name, f"id_{k}", f"base_{k}"}) for k, name in enumerate("xyz")]
        # The order of work-items shows at a channel.
        ordered = any(isinstance(op, Transfer) for op in schedule.ops)
        free = not (ordered or kernel.single or schedule.sizes.groups)
        free = free and not signature.reqd_work_group_size
        alone = signature.compute_units == 1 and not signature.max_work_group_size
        blind = free and alone and not kernel.sees_groups
        by_rows = blind and not all(unread[1:]) and _likes_rows(schedule)
        free = by_rows or (free and not exact)
        self._repeats = [free and axis > 0 and (by_rows or unread[axis]) for axis in range(3)]
        """Whether the dispatcher counts an axis's work-items, as if each were a group."""
        self._repeats[1] &= signature.lane_shape[1] == 1
        self._whole = by_rows or (blind and all(self._repeats[1:]))
        """Whether the first axis is one group."""

    def registers(self, values: Any) -> Mapping[str, Value]:
        """Those that the compute units see in place of the host's."""
        return {"local_size_0": values["global_size_0"]} if self._whole else {}

    def group_size(self, values: Any) -> list[Value]:
        signature = self._signature
        if fixed := signature.reqd_work_group_size if signature.kind == "ndrange" else (1, 1, 1):
            return [Const(size, _ID_BITS) for size in fixed]
        return [
            Const(1, _ID_BITS) if repeats else values[f"local_size_{axis}"]
            for axis, repeats in enumerate(self._repeats)
        ]

    def item_bits(self, bits: Mapping[str, int]) -> tuple[int, int, int]:
        """Of the local IDs that are counted, given the widths of a `Position`'s fields."""
        x, y, z = (bits[name] * (not skip) for name, skip in zip("xyz", self._repeats, strict=True))
        return x, y, z

    def counts(self, values: Any) -> list[Value]:
        """The groups along each axis, in no more bits than a global size leaves them."""
        counts: list[Value] = []
        for axis, size in enumerate(self.group_size(values)):
            count = values[f"{'global_size' if self._repeats[axis] else 'num_groups'}_{axis}"]
            spare = size.value.bit_length() - 1 if isinstance(size, Const) else 0
            counts.append(count[: _ID_BITS - spare])
        return [values["global_size_0"].any(), *counts[1:]] if self._whole else counts
