"""Gives each SIMD lane its own copy of whatever differs between lanes."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Access, Carried, Kernel, Loop, Memory, Op, Position, Store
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
            return op.with_operands(value, owner=lane, memory=self._memory(op.memory, lane))
        return op.with_operands(value)

    def _one_place(self, access: Store) -> bool:
        private = access.memory is not None and access.memory.space is Space.PRIVATE
        return access.address not in self._varying and not private and not access.volatile

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access):
            return super().op(op)
        # One access serves every lane. Of the lanes that store, the highest wins.
        enables = self._lanes(op.enable)
        some = self.b.any(*enables)
        if not isinstance(op, Store):
            return self.copy(op, enable=some)
        data, *later = self._lanes(op.data)
        for enable, value in zip(enables[1:], later, strict=True):
            data = self.b.select(enable, value, data)
        return self.copy(op, enable=some, data=data)

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        following: dict[Carried, Op] = {}
        for carried, value in loop.next.items():
            carriers = (each for each in self._lanes(carried) if isinstance(each, Carried))
            following.update(zip(carriers, self._lanes(value), strict=True))
        return self.b.any(*self._lanes(loop.again)), following
