"""Gives each SIMD lane its own copy of whatever differs between lanes.

Where the lanes do not divide a group's X size, the last set of each row has idle lanes. They
compute like the others, but touch no shared memory and keep no loop going.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from ndpipe.frontend.llvm import Space
from ndpipe.ir import (
    Access,
    Add,
    Carried,
    Equal,
    Input,
    Kernel,
    Loop,
    Memory,
    Op,
    Position,
    RtlCall,
    Store,
    UnsignedLess,
)
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.variance import varying_in_lanes
from ndpipe.passes.transforms.replicas import check_replicas


def make_lanes(kernel: Kernel, options: BuildOptions) -> Kernel:
    check_replicas(kernel, options.limits)
    return _Lanes(kernel).run() if kernel.signature.simd > 1 else kernel


def _for_lane(memory: Memory | None, lane: int) -> Memory | None:
    return replace(memory) if memory and memory.space is Space.PRIVATE else memory


class _Lanes(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._count = kernel.signature.simd
        self._varying = varying_in_lanes(kernel)
        self._copies: dict[Op, list[Op]] = {}
        self._memory = cache(_for_lane)
        self._in_use = self._lanes_in_use()

    def _lanes_in_use(self) -> list[Op]:
        b, bits, required = (
            self.b,
            self.kernel.position_bits,
            self.kernel.signature.reqd_work_group_size,
        )
        if required and required[0] % self._count == 0:
            return [b.const(1, 1)] * self._count
        b.location = self.kernel.signature.location
        size = b.const(required[0], 32) if required else b.outermost(Input(32, "local_size_0"))
        last = b.binary(Add, b.zext(size, bits["lane"] + bits["x"]), -1)
        last_lane, last_set = b.zext(last, bits["lane"]), b.slice(last, bits["lane"], bits["x"])
        short = b.binary(Equal, b.outermost(Position(bits["x"], "x")), last_set)
        beyond = (b.binary(UnsignedLess, last_lane, lane) for lane in range(1, self._count))
        return [b.const(1, 1), *(b.invert(b.all(short, flag)) for flag in beyond)]

    def _flags(self, flag: Op) -> list[Op]:
        """Each lane's copy of a condition, which never holds for an idle lane."""
        return [self.b.all(*pair) for pair in zip(self._lanes(flag), self._in_use, strict=True)]

    def _in_any_lane(self, flag: Op) -> Op:
        return self.b.any(*self._flags(flag)) if flag in self._copies else self.new[flag]

    def _lanes(self, op: Op) -> list[Op]:
        return self._copies.get(op) or [self.new[op]] * self._count

    def visit(self, op: Op) -> None:
        if op not in self._varying or (isinstance(op, Store) and self._one_place(op)):
            return super().visit(op)
        self.b.location = op.location
        if isinstance(op, Position):
            copies = [self.b.const(lane, op.width) for lane in range(self._count)]
        else:
            copies = [self.b.make(self._in_lane(op, lane)) for lane in range(self._count)]
        for copy in copies:
            give_name(copy, op.name)
        self._copies[op] = copies

    def _in_lane(self, op: Op, lane: int) -> Op:
        def value(arg: Op) -> Op:
            return self._copies[arg][lane] if arg in self._copies else self.new[arg]

        if isinstance(op, Access):
            memory, enable = self._memory(op.memory, lane), value(op.enable)
            if memory is None or (memory is op.memory and isinstance(op, Store)):
                enable = self.b.all(enable, self._in_use[lane])
            return op.with_operands(value, enable=enable, owner=lane, memory=memory)
        if isinstance(op, RtlCall):
            return op.with_operands(value, enable=self.b.all(value(op.enable), self._in_use[lane]))
        return op.with_operands(value)

    def _one_place(self, access: Store) -> bool:
        private = access.memory is not None and access.memory.space is Space.PRIVATE
        return access.address not in self._varying and not private and not access.volatile

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access):
            return super().op(op)
        # One access serves every lane. Of the lanes that store, the highest wins.
        some = self._in_any_lane(op.enable)
        if not isinstance(op, Store):
            return self.copy(op, enable=some)
        data, *later = self._lanes(op.data)
        for enable, value in zip(self._flags(op.enable)[1:], later, strict=True):
            data = self.b.select(enable, value, data)
        return self.copy(op, enable=some, data=data)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        following: dict[Carried, Op] = {}
        for carried, value in loop.next.items():
            carriers = (each for each in self._lanes(carried) if isinstance(each, Carried))
            following.update(zip(carriers, self._lanes(value), strict=True))
        return self._in_any_lane(loop.again), following
