"""Which global loads keep what they read, how much of it, and whose stores they must watch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ndpipe.frontend.program import Argument, Signature
from ndpipe.hw.fifo import BLOCK_RAM_ROWS
from ndpipe.hw.memory import BURST_BEATS
from ndpipe.hw.memory.lookup import FEWEST_LINES
from ndpipe.hw.memory.update import FEWEST_WORDS
from ndpipe.ir import (
    Access,
    Atomic,
    Cell,
    Effect,
    Fence,
    IsolatedLoop,
    Keep,
    Kernel,
    Load,
    Loop,
    Op,
    Pattern,
    Position,
    Recall,
    Receive,
    Scope,
    Send,
    Store,
    gathers_group,
    implies,
    is_global,
    walk,
)
from ndpipe.ir.graph import postorder
from ndpipe.ir.sizes import Sizes
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.alias import Aliases
from ndpipe.passes.analyses.dependences import Dependences
from ndpipe.schedule.blocks import bus_for
from ndpipe.schedule.demand import Demand, power_of_two

USUAL_BYTES = 8 << 10
_LINE_BYTES = 64
"""Where neighbours will be used. A DRAM moves this much in about the time that a row takes."""
_BUDGET = 256 << 10
"""Bytes of all a compute unit's caches, beyond which those of the usual size are halved."""
_MOST_HELD = 2
"""Beats that a load may keep in registers. It asks for them one after another."""
_REUSING = (Pattern.UNIFORM, Pattern.REPEATED, Pattern.INTERLEAVED, Pattern.IRREGULAR)


class Cache(NamedTuple):
    lines: int
    """0 for a load that reads once, into registers."""
    watched: tuple[Store, ...] = ()
    """The stores that may change what it has read before it reads that again."""
    line_beats: int = 1
    steps: int = 0
    """The hits and misses that can wait for their answers."""
    staggered: bool = False


@dataclass(frozen=True)
class Refusal:
    """Why a load has no cache, though its pattern or the user asks for one."""

    reason: str


