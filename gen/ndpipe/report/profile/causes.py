"""Finds what held one kernel back.

A slow place makes everything before it wait for room and everything after it wait for work, so the
place that waits most is often innocent. The search therefore looks first for something that is
busy nearly all the time, then for a limit on the work in flight. Only then does it follow the
longest wait, and if that is for a loop, it starts again inside.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndpipe.errors import Location
from ndpipe.hw.memory.lockstep_load import LockstepLoad
from ndpipe.hw.memory.lockstep_store import LockstepStore
from ndpipe.hw.memory.update import UpdateCache
from ndpipe.ir import (
    Access,
    Atomic,
    Barrier,
    DependenceCheck,
    Finish,
    IsolatedLoop,
    Op,
    Receive,
    Recent,
    RtlCall,
    Store,
    Transfer,
    every,
    gathers_group,
    is_global,
    reads_memory,
    target_of,
    walk,
)
from ndpipe.passes.channels import takes_one_group
from ndpipe.report.entries import place, where
from ndpipe.report.loops import built_ii
from ndpipe.report.profile.lines import bytes_moved, bytes_used
from ndpipe.report.profile.measurement import Measurement, interval, verb_of
from ndpipe.runtime.manifest import master_name
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.result import Schedule

_FULL_RATE = 0.9
"""The share of cycles in which a region must start something for nothing to be holding it back."""
_SATURATED = 0.8
"""The share of cycles that something must account for to be the limit by itself."""
_TELLING = 1 / 3
"""The share of a region's lost cycles that a wait must explain to be named."""


class Cause(NamedTuple):
    kind: str
    location: Location
    words: str
    """Completes "The kernel ..."."""
    op: Transfer | None = None
    """The channel operation, if that is the cause."""


class _Region(NamedTuple):
    loop: IsolatedLoop | None
    pipeline: Pipeline
    cycles: int
    """Against which it is judged: those of the kernel, or of a loop that holds it or is it."""

    @property
    def variable_latency(self) -> list[Op]:
        return [op for segment in self.pipeline.segments for op in segment.variable_latency]

    @property
    def awaited(self) -> list[Op]:
        """A barrier only passes on the delay of whatever comes before it. A store that outlives
        its iteration can hold up nothing but a dependence check."""
        last = self.pipeline.segment[self.pipeline.only(Finish)]
        ops = (op for op in self.variable_latency if not isinstance(op, Barrier))
        return [op for op in ops if self.pipeline.answer[op] <= last]


