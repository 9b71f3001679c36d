"""Lets a loop read its index streams ahead of the stores whose addresses they give.

In `a[index[i]] += 1` with no `restrict`, each store might overwrite a later index. The loop keeps
the range that it has stored to, and ends early if a stream is about to enter that. A new loop
around it then waits for the stores, and starts it again from there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from ndpipe.ir.alias import Aliases
from ndpipe.ir.ops import ACCESSES, Hints, Kernel, Kind, Loop, Op, walk
from ndpipe.ir.rewrite import Rewriter
from ndpipe.passes.hoist import may_see_others


def restart_on_overlap(kernel: Kernel) -> Kernel:
    """Needs each access's strides."""
    if kernel.single and (restart := _Restart(kernel)).found:
        return restart.run()
    return kernel


@dataclass(frozen=True)
class _Risk:
    streams: list[Op]
    stores: list[Op]


def _risk(loop: Loop, aliases: Aliases) -> _Risk | None:
    """None unless this frees a loop that would otherwise wait for memory in every iteration."""
    accesses = [op for op in loop.body if op.kind in ACCESSES and op.detail.memory is None]
    if not loop.hints.pipelined or any(op.kind is Kind.LOOP for op in loop.body):
        return None
    if loop.hints.ivdep or may_see_others(loop):
        return None
    stores = [op for op in accesses if op.kind is Kind.STORE]
    threats = {
        load: [store for store in stores if aliases.ever(store.detail, load.detail)]
        for load in accesses
        if load.kind is Kind.LOAD
    }
    streams = [
        load
        for load, found in threats.items()
        if found and all(_may_part(load, store, loop) for store in found)
    ]
    inputs: dict[Op, set[Op]] = {}
    for op in loop.body:
        inputs[op] = {op}.intersection(threats).union(*(inputs.get(arg, ()) for arg in op.args))
    steering = {
        load for store in stores for load in inputs.get(store.args[0], ()) if store in threats[load]
    }
    if not steering or not steering <= set(streams):
        return None
    return _Risk(streams, [store for store in stores if any(store in threats[s] for s in streams)])


def _may_part(load: Op, store: Op, loop: Loop) -> bool:
    """Whether the load is a stream, of another argument than the store's."""
    loaded, stored = load.detail.buffers, store.detail.buffers
    return loop.number in dict(load.detail.strides) and not (loaded and stored and loaded & stored)


class _Restart(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        aliases = Aliases(kernel.signature)
        loops: list[Loop] = [op.detail for op in walk(kernel.body) if op.kind is Kind.LOOP]
        self.found = {loop: risk for loop in loops if (risk := _risk(loop, aliases))}
        self._streams = {op: loop for loop, risk in self.found.items() for op in risk.streams}
        self._first_free = 1 + max((loop.number for loop in loops), default=0)
        self._starts: dict[Op, Op] = {}
        self._inner: dict[Op, Op] = {}
        self._lasts: dict[Op, Op] = {}

    def loop(self, op: Op) -> Op:
        loop: Loop = op.detail
        if loop not in self.found:
            return super().loop(op)
        b = self.b
        b.open_region()
        starts = {c: b.make(Kind.CARRIED, c.width, (self.value(c.args[0]),)) for c in loop.next}
        self._starts |= starts
        inner = super().loop(op)
        inner.detail.hints = replace(loop.hints, restarted=True)

        def last(value: Op) -> Op:
            return b.make(Kind.RESULT, value.width, (inner, self.value(value)))

        following = {starts[carried]: last(value) for carried, value in loop.next.items()}
        results = (r for r in walk(self.kernel.body) if r.kind is Kind.RESULT and r.args[0] is op)
        self._lasts |= {result: last(result.args[1]) for result in results}
        again, hints = last(loop.again), Hints(pipelined=False, restarts=True)
        outer = Loop(
            self._first_free + loop.number, b.close_region(), again, following, hints=hints
        )
        return b.make(Kind.LOOP, 0, (), outer)

    def turn(self, loop: Loop) -> tuple[Op, dict[Op, Op]]:
        again, following = super().turn(loop)
        b, risk = self.b, self.found.get(loop, _Risk([], []))
        for store in risk.stores:
            address, enables = (self.value(arg) for arg in store.args[:2])
            stored = b.invert(b.binary(Kind.EQ, enables, 0))
            ends = address, b.binary(Kind.ADD, address, store.detail.bytes - 1)
            bounds: list[Op] = []
            for end, start in zip(ends, (-1, 0), strict=True):
                old = b.make(Kind.CARRIED, end.width, (b.const(start, end.width),))
                beyond = b.binary(Kind.ULT, *((end, old) if start else (old, end)))
                following[old] = b.select(b.all(stored, beyond), end, old)
                bounds.append(following[old])
            for load in risk.streams:
                first = b.binary(
                    Kind.ADD, self.value(load.args[0]), dict(load.detail.strides)[loop.number]
                )
                last = b.binary(Kind.ADD, first, load.detail.bytes - 1)
                clear = b.binary(Kind.ULT, last, bounds[0]), b.binary(Kind.ULT, bounds[1], first)
                again = b.all(again, b.any(*clear))
        return again, following

    def op(self, op: Op) -> Op:
        b = self.b
        if op in self._starts:
            return b.make(Kind.CARRIED, op.width, (self._starts[op],))
        if op in self._lasts:
            return b.make(Kind.RESULT, op.width, (self.value(op.args[0]), self._lasts[op]))
        if op not in self._streams:
            return super().op(op)
        access = replace(op.detail, opening=self._streams[op].number)
        return b.make(op.kind, op.width, [self.value(arg) for arg in op.args], access)
