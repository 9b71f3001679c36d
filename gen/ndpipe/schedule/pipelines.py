"""Schedules every region of a bound kernel, innermost first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ndpipe.hw.fifo import Fifo
from ndpipe.hw.loop import TURNAROUND
from ndpipe.hw.slots import leave_latency
from ndpipe.ir import (
    Barrier,
    Cell,
    DependenceCheck,
    Finish,
    IsolatedLoop,
    Keep,
    Loop,
    Op,
    Recall,
    Recent,
    Resume,
    Wiring,
)
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.variance import varying_in_group
from ndpipe.schedule import blocks, delays, links
from ndpipe.schedule.binding import Binding
from ndpipe.schedule.cells import cell_words, is_deep, is_register, results_trail
from ndpipe.schedule.initiation import LoopSchedule, one_at_a_time
from ndpipe.schedule.lockstep import Lockstep
from ndpipe.schedule.masters import map_ports
from ndpipe.schedule.model import Pipeline, Timing
from ndpipe.schedule.packing import pack_cells
from ndpipe.schedule.place import INTERLEAVED_OVERRUN, SERIAL_OVERRUN, place
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.sharing import share_operators
from ndpipe.schedule.slack import Slacks
from ndpipe.schedule.stagger import stagger
from ndpipe.schedule.units import Unit

_MOST_COMPARATORS = 128
"""For one access of a dependence check. A longer wait for memory then costs speed, not logic."""
_MOST_IN_A_CHECK, _FEWEST_ITERATIONS = 1024, 8
"""Comparators for all its pairs. So many accesses take turns at ports, and are seldom fast."""


def schedule_regions(
    binding: Binding, options: BuildOptions, spread: bool, *, share: bool = False
) -> Schedule:
    return _Scheduler(binding, options, spread, share).run()


class _Scheduler:
    def __init__(self, binding: Binding, options: BuildOptions, spread: bool, share: bool) -> None:
        self.kernel, self.sizes, self.memories, self.on_chip, self.constraints, self.units = binding
        self.options = options
        self.fabric, self.delays = options.target.fabric, options.target.fabric.delays
        self.spread = spread
        self.unit_of: dict[Op, Unit] = {op: unit for unit in self.units for op in unit.sites}
        self.lockstep = Lockstep(self.kernel, options, self.constraints)
        self.varying = varying_in_group(self.kernel)
        self.loops: dict[IsolatedLoop, LoopSchedule] = {}
        self.depths: dict[Loop, int] = {}
        """Typical cycles through each loop if it runs once."""
        self.slacks = Slacks(self.kernel, self.sizes, options, self.loops) if share else None
        self.is_trial = not share
        """It only finds latencies, and shows what each loop could do without other contexts."""

    def run(self) -> Schedule:
        top = self._region(self.kernel.body, None)
        self.kernel = replace(self.kernel, setup=[*self.kernel.setup, *self.lockstep.setup])
        setup = self._region(self.kernel.setup, None)
        self._size_links(top, 1 if self.kernel.single else self._group_items())
        return Schedule(
            self.kernel,
            self.options,
            self.sizes,
            self.spread,
            self.memories,
            self.units,
            map_ports(self.kernel.signature, self.units),
            self.constraints,
            setup,
            top,
            self.loops,
        )

    def _size_links(self, pipeline: Pipeline, most_items: int | None) -> None:
        links.size_links(pipeline, self.sizes.groups, most_items, self.fabric.family.block_ram)

    def _group_items(self) -> int | None:
        """Of all the groups in flight."""
        groups, items = self.sizes.groups, self.kernel.group_items
        return groups * items if groups and items else None

    def _region(self, ops: Sequence[Op], loop: IsolatedLoop | None) -> Pipeline:
        timing = {op: self._timing(op, loop) for op in ops if not isinstance(op, Wiring)}
        pipeline = Pipeline(timing, self.constraints.after)
        in_groups = self.sizes.groups and (loop.grouped if loop else ops is self.kernel.body)
        per_group = timing.keys() - self.varying if in_groups else set[Op]()
        if loop and not loop.grouped and not loop.hints.pipelined:
            work = (op for op in timing if not isinstance(op, Resume | Finish))
            self.constraints.after[pipeline.only(Resume)] += work
        recurrences = self.constraints.recurrences.get(loop.number, []) if loop else []
        overrun = self._overrun(loop)
        placer = place(
            pipeline, self.constraints, recurrences, per_group, self.fabric, overrun=overrun
        )
        asked = (loop.hints.ii or 1) if loop and not loop.grouped else 1
        (space_out := partial(_space_out, pipeline, asked))()
        if slacks := self.slacks:
            if loop:
                slack = slacks.of_loop(partial(self._loop_schedule, loop, pipeline))
            else:
                slack = slacks.of_kernel(pipeline) if ops is self.kernel.body else slacks.of_setup()
            pipeline.period = slack.period
            share_operators(placer, slack, space_out, self.options, self.spread)
        self.units = self.lockstep.join(pipeline, self.units)
        for op in timing:
            if isinstance(op, Barrier):
                items, groups = self.kernel.group_items or 1, self.sizes.groups or 1
                depth = links.barrier_depth(pipeline.stage[op], items, groups)
                timing[op] = replace(timing[op], capacity=depth)
            elif isinstance(op, DependenceCheck):
                self.constraints.check_depths[op] = _check_depth(op, pipeline)
        if loop and not self.is_trial:
            pack_cells(pipeline, partial(self._ram_words, loop), self.fabric.family.block_ram)
        stagger(pipeline)
        links.route(pipeline, per_group, in_groups=bool(in_groups))
        runs_once = self.kernel.single and ops is self.kernel.body
        links.size_queues(pipeline, self.constraints.port_groups, runs_once=runs_once)
        return pipeline

    def _overrun(self, loop: Loop | None) -> float:
        """A clock that was lowered for a loop is one that it really meets."""
        if loop is None or (self.options.clock_lowered and loop.hints.ii):
            return 1
        return SERIAL_OVERRUN if self._is_serial(loop) or self.is_trial else INTERLEAVED_OVERRUN

    def _is_serial(self, loop: Loop) -> bool:
        slots = self.sizes.slots[loop.number]
        return self.kernel.streams(loop) and one_at_a_time(loop, slots, self.constraints)

    def _timing(self, op: Op, loop: IsolatedLoop | None) -> Timing:
        if isinstance(op, IsolatedLoop):
            return self._loop(op)
        if isinstance(op, Barrier):
            return Timing(capacity=0)
        if isinstance(op, Recall | Keep) and loop:
            return self._cell(op, loop)
        if isinstance(op, DependenceCheck):
            return blocks.block_timing(blocks.checker_for(op, op.limit or 1), self.delays)
        if isinstance(op, Recent):
            return Timing(latency=1, capacity=1)
        if op in self.on_chip:
            return self.on_chip[op]
        if op not in self.unit_of:
            made = blocks.operator_for(op, self.options, self.spread)
            return (
                blocks.block_timing(made, self.delays)
                if made
                else delays.logic_timing(op, self.delays)
            )
        timing = self.unit_of[op].timing(op, self.delays)
        if len(self.constraints.port_groups.get(op, ())) > 1:
            # Each of a port group has a FIFO for its answers.
            return replace(timing, latency=timing.latency + Fifo.LATENCY)
        return timing

    def _ram_words(self, loop: IsolatedLoop, cell: Cell) -> int:
        if is_register(self.sizes, loop, cell, serial=self._is_serial(loop)):
            return 0
        return cell_words(self.kernel, self.sizes, loop, cell)

    def _cell(self, op: Recall | Keep, loop: IsolatedLoop) -> Timing:
        alone = self.is_trial and self.kernel.streams(loop) and op.cell.distance == 1
        serial = self._is_serial(loop)
        if alone or is_register(self.sizes, loop, op.cell, serial=serial):
            return Timing(delay=1, latency=int(isinstance(op, Recall)))
        if isinstance(op, Keep):
            return delays.ram_input(self.delays)
        deep = is_deep(cell_words(self.kernel, self.sizes, loop, op.cell))
        return replace(delays.lut_ram_read(self.delays), lead=deep + op.cell.doubles)

    def _loop_schedule(self, loop: IsolatedLoop, body: Pipeline) -> LoopSchedule:
        return LoopSchedule(
            self.kernel,
            loop,
            body,
            self.constraints,
            self.sizes.slots[loop.number],
            self.kernel.streams(loop),
            loop.number in self.sizes.speculative,
            self.options.bus_bits // 8,
            self.depths.__getitem__,
        )

    def _loop(self, loop: IsolatedLoop) -> Timing:
        """A loop's latency counts as the items that it takes to keep it busy."""

        body = self._region(loop.body, loop)
        scheduled = self.loops[loop] = self._loop_schedule(loop, body)
        through = body.latency(loops=self.depths.__getitem__)
        self.depths[loop] = through + TURNAROUND - 1 + leave_latency(scheduled.slots)
        if loop.grouped:
            held = most = self._group_items() or 1
            latency = scheduled.round_trip
        else:
            held, latency = (
                scheduled.slots,
                scheduled.slots_wanted if scheduled.streams else scheduled.slots_needed,
            )
            # A context that resumes early can have several iterations in the body.
            resumes_last = body.segment[body.only(Resume)] == len(body.segments) - 1
            most = held * scheduled.ahead if resumes_last else None
        self._size_links(body, most)
        trail = results_trail(self.kernel, self.sizes, loop)
        timing = delays.ram_input(self.delays)
        return replace(timing, latency=latency, capacity=held + 1, trail=trail)


