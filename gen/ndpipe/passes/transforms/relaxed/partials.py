"""Keeps an accumulator as partial results in a ring, so that an iteration can start every cycle.

The accumulator's true value is always its value in the IR combined with all that its rings hold.
An iteration works on the ring's oldest partial result and puts it back. The last one instead takes
its partial result out of the loop, and leaves in the ring the value that came in.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ndpipe.hw import operators
from ndpipe.hw.operators.format import FORMATS, keeps_subnormals
from ndpipe.ir import Binary, Carried, Equal, FloatAdd, FloatMul, Kernel, Loop, Op, Result, walk
from ndpipe.ir.rewrite import give_name
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.reductions import may_reorder
from ndpipe.passes.transforms.relaxed.accumulators import (
    Accumulator,
    Choice,
    Site,
    find_accumulators,
)
from ndpipe.passes.transforms.rings import RING_LATENCY, Ring, StatefulRewriter, Variable
from ndpipe.verilog.library import allow_unused

_SELECTS = 2
"""Cycles for the selects before and after an operator."""
_NEUTRAL: dict[tuple[type[Binary], int], int] = {
    (FloatAdd, 32): 1 << 31,  # -0, since -0 + +0 is +0
    (FloatAdd, 64): 1 << 63,
    (FloatMul, 32): 0x3F80 << 16,
    (FloatMul, 64): 0x3FF0 << 48,
}


def split_accumulators(kernel: Kernel, options: BuildOptions) -> Kernel:
    if kernel.signature.kind == "ndrange":  # Other work-items fill the latency.
        return kernel
    if not any(map(may_reorder, walk(kernel.body))):
        return kernel
    found = find_accumulators(kernel)
    return _Partials(kernel, found, options).run() if found else kernel


@cache
def _latency(kind: type[Binary], width: int, *, subnormals: bool) -> int:
    operator = operators.FloatAdd if kind is FloatAdd else operators.FloatMultiply
    sample = operator(FORMATS[width], subnormals=keeps_subnormals(width, subnormals))
    allow_unused(sample)
    return sample.latency


class _Partials(StatefulRewriter):
    def __init__(self, kernel: Kernel, found: list[Accumulator], options: BuildOptions) -> None:
        super().__init__(kernel)
        self._sites: dict[Op, tuple[Accumulator, Site]] = {
            site.carried: (each, site) for each in found for site in each.sites
        }
        self._totals: dict[Op, Accumulator] = {
            result: each for each in found for result in each.results
        }
        self._rings = {c: self._ring(*pair, options) for c, pair in self._sites.items()}
        self._kept: dict[Op, Op] = {}

    def _ring(self, accumulator: Accumulator, site: Site, options: BuildOptions) -> Ring:
        width = site.carried.width
        latency = _latency(accumulator.kind, width, subnormals=options.subnormals)
        length = site.operators * (latency + _SELECTS) + RING_LATENCY
        name = f"partial {site.carried.name or 'result'}"
        location = site.loop.location or self.kernel.signature.location
        return Ring(self, name, location, width=width, length=length, distance=length)

    def assigned_in(self, loop: Loop) -> Iterable[Variable]:
        rings = (self._rings[op] for op in walk(loop.body) if op in self._rings)
        return [variable for ring in rings for variable in ring.variables]

    def loop(self, loop: Loop) -> Loop:
        for accumulator, site in self._sites.values():
            if accumulator.loop is loop:
                self._rings[site.carried].restart()
            if site.loop is loop:
                self._kept[site.carried] = self.b.all(*map(self._holds, site.kept))
        return super().loop(loop)

    def _holds(self, choice: Choice | bool) -> Op:
        if isinstance(choice, bool):
            return self.b.const(choice, 1)
        return self.b.select(self._early(choice.flag), *map(self._holds, choice[1:]))

    def _early(self, op: Op) -> Op:
        """A value that may come later in the program, though it need not."""
        if op in self.new:
            return self.new[op]
        return self.b.make(op.with_operands(self._early))

    def op(self, op: Op) -> Op:
        if op in self._sites:
            neutral = self.b.const(_NEUTRAL[self._sites[op][0].kind, op.width], op.width)
            return self._rings[op].oldest(self._kept[op], neutral)
        value = super().op(op)
        for site in self._totals[op].sites if op in self._totals else ():
            self.b.location = site.loop.location
            value = self._combine(self._totals[op].kind, value, self._rings[site.carried], op.name)
        return value

    def still_carried(self, carried: Op) -> bool:
        return carried not in self._sites

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        for carried in (carried for carried in loop.next if carried in self._sites):
            self.b.location = loop.next[carried].location
            choice = map(self.value, (loop.again, loop.next[carried], carried.initial))
            self._rings[carried].push(self._kept[carried], self.b.select(*choice))
        return super().turn(loop)

    def _combine(self, kind: type[Binary], value: Op, ring: Ring, name: str) -> Op:
        """A loop with one operator, over the words that the ring has taken since its restart."""
        b = self.b
        end, origin, warm = map(self.get, (ring.pointer, ring.origin, ring.warm))
        needed = b.any(warm, b.invert(b.binary(Equal, end, origin)))
        start = b.select(warm, end, origin)
        b.open_region()
        index = b.append(Carried(start))
        total = b.append(Carried(value))
        give_name(total, name)
        following = {
            index: ring.after(index),
            total: b.binary(kind, total, ring.read(index, needed)),
        }
        again = b.all(needed, b.invert(b.binary(Equal, following[index], end)))
        loop = b.append(Loop(next(self.loop_numbers), b.close_region(), again, following))
        index, total = (b.make(Result(loop, op)) for op in following.values())
        # The pointer stays where it is, but whatever next uses the ring now waits for this loop.
        self.assign(ring.pointer, index, needed)
        return b.select(needed, total, value)
