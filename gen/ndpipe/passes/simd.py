"""Gives each SIMD lane its own copy of whatever differs between lanes."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from ndpipe.frontend.llvm import Space
from ndpipe.ir.ops import ACCESSES, Access, Kernel, Kind, Loop, Memory, Op
from ndpipe.ir.rewrite import Rewriter, give_name
from ndpipe.ir.variance import varying_in_lanes


def make_lanes(kernel: Kernel) -> Kernel:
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
        if op not in self._varying or (op.kind is Kind.STORE and self._one_place(op)):
            return super().visit(op)
        self.b.location = op.location
        if op.kind is Kind.POSITION:
            copies = [self.b.const(lane, op.width) for lane in range(self._count)]
        else:
            columns = zip(*map(self._lanes, op.args), strict=True)
            copies = [
                self.b.make(op.kind, op.width, args, self._detail(op, lane))
                for lane, args in enumerate(columns)
            ]
        for copy in copies:
            give_name(copy, op.name)
        self._copies[op] = copies

    def _detail(self, op: Op, lane: int) -> object:
        if op.kind not in ACCESSES:
            return op.detail
        return replace(op.detail, owner=lane, memory=self._memory(op.detail.memory, lane))

    def _one_place(self, store: Op) -> bool:
        access: Access = store.detail
        private = access.memory is not None and access.memory.space is Space.PRIVATE
        return store.args[0] not in self._varying and not private and not access.volatile

    def op(self, op: Op) -> Op:
        if op.kind not in ACCESSES:
            return super().op(op)
        # One access serves every lane. Of the lanes that store, the highest wins.
        enables = self._lanes(op.args[1])
        args = [self.new[op.args[0]], self.b.any(*enables)]
        if op.kind is Kind.STORE:
            data, *later = self._lanes(op.args[2])
            for enable, value in zip(enables[1:], later, strict=True):
                data = self.b.select(enable, value, data)
            args.append(data)
        return self.b.make(op.kind, op.width, args, op.detail)

    def turn(self, loop: Loop) -> tuple[Op, dict[Op, Op]]:
        following: dict[Op, Op] = {}
        for carried, value in loop.next.items():
            following.update(zip(self._lanes(carried), self._lanes(value), strict=True))
        return self.b.any(*self._lanes(loop.again)), following
