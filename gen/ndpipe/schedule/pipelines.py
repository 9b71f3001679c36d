"""Schedules every region of a closed kernel, innermost first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ndpipe.hw.loop import TURNAROUND
from ndpipe.hw.onchip import READ_LATENCY, SHARED_CAPACITY, SHARED_LATENCY
from ndpipe.ir.ops import ACCESSES, WIRING, Kernel, Kind, Loop, Op
from ndpipe.ir.sizes import Sizes
from ndpipe.ir.variance import varying_in_group
from ndpipe.options import BuildOptions
from ndpipe.schedule import blocks, links
from ndpipe.schedule.memories import plan_memories
from ndpipe.schedule.model import Pipeline, Schedule, Timing
from ndpipe.schedule.order import Order
from ndpipe.schedule.place import place

_UNEVEN_SPARE = 4
"""Contexts leave in order, so a long one keeps the slots of finished ones behind it."""


def schedule_regions(kernel: Kernel, options: BuildOptions, sizes: Sizes) -> Schedule:
    return _Scheduler(kernel, options, sizes).run()


def recurrence(body: Pipeline) -> int:
    """Cycles from one iteration of a context to its next: the contexts that keep a loop busy."""
    return body.latency(until=body.only(Kind.RESUME)) + TURNAROUND


def slots_wanted(loop: Loop, body: Pipeline) -> int:
    needed = max(recurrence(body) * (_UNEVEN_SPARE if loop.uneven else 1), body.latency() + 1) + 1
    return 1 << (needed - 1).bit_length()


class _Scheduler:
    def __init__(self, kernel: Kernel, options: BuildOptions, sizes: Sizes) -> None:
        self.kernel = kernel
        self.options = options
        self.sizes = sizes
        self.order = Order(kernel)
        self.memories = plan_memories(kernel)
        self.arbitrated = {
            op
            for memory in self.memories.values()
            for op, shared in zip(memory.sites, memory.plan.shared, strict=True)
            if shared
        }
        self.varying = varying_in_group(kernel)
        self.bodies: dict[Op, Pipeline] = {}

    def run(self) -> Schedule:
        setup = self._region(self.kernel.setup, whole_groups=False)
        top = self._region(self.kernel.body, whole_groups=True)
        most = 1 if self.kernel.signature.kind == "task" else self._items_in_groups()
        links.size_links(top, self.sizes.groups, most)
        return Schedule(
            self.kernel,
            self.options,
            self.sizes,
            self.memories,
            self.order.acknowledged,
            setup,
            top,
            self.bodies,
        )

    def _items_in_groups(self) -> int | None:
        groups, items = self.sizes.groups, self.kernel.group_items
        return groups * items if groups and items else None

    def _region(self, ops: Sequence[Op], *, whole_groups: bool) -> Pipeline:
        timing = {op: self._timing(op) for op in ops if op.kind not in WIRING}
        pipeline = Pipeline(timing, self.order.after)
        per_group = (
            timing.keys() - self.varying if whole_groups and self.sizes.groups else set[Op]()
        )
        place(pipeline, per_group)
        for op in (op for op in timing if op.kind is Kind.BARRIER):
            items, groups = self.kernel.group_items or 1, self.sizes.groups or 1
            depth = links.barrier_depth(pipeline.stage[op], items, groups)
            timing[op] = replace(timing[op], capacity=depth)
        links.route(pipeline, per_group)
        return pipeline

    def _timing(self, op: Op) -> Timing:
        if op.kind is Kind.LOOP:
            return self._loop(op)
        if op.kind is Kind.BARRIER:
            return Timing(capacity=0)
        if op in self.arbitrated:
            return replace(blocks.RAM_INPUT, latency=SHARED_LATENCY, capacity=SHARED_CAPACITY)
        if op.kind in ACCESSES and op.detail.memory:
            return replace(blocks.RAM_INPUT, latency=READ_LATENCY * (op.kind is Kind.LOAD))
        if op.kind in ACCESSES:
            awaited = op in self.order.acknowledged
            return blocks.block_timing(blocks.unit_for(op, self.options, acknowledged=awaited))
        block = blocks.operator_for(op, self.options)
        return blocks.block_timing(block) if block else blocks.logic_timing(op)

    def _loop(self, op: Op) -> Timing:
        """A loop's latency counts as the items that it takes to keep it busy."""
        loop: Loop = op.detail
        body = self.bodies[op] = self._region(loop.body, whole_groups=loop.grouped)
        if loop.grouped:
            held = most = self._items_in_groups() or 1
            latency = body.latency() + TURNAROUND
        else:
            held, latency = self.sizes.slots[loop.number], slots_wanted(loop, body)
            # A context that resumes early can have several iterations in the body.
            resumes_last = body.segment[body.only(Kind.RESUME)] == len(body.segments) - 1
            most = held if resumes_last else None
        links.size_links(body, self.sizes.groups, most)
        return replace(blocks.RAM_INPUT, latency=latency, capacity=held + 1)