def _fitting(size: int, unit: int, fewest: int) -> int:
    """The most units, a power of two, that fit in `size` bytes."""
    return max(power_of_two(size // unit + 1) // 2, fewest)


def _is_uneven(loop: Loop) -> bool:
    return isinstance(loop, IsolatedLoop) and loop.uneven


def asked_for(arg: Argument, signature: Signature, options: BuildOptions) -> int | None:
    """The bytes that the user has given this argument by name."""
    return options.caches.get(f"{signature.name}.{arg.name}", arg.cache_bytes)


def reads_from(op: Access, arg: Argument) -> bool:
    names = op.buffers
    return arg.kind in ("global", "constant") and (names is None or arg.name in names)


class Caches:
    def __init__(self, kernel: Kernel, options: BuildOptions, sizes: Sizes) -> None:
        self._kernel, self._options, self._sizes = kernel, options, sizes
        self._aliases, self._dependences = Aliases(kernel), Dependences(kernel)
        self._bus = bus_for(options)
        self._beat, self.demand = self._bus.beat_bytes, Demand(kernel, self._bus)
        ops = list(walk(kernel.body))
        self._rank = {op: k for k, op in enumerate(ops)}
        self._stores = [op for op in ops if isinstance(op, Store) and not op.memory]
        self._loops: dict[Op, list[Loop]] = {op: [] for op in ops}
        """Those around each operation, innermost first."""
        for loop in (op for op in ops if isinstance(op, Loop)):
            for op in walk(loop.body):
                self._loops[op].append(loop)
        self._gathers = any(map(gathers_group, ops))
        self._receives = any(isinstance(op, Receive) for op in ops)
        self._synchronises = any(
            (isinstance(op, Fence) and op.scope & Scope.GLOBAL)
            or (isinstance(op, Send) and op.channel in kernel.signalling)
            or (is_global(op) and op.volatile)
            for op in ops
        )

    def _arguments(self, op: Access) -> list[Argument]:
        return [arg for arg in self._kernel.signature.args if reads_from(op, arg)]

    def _asked(self, op: Access) -> int | None:
        sizes = (asked_for(a, self._kernel.signature, self._options) for a in self._arguments(op))
        return max((size for size in sizes if size is not None), default=None)

    def _bytes(self, op: Access) -> int | None:
        asked = self._asked(op)
        return self._options.caches.get("") if asked is None else asked

    def rivals(self, op: Access) -> list[Store]:
        """The other stores that may change what an access reaches."""
        return [s for s in self._stores if s is not op and self._aliases.ever(s, op)]

    def update_words(self, load: Load, store: Store) -> int:
        """The size of a cache that can serve both, which are in one loop's own body; or else 0."""
        access, size = load, self._bytes(load)
        # An aligned word is another word or the same, and never part of it.
        aligned = min(access.alignment, store.alignment) >= access.bytes
        in_place = (
            load.address is store.address
            and access.bytes == store.bytes == power_of_two(access.bytes)
            and load.enable.width == store.enable.width == 1
            and self._rank[load] < self._rank[store]
            and implies(store.enable, load.enable)
        )
        private = all(arg.restrict for arg in self._arguments(load)) or not self._receives
        alone = not any(self._loops[store][0] in self._loops[rival] for rival in self.rivals(store))
        if not (aligned and in_place and private and alone) or self._synchronises:
            return 0
        if size == 0 or access.speculative:
            return 0
        usual = min(USUAL_BYTES, power_of_two(self._kernel.address(load).reach))
        return _fitting(size or usual, access.bytes, FEWEST_WORDS)

    def update_lines(self, load: Load) -> int:
        """The beats that an update cache keeps as they were read, if the user has sized it."""
        size = self._asked(load)
        return _fitting(size, self._beat, FEWEST_LINES) if size and load.bytes < self._beat else 0

    def for_loads(self, loads: list[Load]) -> dict[Load, Cache | Refusal]:
        found = dict(self._wanted(loads))
        free = {op: c for op, c in found.items() if isinstance(c, Cache) and not self._bytes(op)}
        for op, cache in free.items():
            most = _fitting(_BUDGET // len(free), cache.line_beats * self._beat, FEWEST_LINES)
            found[op] = cache._replace(lines=min(cache.lines, most))
        return found

    def _wanted(self, loads: list[Load]) -> Iterator[tuple[Load, Cache | Refusal]]:
        for op in loads:
            pattern = self._kernel.address(op).pattern
            often = self._loops[op] or not self._kernel.single
            small = op.bytes <= _MOST_HELD * self._beat
            if not often and small and not op.volatile:
                yield op, Cache(0)
            elif op.slide:
                yield op, Refusal("it shares what it fetches with its neighbours instead")
            elif often and self._bytes(op) != 0 and (self._reuses(op) or self._asked(op)):
                yield op, self._cache(op, uniform=small and pattern is Pattern.UNIFORM)

    def _reuses(self, op: Load) -> bool:
        """Work-items that have fallen out of step share no beats, and each asks again."""
        address, loops = self._kernel.address(op), self._loops[op][:1]
        again = (_is_uneven(loop) and address.strides.get(loop.number) == 0 for loop in loops)
        return address.pattern in _REUSING or (not self._kernel.single and any(again))

    def is_left_to_us(self, op: Load) -> bool:
        """Whether a load may have a cache, of a size that no option or attribute gives."""
        safe = not self._unsafe(op) and not any(isinstance(s, Atomic) for s in self.earlier(op))
        return safe and self._bytes(op) is None

    def earlier(self, op: Load) -> tuple[Store, ...]:
        """The stores that may change what it has read, before it reads that again."""
        rivals = () if self._is_constant(op) else self.rivals(op)
        return tuple(store for store in rivals if self.may_precede(store, op))

    def _is_constant(self, op: Load) -> bool:
        return all(arg.kind == "constant" for arg in self._arguments(op))

    def _unsafe(self, op: Load) -> Refusal | None:
        arguments = self._arguments(op)
        if op.volatile or op.speculative:
            why = "is volatile" if op.volatile else "runs ahead of its loop's exit test"
            return Refusal(f"the load {why}")
        if not arguments:
            return Refusal("work-items reuse the scratch area")
        promised = self._asked(op) and all(arg.restrict for arg in arguments)
        if (self._receives or self._synchronises) and not (self._is_constant(op) or promised):
            return Refusal(
                "a channel, fence, atomic or volatile access may announce others' stores "
                "(declare the argument `__constant`, or `restrict` with `ndpipe_cache`)"
            )
        return None

    def _cache(self, op: Load, *, uniform: bool) -> Cache | Refusal:
        if refusal := self._unsafe(op):
            return refusal
        asked, earlier = self._asked(op), self.earlier(op)
        if uniform and not earlier:
            return Cache(0)
        rivals = [] if self._is_constant(op) else self.rivals(op)
        names = op.buffers or frozenset[str]()
        # Streams that take turns gain from a cache, so long as they read ahead of their stores.
        ahead = self._kernel.address(op).pattern is Pattern.INTERLEAVED and op.opening is None
        in_place = any(names & (store.buffers or names) for store in (earlier if ahead else rivals))
        if (in_place and not asked) or any(isinstance(store, Atomic) for store in earlier):
            return Refusal("the kernel also writes this buffer")
        if not (asked or self.demand.is_busy(op)):
            return Refusal("the load runs once for many iterations of a loop")
        if not self._bytes(op) and self._in_step(op):
            return Refusal("neighbouring work-items ask for the same word in turn")
        return self._sized(op)._replace(watched=earlier)

    def _in_step(self, op: Load) -> bool:
        """Whether a whole group reads one beat in each iteration, and so shares that read."""
        repeated = self._kernel.address(op).pattern is Pattern.REPEATED
        even = not self._kernel.single and not any(map(_is_uneven, self._loops[op]))
        if not (repeated and even and self.demand.footprint(op).span == 1):
            return False
        written: dict[Cell, list[Op]] = defaultdict(list)
        for each in self._rank:
            if isinstance(each, Keep):
                written[each.cell].append(each.value)
            elif isinstance(each, IsolatedLoop):
                for cell, value in zip(each.entry, each.inputs, strict=True):
                    written[cell].append(value)

        def inputs(each: Op) -> Sequence[Op]:
            return written[each.cell] if isinstance(each, Recall) else each.args

        behind = postorder([op.address], inputs, set(self._rank))
        return not any(isinstance(each, Position | Effect) for each in behind)

    def may_precede(self, store: Store, load: Load, within: Loop | None = None) -> bool:
        """For one work-item, or for two with a barrier between; or `within` one run of a loop."""
        shared = {within} if within else set(self._loops[store]) & set(self._loops[load])
        first = self._rank[store] < self._rank[load]
        if self._gathers:
            return first or bool(shared)
        return (first and self._dependences.within(store, load)) or any(
            self._dependences.across(store, load, loop) for loop in shared
        )

    def _sized(self, op: Load) -> Cache:
        bus, address = self._bus, self._kernel.address(op)
        scattered = address.pattern in (Pattern.IRREGULAR, Pattern.STRIDED, Pattern.UNIFORM)
        line_beats = max(_LINE_BYTES // self._beat, self.demand.burst_beats)
        # With no loop, a group may have any number of rows that wait for their next column.
        scattered |= not self._loops[op] and not self._kernel.signature.reqd_work_group_size
        if scattered:  # only what one request is sure to use
            line_beats = max(min(op.alignment, op.bytes) // self._beat, 1)
        line_beats = _fitting(min(line_beats, BURST_BEATS, bus.longest_burst), 1, 1)
        steps = bus.in_flight * (2 if scattered else 1)
        if size := self._bytes(op):
            # A small cache needs its lines more than it needs long ones.
            line_beats = min(line_beats, _fitting(size // bus.in_flight, self._beat, 1))
            return Cache(
                _fitting(size, line_beats * self._beat, FEWEST_LINES), (), line_beats, steps
            )
        beats = max(USUAL_BYTES // self._beat, BLOCK_RAM_ROWS)
        lines = max(beats // line_beats, bus.in_flight * (4 if scattered else 1))
        in_step = False
        if address.pattern is Pattern.INTERLEAVED and self._loops[op]:
            # Each context that is running is in the middle of a line of its own.
            loop = self._loops[op][0]
            uneven = _is_uneven(loop)
            running = power_of_two(self._sizes.slots[loop.number] / (4 if uneven else 1))
            lines = max(lines, 2 * running)
            in_step = not (uneven or self._kernel.single)
            if not bus.outstanding:
                # A single work-item's long runs go one at a time, so their lines follow on.
                most = beats if self._kernel.single else 2 * beats
                line_beats = min(line_beats, max(most // lines, 1 + (lines <= most)))
        reached = power_of_two(address.reach // (line_beats * self._beat) + 1)
        staggered = in_step and reached > lines
        return Cache(max(min(lines, reached), FEWEST_LINES), (), line_beats, steps, staggered)
