"""Schedules every region of a closed kernel, innermost first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.loop import TURNAROUND
from ndpipe.hw.slots import leave_latency
from ndpipe.ir.ops import WIRING, Kernel, Kind, Loop, Op
from ndpipe.ir.sizes import Sizes
from ndpipe.ir.variance import varying_in_group
from ndpipe.options import BuildOptions
from ndpipe.schedule import blocks, delays, links
from ndpipe.schedule.caches import Caches
from ndpipe.schedule.cells import cell_words, is_deep
from ndpipe.schedule.constraints import Watch
from ndpipe.schedule.masters import seat
from ndpipe.schedule.memories import access_timings, plan_memories
from ndpipe.schedule.model import Pipeline, Timing
from ndpipe.schedule.order import find_order
from ndpipe.schedule.pace import Pace, one_at_a_time
from ndpipe.schedule.place import place
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.units import plan_units

_MOST_COMPARATORS = 128
"""For one access of a guard. A longer wait for memory then costs speed, not more logic."""


def schedule_regions(kernel: Kernel, options: BuildOptions, sizes: Sizes, spread: bool) -> Schedule:
    return _Scheduler(kernel, options, sizes, spread).run()


class _Scheduler:
    def __init__(self, kernel: Kernel, options: BuildOptions, sizes: Sizes, spread: bool) -> None:
        self.kernel = kernel
        self.options = options
        self.fabric = options.target.fabric
        self.delays = self.fabric.delays
        self.sizes = sizes
        self.spread = spread
        self.memories = plan_memories(kernel)
        self.on_chip = access_timings(self.memories, sizes, self.fabric.family)
        stall_free = {op: timing for op, timing in self.on_chip.items() if not timing.varies}
        caches = Caches(kernel, options, sizes)
        self.constraints = find_order(kernel, stall_free, caches)
        self.units = plan_units(kernel, options, self.constraints, caches)
        self.unit_of = {op: unit for unit in self.units for op in unit.sites}
        self.varying = varying_in_group(kernel)
        self.steady = set(kernel.setup)
        self.paces: dict[Op, Pace] = {}

    def run(self) -> Schedule:
        setup = self._region(self.kernel.setup, None)
        top = self._region(self.kernel.body, None)
        links.size_links(top, self.sizes.groups, 1 if self.kernel.single else self._group_items())
        return Schedule(
            self.kernel,
            self.options,
            self.sizes,
            self.spread,
            self.memories,
            self.units,
            seat(self.kernel.signature, self.units),
            self.constraints,
            setup,
            top,
            self.paces,
        )

    def _group_items(self) -> int | None:
        """Of all the groups in flight."""
        groups, items = self.sizes.groups, self.kernel.group_items
        return groups * items if groups and items else None

    def _region(self, ops: Sequence[Op], loop: Loop | None) -> Pipeline:
        timing = {op: self._timing(op, loop) for op in ops if op.kind not in WIRING}
        pipeline = Pipeline(timing, self.constraints.after)
        in_groups = self.sizes.groups and (loop.grouped if loop else ops is self.kernel.body)
        per_group = timing.keys() - self.varying if in_groups else set[Op]()
        if loop and not loop.grouped and not loop.hints.pipelined:
            work = (op for op in timing if op.kind not in (Kind.RESUME, Kind.FINISH))
            self.constraints.after[pipeline.only(Kind.RESUME)] += work
        recurrences = self.constraints.recurrences.get(loop.number, []) if loop else []
        serial = bool(loop and one_at_a_time(loop, self.sizes.slots[loop.number], self.constraints))
        place(pipeline, self.constraints, recurrences, per_group, self.fabric, serial=serial)
        _space_out(pipeline, (loop.hints.ii or 1) if loop and not loop.grouped else 1)
        for op in timing:
            if op.kind is Kind.BARRIER:
                items, groups = self.kernel.group_items or 1, self.sizes.groups or 1
                depth = links.barrier_depth(pipeline.stage[op], items, groups)
                timing[op] = replace(timing[op], capacity=depth)
            elif op.kind is Kind.GUARD:
                _size_guard(op.detail, pipeline.held_for(op))
        links.route(pipeline, per_group)
        return pipeline

    def _timing(self, op: Op, loop: Loop | None) -> Timing:
        if op.kind is Kind.LOOP:
            return self._loop(op)
        if op.kind is Kind.BARRIER:
            return Timing(capacity=0)
        if op.kind in (Kind.RECALL, Kind.KEEP) and loop:
            return self._cell(op, loop)
        if op in self.on_chip:
            return self.on_chip[op]
        if op not in self.unit_of:
            choose = blocks.steady_operator_for if op in self.steady else blocks.operator_for
            made = choose(op, self.options, self.spread)
            return (
                blocks.block_timing(made, self.delays)
                if made
                else delays.logic_timing(op, self.delays)
            )
        timing = self.unit_of[op].timing(op, self.delays)
        if len(self.constraints.gangs.get(op, ())) > 1:
            # Each of a gang has a FIFO for its answers.
            return replace(timing, latency=timing.latency + Fifo.LATENCY)
        return timing

    def _cell(self, op: Op, loop: Loop) -> Timing:
        if op.detail.shared or self.sizes.in_registers(loop):
            return Timing(delay=1, latency=int(op.kind is Kind.RECALL))
        if op.kind is Kind.KEEP:
            return delays.ram_input(self.delays)
        deep = is_deep(cell_words(self.kernel, self.sizes, loop, op.detail))
        return replace(delays.lut_ram_read(self.delays), lead=int(deep))

    def _depth(self, op: Op) -> int:
        """Typical cycles through a loop that runs once."""
        pace = self.paces[op]
        return pace.body.latency(loops=self._depth) + TURNAROUND - 1 + leave_latency(pace.slots)

    def _loop(self, op: Op) -> Timing:
        """A loop's latency counts as the items that it takes to keep it busy."""
        loop: Loop = op.detail
        body = self._region(loop.body, loop)
        pace = self.paces[op] = Pace(
            loop,
            body,
            self.constraints,
            self.sizes.slots[loop.number],
            self.kernel.streams(loop),
            loop.number in self.sizes.speculative,
            self.options.bus_bits // 8,
            self._depth,
            self.kernel.signature.location.file,
        )
        if loop.grouped:
            held = most = self._group_items() or 1
            latency = pace.round_trip
        else:
            held, latency = pace.slots, pace.slots_wanted if pace.streams else pace.slots_needed
            # A context that resumes early can have several iterations in the body.
            resumes_last = body.segment[body.only(Kind.RESUME)] == len(body.segments) - 1
            most = held * pace.ahead if resumes_last else None
        links.size_links(body, self.sizes.groups, most)
        return replace(delays.ram_input(self.delays), latency=latency, capacity=held + 1)


def _space_out(body: Pipeline, asked: int) -> None:
    """Holds each item back until the recurrences of the ones ahead have come round."""
    body.segments[0].spacing = asked
    for segment in body.segments:
        in_one_slot = 1
        for r in segment.recurrences:
            if r.in_one_slot and not r.writer.detail.shared and r.writer.args[0].width:
                in_one_slot = max(in_one_slot, body.spacing(r))
            else:
                segment.spacing = max(segment.spacing, body.spacing(r))
        segment.slot_spacing = in_one_slot if in_one_slot > segment.spacing else None


def _size_guard(watch: Watch, cycles: int) -> None:
    watch.depth = min(cycles, watch.depth or cycles)
    if any(span.direction == 0 for span in watch.held):
        watch.depth = min(watch.depth, _MOST_COMPARATORS)