class Search:
    def __init__(self, schedule: Schedule, measured: Measurement) -> None:
        self._schedule, self._counts = schedule, measured.counts
        self._signature = schedule.kernel.signature
        self._cycles = self._counts[schedule]["cycles"] * self._signature.compute_units
        # A DRAM has one data bus for both directions.
        self._on_bus = "on_used_bus" if measured.memory.startswith("ddr") else "on_busy_bus"
        self._launches = sum(span.kernel == self._signature.name for span in measured.spans)

    def cause(self) -> Cause:
        groups, units = self._counts[self._schedule.top]["groups"], self._signature.compute_units
        if 0 < groups < units * self._launches and units > 1:
            words = f"has too few groups to give one to each of its {units} compute units"
            return self._cause("groups", None, words + " ({at})")
        return self._within(_Region(None, self._schedule.top, self._cycles))

    def _within(self, region: _Region) -> Cause:
        inner = walk(region.loop.body) if region.loop else self._schedule.ops
        bodies = self._schedule.bodies
        regions = [
            region,
            *(
                _Region(op, bodies[op], region.cycles)
                for op in inner
                if isinstance(op, IsolatedLoop)
            ),
        ]
        tests = (
            self._full_rate,
            self._in_turn,
            self._draining,
            self._interlock,
            self._channel,
            self._unit,
            self._bus,
            self._backlog,
        )
        found = (cause for test in tests for each in regions for cause in test(each))
        return next(found, None) or self._in_flight(region) or self._longest_wait(region)

    def _passes(self, region: _Region) -> int:
        """Not counting iterations that come after the exit, or that poll in vain."""
        passes = self._counts[region.pipeline]["iterations" if region.loop else "starts"]
        if all(op.blocking for op in region.variable_latency if isinstance(op, Transfer)):
            return passes
        counts = (self._counts[op] for op in region.variable_latency)
        return min(passes, max(own.get("transfers", own["requests"]) for own in counts))

    def _saturates(self, region: _Region, waits: int) -> bool:
        """Whether the region hardly does anything but pass items and wait for this."""
        passes = self._passes(region)
        return waits + passes >= _SATURATED * region.cycles and self._tells(region, waits)

    def _tells(self, region: _Region, waits: int) -> bool:
        return waits > 0 and waits >= _TELLING * (region.cycles - self._passes(region))

    def _full_rate(self, region: _Region) -> Iterator[Cause]:
        if (passes := self._passes(region)) >= _FULL_RATE * region.cycles:
            lanes = self._signature.simd
            items = f"{lanes} work-items" if lanes > 1 else "a work-item"
            what = "the loop at {at} starts an iteration" if region.loop else f"it starts {items}"
            at = "" if region.loop else " ({at})"
            words = f"runs at full rate: {what} in {self._share(passes)}{at}"
            yield self._cause("none", region.loop, words)

    def _in_turn(self, region: _Region) -> Iterator[Cause]:
        """Loops that must follow one another add up their times, however quick each is."""
        counts, bodies = self._counts, self._schedule.bodies
        loops = [op for op in region.variable_latency if isinstance(op, IsolatedLoop)]
        passes = {
            op: max(counts[bodies[each]]["iterations"] for each in every(IsolatedLoop, [op]))
            for op in loops
        }
        long = [op for op in loops if passes[op] >= (1 - _FULL_RATE) * region.cycles]
        apart = _FULL_RATE * sum(counts[bodies[op]]["active"] for op in long) <= region.cycles
        if long[1:] and apart and (busy := sum(passes.values())) >= _SATURATED * region.cycles:
            others = " and ".join(where(place(self._schedule, op.location)) for op in long[1:])
            words = (
                f"is bound by the loops at {{at}} and {others}, which run one after another and "
                f"together start an iteration in {self._share(busy)}"
            )
            yield self._cause("loop", long[0], words)

    def _draining(self, region: _Region) -> Iterator[Cause]:
        """A loop that waits out its inner loops in each iteration is to blame for their gaps."""
        inner = [op for op in region.variable_latency if isinstance(op, IsolatedLoop)]
        if not (region.loop and inner):
            return
        scheduled, bodies = self._schedule.loops[region.loop], self._schedule.bodies
        if scheduled.contexts > 1 or scheduled.ahead > 1 or region.loop.hints.restarts:
            return
        nested = [op for op in walk(region.loop.body) if isinstance(op, IsolatedLoop)]
        lost = region.cycles - max(self._counts[bodies[op]]["iterations"] for op in nested)
        # The schedule's figure is for one iteration of each inner loop: just the fill and drain.
        if 2 * self._passes(region) * scheduled.alone.cycles >= lost > 0:
            busiest = max(inner, key=lambda op: self._counts[bodies[op]]["active"])
            at = where(place(self._schedule, busiest.location))
            words = (
                f"is bound by the loop at {{at}}, which lets the loop at {at} drain in each of its "
                f"iterations, as {scheduled.alone.reason}"
            )
            yield self._cause("recurrence" if scheduled.alone.chain else "loop", region.loop, words)

    def _interlock(self, region: _Region) -> Iterator[Cause]:
        # Operators are shared because the bus leaves them idle, and a wider one would undo that.
        if region.pipeline.shared and any(self._bus(region)):
            return
        if self._saturates(region, self._counts[region.pipeline]["interlocked"]):
            yield self._by_the_schedule(region)

    def _channel(self, region: _Region) -> Iterator[Cause]:
        ops = [op for op in region.variable_latency if isinstance(op, Transfer)]
        ops = [op for op in ops if self._saturates(region, self._counts[op]["refused"])]
        # Of several that are polled, one that never has a value is only a way to stop the kernel.
        for op in self._ranked(ops, "transfers"):
            yield self._blame(op)

    def _unit(self, region: _Region) -> Iterator[Cause]:
        """One that is busy all the time, as it has several steps to take for each item."""
        for op in filter(is_global, region.variable_latency):
            own, unit = self._counts[op], self._schedule.unit_of[op]
            if isinstance(op, Atomic):
                peers = (peer for peer in self._on_master_of(op) if isinstance(peer, Atomic))
                sharers, what = self._signature.compute_units, "the engine for atomics"
            else:
                sites = [op] if unit.block.kind in (LockstepLoad, LockstepStore) else unit.sites
                peers = (site for site in sites if type(site) is type(op))
                sharers, what = 1, "the cache" if unit.cache_bytes else "the unit"
            requests = sum(self._counts[peer]["requests"] for peer in peers)
            steps = max(requests * sharers, own["hits"] + own["misses"])
            if _SATURATED * steps > self._passes(region) and steps >= _SATURATED * region.cycles:
                words = f"is bound by {what} that serves {_named(op)}, which is busy in "
                yield self._cause("unit", op, words + self._share(steps))

    def _bus(self, region: _Region) -> Iterator[Cause]:
        for op in filter(is_global, region.variable_latency):
            if self._counts[op][self._on_bus] >= _SATURATED * region.cycles:
                yield self._bus_bound(op)

    def _backlog(self, region: _Region) -> Iterator[Cause]:
        for op in self._ranked(region.variable_latency, "held")[:1]:
            own_fault = isinstance(op, (Access, DependenceCheck, Recent, RtlCall))
            if own_fault and self._saturates(region, self._counts[op]["held"]):
                yield self._blame(op)

    def _in_flight(self, region: _Region) -> Cause | None:
        own = self._counts[region.pipeline]
        if self._tells(region, own["borrowing"]):
            words = (
                "is bound by the copies of its private arrays ({at}): a work-item waits for one in "
                + self._share(own["borrowing"])
            )
            return self._cause("copies", None, words)
        if not self._tells(region, own.get("pooled", 0)):
            return None
        groups = self._schedule.sizes.groups
        waits = self._ranked(list(filter(gathers_group, region.variable_latency)), "stalled")
        fixed = takes_one_group(self._schedule.kernel)
        words = (
            f"is bound by too few groups in flight ({{at}}): with {groups} inside, the next waits "
            f"in {self._share(own['pooled'])}; "
            + ("the order of its channel allows no more" if fixed else "try `--groups-in-flight`")
        )
        return self._cause("groups", waits[0] if waits else None, words)

    def _longest_wait(self, region: _Region) -> Cause:
        ops = self._ranked(region.awaited, "stalled")
        op = ops[0] if ops and self._tells(region, self._counts[ops[0]]["stalled"]) else None
        if isinstance(op, IsolatedLoop):
            body = self._schedule.bodies[op]
            return self._within(_Region(op, body, self._counts[body]["active"]))
        if op and isinstance(op, Transfer) and self._tells(region, self._counts[op]["refused"]):
            return self._blame(op)
        if self._only_fills(region):
            return self._too_short(region)
        if op and not isinstance(op, Transfer) and self._sets_the_rate(region, op):
            return self._blame(op)
        return self._by_the_schedule(region) if region.loop or not op else self._blame(op)

    def _only_fills(self, region: _Region) -> bool:
        """Whether it starts items at full rate for as long as there are any."""
        own = self._counts[region.pipeline]
        if not region.loop:
            return 2 * own["unfed"] >= region.cycles - own["starts"]
        return _FULL_RATE * self._interval(region) <= 1

    def _sets_the_rate(self, region: _Region, op: Op) -> bool:
        """It does not if the loop is as slow as its schedule says, for some other reason."""
        if not region.loop:
            return True
        scheduled = self._schedule.loops[region.loop]
        return op in scheduled.ii.chain or built_ii(scheduled).cycles < _SATURATED * self._interval(
            region
        )

    def _interval(self, region: _Region) -> float:
        return interval(self._counts[region.pipeline]) or 1

    def _too_short(self, region: _Region) -> Cause:
        own = self._counts[region.pipeline]
        if not region.loop:
            words = (
                "has too little work to stay full ({at}): starting, draining and the last stores "
                f"take {self._share(own['unfed'])}"
            )
            return self._cause("startup", None, words)
        words = (
            "has too few iterations to keep the loop at {at} full: "
            f"{own['iterations'] / max(own['entries'], 1):,.1f} for each entry"
        )
        return self._cause("startup", region.loop, words)

    def _by_the_schedule(self, region: _Region) -> Cause:
        """What the schedule itself says keeps iterations apart."""
        if not region.loop:
            if shared := region.pipeline.shared:
                period = max(segment.period for segment in region.pipeline.segments)
                words = (
                    "is bound by shared operators, such as the one at {at}: "
                    f"a work-item starts every {period} cycles"
                )
                return self._cause("operator", next(iter(shared)), words)
            found = region.pipeline.recurrences()
            slowest = max(found, key=region.pipeline.spacing, default=None)
            if slowest is None:  # Queues hide most of a wait that is short, and comes often.
                waits = [op for op in region.awaited if self._counts[op]["stalled"]]
                ops = self._ranked(waits, "stalled")
                return self._blame(ops[0]) if ops else self._too_short(region)
            words = (
                "is bound by a recurrence: each work-item waits for the last one's store at {at}"
            )
            return self._cause("recurrence", slowest.writer, words)
        scheduled = self._schedule.loops[region.loop]
        limit = scheduled.ii if scheduled.ii.cycles > 1 else scheduled.alone
        rate = f"an iteration starts every {self._interval(region):,.1f} cycles"
        if (built := built_ii(scheduled)).cycles > scheduled.ii.cycles:
            kind, reason = "loop", built.reason
        elif limit.cycles == 1:
            own = self._counts[region.pipeline]
            refills = own["entries"] * region.pipeline.latency()
            kind, reason = "loop", "its queues hold too few iterations to cover its latency"
            if refills >= _TELLING * (own["active"] - own["iterations"]):
                reason = "it is left and entered too often to stay full"
        else:
            taking_turns = limit.chain in self._schedule.constraints.port_groups.values()
            kind = "recurrence" if limit.chain and not taking_turns else "loop"
            reason = limit.reason
            if scheduled.ii.cycles == 1:
                reason += ", and too little other work is in the loop to fill the wait"
        what = "a recurrence in the loop" if kind == "recurrence" else "the loop"
        return self._cause(kind, region.loop, f"is bound by {what} at {{at}}: {rate}, as {reason}")

    def _blame(self, op: Op) -> Cause:
        own = self._counts[op]
        stalls = f"stalls in {self._share(own['stalled'])}"
        if isinstance(op, Transfer):
            state = "empty" if isinstance(op, Receive) else "full"
            words = (
                f"is bound by channel '{op.channel}', which the {verb_of(op)} at {{at}} "
                f"finds {state} in {self._share(own['refused'])}"
            )
            return self._cause("channel", op, words)._replace(op=op)
        if isinstance(op, RtlCall):
            words = f"is bound by the module '{op.function.module}': its call at {{at}} {stalls}"
            return self._cause("latency", op, words)
        if not isinstance(op, Access):
            words = f"is bound by a dependence: the access at {{at}} {stalls}, for an earlier one"
            return self._cause("dependence", op, words)
        if not is_global(op):
            words = f"is bound by arbitration: {_named(op)} shares a RAM port, and {stalls}"
            return self._cause("arbitration", op, words)
        if own[self._on_bus] >= _SATURATED * own["inside"]:
            return self._bus_bound(op)
        unit = self._schedule.unit_of[op]
        if unit.block.kind is UpdateCache and own["misses"] < (1 - _FULL_RATE) * own["hits"]:
            words = f"is bound by a dependence: {_named(op)} {stalls}, for a store to its word"
            return self._cause("dependence", op, words)
        if reads_memory(op):
            stalls = f"takes {own['dwell'] / max(own['passes'], 1):,.0f} cycles, and {stalls}"
        return self._cause("latency", op, f"is bound by memory latency: {_named(op)} {stalls}")

    def _bus_bound(self, waiter: Op) -> Cause:
        """Names the access that takes most of the bus, which need not be the one that waits."""
        schedule, counts = self._schedule, self._counts
        busy = counts[waiter][self._on_bus]
        rivals = [
            op
            for op in self._on_master_of(waiter)
            if 2 * counts[op][self._on_bus] >= busy
            and (
                self._on_bus == "on_used_bus" or isinstance(op, Store) == isinstance(waiter, Store)
            )
        ]
        op = max(rivals, key=lambda op: bytes_moved(schedule, op, counts))
        name = master_name(master_of(self._signature, [op]))
        words = f"is bound by the memory bus: {name} is busy in {self._share(busy)}"
        words += f", above all for {_named(op)}"
        if bytes_used(op, counts) < _SATURATED * (moved := bytes_moved(schedule, op, counts)):
            words += f", which uses {bytes_used(op, counts) / moved:.0%} of the bytes that it moves"
        return self._cause("bus", op, words)

    def _on_master_of(self, op: Op) -> list[Op]:
        master, accesses = master_of(self._signature, [op]), filter(is_global, self._schedule.ops)
        return [other for other in accesses if master_of(self._signature, [other]) == master]

    def _ranked(self, ops: Sequence[Op], name: str) -> list[Op]:
        return sorted(ops, key=lambda op: -self._counts[op][name])

    def _share(self, cycles: int) -> str:
        return f"{cycles / self._cycles:.0%} of the cycles"

    def _cause(self, kind: str, op: Op | None, words: str) -> Cause:
        """`{at}` in the words stands for the operation's line, or else the kernel's."""
        location = (op and op.location) or self._signature.location
        at = where(place(self._schedule, location))
        return Cause(kind, location, words.replace("{at}", at))


def _named(op: Op) -> str:
    link = {"load": "of", "store": "to", "atomic": "on"}[verb_of(op)]
    volatile = "volatile " * (isinstance(op, Access) and op.volatile and link != "on")
    return f"the {volatile}{verb_of(op)} {link} '{target_of(op)}' at {{at}}"
