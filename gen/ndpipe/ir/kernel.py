"""A kernel, and ways to search it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from ndpipe.errors import Location
from ndpipe.frontend.program import Signature
from ndpipe.ir.addresses import Address
from ndpipe.ir.effects import Access, Barrier, Memory, Transfer
from ndpipe.ir.loops import Loop, Result
from ndpipe.ir.op import Op

_Op = TypeVar("_Op", bound=Op)


class RegionDemand(NamedTuple):
    """The least work that is usual for a region. It is an estimate, never a proof."""

    trips: int = 1
    """Of a loop, each time that it is entered."""
    fewest_trips: int = 1
    """Those that can be counted on whatever the arguments are."""
    streamed: int = 0
    """The bytes that each item moves over one AXI master in one direction."""


class Rotation(NamedTuple):
    """The iterations of a loop take the copies of an array in turn, from the first in each run."""

    loop: int
    copies: int


@dataclass(eq=False)
class Kernel:
    signature: Signature
    body: list[Op]
    setup: list[Op] = field(default_factory=list[Op])
    """Once regions are isolated: the launch-invariant values."""
    merged_barriers: tuple[Location, ...] = ()
    """Barriers whose work is done by the entry, turn or exit of a loop."""
    signalling: frozenset[str] = frozenset()
    """The channels whose reader polls memory, and so may look at this kernel's stores."""
    addresses: Mapping[int | None, Address] = field(default_factory=dict[int | None, Address])
    """By the number of the access. They are analysed once, before narrowing hides their shape."""
    demands: Mapping[int | None, RegionDemand] = field(
        default_factory=dict[int | None, RegionDemand]
    )
    """By the number of the loop; None stands for the kernel's own region."""
    rotations: Mapping[int, Rotation] = field(default_factory=dict[int, Rotation])
    """By the number of the memory, once copies are assigned."""
    sees_groups: bool = False
    """Whether the source asks anything whose answer depends on the local size."""

    def rotation(self, op: Op) -> Rotation | None:
        memory = op.memory if isinstance(op, Access) else None
        return memory and self.rotations.get(memory.number)

    def address(self, access: Access) -> Address:
        return self.addresses[access.number]

    @property
    def single(self) -> bool:
        """Whether it is one work-item."""
        return self.signature.kind != "ndrange"

    def streams(self, loop: Loop) -> bool:
        """Whether a loop overlaps one context's iterations, as others do not fill it."""
        alone = self.single or loop.hints.lone or loop.hints.by_rows
        return not loop.grouped and (alone or self.takes_turns(loop))

    def takes_turns(self, loop: Loop) -> bool:
        """Whether work-items must go through a loop one after another, to reach a channel."""
        return not (self.single or loop.grouped) and any(every(Transfer, loop.body))

    @property
    def group_items(self) -> int | None:
        """The most pipeline items in a group, each item being one set of SIMD lanes."""
        if not (required := self.signature.reqd_work_group_size):
            return self.signature.max_work_group_size  # its rows may be one work-item long
        return math.prod(self._in_items(required))

    def _in_items(self, size: tuple[int, int, int]) -> list[int]:
        return [
            -(-n // lanes) for n, lanes in zip(size, (*self.signature.lane_shape, 1), strict=True)
        ]

    @property
    def position_bits(self) -> dict[str, int]:
        """The width of each field of a `Position`. A single work-item has nothing to count."""
        signature = self.signature
        bound = 1 if self.single else self.group_items or 1 << 32
        x, y, z = self._in_items(signature.reqd_work_group_size or (bound, bound, bound))
        lanes, rows = signature.lane_shape
        counts = {"lane": lanes, "row": rows, "x": x, "y": y, "z": z, "index": bound, "last": 2}
        return {name: (count - 1).bit_length() for name, count in counts.items()}


def walk(region: Sequence[Op]) -> Iterator[Op]:
    """Every operation in program order, a loop's body before the loop itself."""
    for op in region:
        if isinstance(op, Loop):
            yield from walk(op.body)
        yield op


def every(kind: type[_Op], region: Sequence[Op]) -> Iterator[_Op]:
    """The operations of one class, in the order of `walk`."""
    return (op for op in walk(region) if isinstance(op, kind))


def uses(loop: Loop) -> list[Op]:
    """Every value that a loop reads, whether it is made inside or outside."""
    found = [loop.again, *loop.next.values()]
    for op in loop.body:
        found += [*op.args, *uses(op)] if isinstance(op, Loop) else op.args
    return found


def results_of_loops(kernel: Kernel) -> dict[Loop, list[Result]]:
    results: dict[Loop, list[Result]] = defaultdict(list)
    for result in every(Result, kernel.body):
        results[result.loop].append(result)
    return results


def memories_in(region: Sequence[Op]) -> list[Memory]:
    return list(dict.fromkeys(op.memory for op in every(Access, region) if op.memory))


def gathers_group(op: Op) -> bool:
    """Whether no work-item gets past `op` until its whole group has reached it."""
    return isinstance(op, Barrier) or (isinstance(op, Loop) and op.grouped)
