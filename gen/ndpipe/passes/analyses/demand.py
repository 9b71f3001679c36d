"""Fills in `Kernel.demands`: how much work a region can be counted on to have.

Only the sharing of hardware rests on these estimates. One that is too high costs speed, so each
is the least that is usual.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ndpipe.ir import (
    Access,
    Carried,
    Comparison,
    Concat,
    Constant,
    Equal,
    Kernel,
    Load,
    Loop,
    Op,
    Or,
    Pattern,
    Position,
    RegionDemand,
    SignExtend,
    Store,
    conjuncts,
    every,
    inverse_of,
    is_global,
)
from ndpipe.ir.bits import signed
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.linear import Linearizer
from ndpipe.passes.analyses.loops import changing_values
from ndpipe.passes.analyses.variance import from_data, varying_in_launch

USUAL_TRIPS = 16
"""Of a loop that counts up to an argument, which is the problem's size as a rule."""
_LONGEST_STEP = 16
"""A loop with longer steps shares its range out among work-items, and may well run once."""
_GUARDED = 4
"""Items that fail a test of bounds skip the loop, so this many times fewer trips are counted on."""


def estimate_demands(kernel: Kernel, options: BuildOptions) -> Kernel:
    estimates = _Estimates(kernel, options)
    loops = every(Loop, kernel.body)
    demands = {loop.number: estimates.demand(loop.body, loop) for loop in loops}
    return replace(kernel, demands={None: estimates.demand(kernel.body, None), **demands})


def _contradict(flags: Sequence[Op], others: set[Op]) -> bool:
    """Whether they lie on the other side of a branch, so that both cannot be usual."""
    inverses = {inverse_of(flag) for flag in others}
    return any(flag in inverses or inverse_of(flag) in others for flag in flags)


class _Estimates:
    def __init__(self, kernel: Kernel, options: BuildOptions) -> None:
        self._kernel, self._beat = kernel, options.bus_bits // 8
        self._cached = {
            arg.name
            for arg in kernel.signature.args
            if options.caches.get(f"{kernel.signature.name}.{arg.name}", arg.cache_bytes)
        }
        self._linear = Linearizer()
        self._varying, self._data = varying_in_launch(kernel), from_data(kernel)

    def demand(self, ops: Sequence[Op], loop: Loop | None) -> RegionDemand:
        streams, assumed = Counter[tuple[bool, str, Hashable]](), set[Op]()
        for op in filter(is_global, ops):
            flags = conjuncts(op.enable)
            if not op.buffers or len(op.buffers) > 1 or _contradict(flags, assumed):
                continue
            (name,), writes = op.buffers, isinstance(op, Store)
            if self._scatters(op):
                streams[True, name, op] = self._beat
            elif self._streams(op) and (writes or not self._may_hit(op, name, loop)):
                # Loads a constant distance apart may share what they fetch.
                key = writes, name, op if writes else self._linear.of(op.address).terms
                streams[key] = max(streams[key], min(self._advance(op, loop), op.bytes))
            else:
                continue
            assumed.update(flags)
        masters = {argument.name: argument.master for argument in self._kernel.signature.args}
        ways = Counter[tuple[bool, int]]()
        for (writes, name, _), size in streams.items():
            ways[writes, masters.get(name, 0)] += size
        return RegionDemand(*(self._trips(loop) if loop else (1, 1)), max(ways.values(), default=0))

    def _may_hit(self, load: Access, name: str, loop: Loop | None) -> bool:
        """Whether a cache may spare it the bus: one that the user asks for, or one that it gets
        for reading the same address in each iteration."""
        strides = self._kernel.address(load).strides
        return name in self._cached or (loop is not None and strides.get(loop.number) == 0)

    def _scatters(self, op: Access) -> bool:
        """Whether it is a store that takes a cycle of the bus for nearly every item."""
        scattered = self._kernel.address(op).pattern in (Pattern.STRIDED, Pattern.IRREGULAR)
        return type(op) is Store and scattered and self._usual(op.enable)

    def _streams(self, op: Access) -> bool:
        seldom = isinstance(op, Load) and op.opening is not None
        in_order = self._kernel.address(op).pattern is Pattern.STREAMING
        return in_order and not seldom and self._usual(op.enable)

    def _advance(self, op: Access, loop: Loop | None) -> int:
        """The bytes by which its address moves from one item to the next."""
        if isinstance(op, Load) and op.slide:
            return op.slide * op.size
        if self._kernel.address(op).advances and not self._kernel.single:
            return op.bytes
        if loop:
            return abs(self._kernel.address(op).strides.get(loop.number, 0))
        terms = self._linear.of(op.address).terms
        along = (factor for x, factor in terms if isinstance(x, Position) and x.field == "x")
        return abs(signed(sum(along), op.address.width))

    def _usual(self, flags: Op) -> bool:
        """Whether they only test bounds, and so hold for most items."""
        if isinstance(flags, Concat | SignExtend):
            return all(map(self._usual, flags.args))
        return all(map(self._tests_a_bound, conjuncts(flags)))

    def _tests_a_bound(self, flag: Op) -> bool:
        if isinstance(flag, Constant):
            return bool(flag.value)
        if isinstance(flag, Or):
            return any(map(self._usual, flag.args))
        test = inverse_of(flag) or flag
        if not isinstance(test, Comparison) or test in self._data:
            return False
        if isinstance(test, Equal):
            return test is not flag and test in self._varying
        # As in `if (get_local_id(0) < 4)`.
        return not isinstance(test.b if test is flag else test.a, Constant)

    def _trips(self, loop: Loop) -> tuple[int, int]:
        """The usual number, and the fewest."""
        changing, flags = changing_values(loop), conjuncts(loop.again)
        guards = [flag for flag in flags if flag not in changing]
        counts = [self._until(flag, loop, changing) for flag in flags if flag in changing]
        if not counts or not all(map(self._usual, guards)):
            return 1, 1
        fewest = min(count or 1 for count in counts)
        if not self._varying.isdisjoint(guards):
            fewest = max(fewest // _GUARDED, 1)
        return min(count or USUAL_TRIPS for count in counts), fewest

    def _until(self, flag: Op, loop: Loop, changing: set[Op]) -> int | None:
        """The iterations that one test of a counter lets a loop make. None if arguments decide."""
        test = inverse_of(flag) or flag
        if not isinstance(test, Comparison) or test in self._data:
            return 1
        width, gap, step = test.a.width, Counter[Op | None](), 0
        for value, factor in self._difference(test.b, test.a):
            if value not in changing:
                gap[value] += factor
            elif isinstance(value, Carried) and (own := self._step(value, loop)):
                step += signed(factor % (1 << width), width) * own
                for first, times in self._difference(value.initial):
                    gap[first] += factor * times
            else:
                return 1
        distance = abs(signed(gap.pop(None, 0) % (1 << width), width))
        if not any(times % (1 << width) for times in gap.values()):
            return distance // abs(step) + 1 if step else 1
        return None if 0 < abs(step) <= _LONGEST_STEP else 1

    def _step(self, counter: Carried, loop: Loop) -> int:
        following = self._linear.of(loop.next.get(counter, counter))
        counts = following.terms == frozenset({(counter, 1)})
        return signed(following.offset, counter.width) if counts else 0

    def _difference(self, *sides: Op) -> Iterator[tuple[Op | None, int]]:
        """The terms of one value, or of it less another. None stands for the number 1."""
        for side, sign in zip(map(self._linear.of, sides), (1, -1), strict=False):
            yield None, sign * side.offset
            yield from ((value, sign * factor) for value, factor in side.terms)