def _space_out(body: Pipeline, asked: int) -> None:
    """Holds each item back until the recurrences of the ones ahead have come round."""
    for k, segment in enumerate(body.segments):
        segment.spacing, in_one_slot = 1 if k else asked, 1
        for r in segment.recurrences:
            if isinstance(r.writer, Keep) and r.writer.address.width > r.writer.cell.turn_bits:
                in_one_slot = max(in_one_slot, body.spacing(r))
            else:
                segment.spacing = max(segment.spacing, body.spacing(r))
        segment.spacing += -segment.spacing % segment.period
        segment.slot_spacing = in_one_slot if in_one_slot > segment.spacing else None


def _check_depth(check: DependenceCheck, p: Pipeline) -> int:
    """Iterations that come cycles apart are fewer, even if memory then takes twice as long. An
    inner loop's latency is in iterations already."""
    cycles = p.held_for(check)
    if not any(isinstance(op, Loop) for op in p.timing):
        cycles = min(cycles, 2 * cycles // p.period + _FEWEST_ITERATIONS)
    depth = min(cycles, check.limit or cycles)
    if listed := sum(not check.held[held].direction for held, _ in check.pairs):
        return min(depth, _MOST_COMPARATORS, max(_MOST_IN_A_CHECK // listed, _FEWEST_ITERATIONS))
    return depth
