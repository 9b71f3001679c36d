"""Gives each SIMD lane its own copy of whatever differs between lanes.

The lanes form a tile of one or more rows. What depends on only one of the two IDs is built once
for each column or row of the tile, so one load can feed many lanes.

Where the tile does not divide a group, the sets at the group's edge have idle lanes. They compute
like the others, but touch no shared memory and keep no loop going.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Add,
    Carried,
    Equal,
    FirstLane,
    Input,
    Kernel,
    Load,
    Loop,
    Memory,
    Op,
    Position,
    RtlCall,
    Store,
    UnsignedLess,
    conjuncts,
)
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.variance import varying_along_lanes
from ndpipe.passes.transforms.replicas import check_replicas


def make_lanes(kernel: Kernel, options: BuildOptions) -> Kernel:
    check_replicas(kernel, options.limits)
    return _Lanes(kernel).run() if kernel.signature.simd > 1 else kernel


def _for_lane(memory: Memory | None, lane: int) -> Memory | None:
    return replace(memory) if memory and memory.space is Space.PRIVATE else memory


class _Lanes(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._across, rows = kernel.signature.lane_shape
        self._all = range(kernel.signature.simd)
        self._bits: dict[Op, int] = defaultdict(int)
        """Those bits of a lane's number on which a value depends."""
        bits = {"lane": self._across - 1, "row": (rows - 1) * self._across}
        for field, varying in varying_along_lanes(kernel).items():
            for op in varying:
                self._bits[op] |= bits[field]
        self._copies: dict[Op, list[Op]] = {}
        self._memory = cache(_for_lane)
        columns, lines = self._lanes_in_use(0, "lane", "x"), self._lanes_in_use(1, "row", "y")
        self._in_use = [self.b.all(column, line) for line in lines for column in columns]

    def _lanes_in_use(self, axis: int, low: str, high: str) -> list[Op]:
        b, bits, signature = self.b, self.kernel.position_bits, self.kernel.signature
        required, count = signature.reqd_work_group_size, signature.lane_shape[axis]
        if count == 1 or (required and required[axis] % count == 0):
            return [b.const(1, 1)] * count
        b.location = signature.location
        size = (
            b.const(required[axis], 32)
            if required
            else b.outermost(Input(32, f"local_size_{axis}"))
        )
        last = b.binary(Add, b.zext(size, bits[low] + bits[high]), -1)
        last_lane, last_set = b.zext(last, bits[low]), b.slice(last, bits[low], bits[high])
        short = b.binary(Equal, b.outermost(Position(bits[high], high)), last_set)
        beyond = (b.binary(UnsignedLess, last_lane, lane) for lane in range(1, count))
        return [b.const(1, 1), *(b.invert(b.all(short, flag)) for flag in beyond)]

    def _in_lane(self, lane: int, op: Op) -> Op:
        return self._copies[op][lane] if op in self._copies else self.new[op]

    def _flag(self, lane: int, flag: Op) -> Op:
        """A lane's copy of a condition, which never holds for an idle lane."""
        return self.b.all(self._in_lane(lane, flag), self._in_use[lane])

    def _in_any(self, lanes: Sequence[int], flag: Op) -> Op:
        """The parts that they share are tested once, so that no such test fans out to them all.

        A lane is in use only if those to its left and above it are.
        """
        b, lowest, apart = self.b, lanes[0], lanes[0] ^ lanes[-1]
        parts = conjuncts(flag) if lanes[1:] else [flag]
        own = [part for part in parts if self._bits[part] & apart]
        shared = (self._in_lane(lowest, part) for part in parts if part not in own)
        first = [lane for lane in lanes if not (lane ^ lowest) & ~self._bits[flag]]
        each = (b.all(*(self._in_lane(k, part) for part in own), self._in_use[k]) for k in first)
        return b.all(*shared, b.any(*each))

    def _differs_by(self, op: Op) -> int:
        private = isinstance(op, Access) and op.memory and op.memory.space is Space.PRIVATE
        plain = isinstance(op, Store) and not private and not op.volatile
        return self._bits[op.address if isinstance(op, Store) and plain else op]

    def visit(self, op: Op) -> None:
        if not (bits := self._differs_by(op)):
            return super().visit(op)
        self.b.location = op.location
        sharing: dict[int, list[int]] = defaultdict(list)
        for lane in self._all:
            sharing[lane & bits].append(lane)
        copies = {first: self._for(lanes, op) for first, lanes in sharing.items()}
        for copy in copies.values():
            give_name(copy, op.name)
        self._copies[op] = [copies[lane & bits] for lane in self._all]

    def op(self, op: Op) -> Op:
        shared = isinstance(op, Access | FirstLane)
        return self._for(self._all, op) if shared else super().op(op)

    def _for(self, lanes: Sequence[int], op: Op) -> Op:
        """One operation that serves all these lanes. Of those that store, the highest wins."""
        b, lane = self.b, lanes[0]
        changes: dict[str, Any] = {}
        if isinstance(op, FirstLane):
            return self._in_lane(lane, op.x)
        if isinstance(op, Position):
            return b.const(lane if op.field == "lane" else lane // self._across, op.width)
        if isinstance(op, Access):
            memory = self._memory(op.memory, lane)
            changes = {"memory": memory, "owners": sum(1 << each for each in lanes)}
            harmless = (
                memory and not lanes[1:] and (memory is not op.memory or isinstance(op, Load))
            )
            changes |= {} if harmless else {"enable": self._in_any(lanes, op.enable)}
        if isinstance(op, RtlCall):
            changes = {"enable": self._flag(lane, op.enable)}
        if isinstance(op, Store):
            data = self._in_lane(lane, op.data)
            for later in lanes[1:]:
                data = b.select(self._flag(later, op.enable), self._in_lane(later, op.data), data)
            changes["data"] = data
        return b.make(op.with_operands(partial(self._in_lane, lane), **changes))

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        following = {
            copy: self._in_lane(lane, value)
            for carried, value in loop.next.items()
            for lane in self._all
            if not lane & ~self._bits[carried]
            if isinstance(copy := self._in_lane(lane, carried), Carried)
        }
        return self._in_any(self._all, loop.again), following
