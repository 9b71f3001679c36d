"""A whole kernel's schedule: all that the hardware and the report are made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ndpipe.hw.shell import PortMap
from ndpipe.ir import IsolatedLoop, Kernel, Loop, Memory, Op, walk
from ndpipe.ir.sizes import Sizes
from ndpipe.options import BuildOptions
from ndpipe.schedule.constraints import Constraints
from ndpipe.schedule.initiation import LoopSchedule
from ndpipe.schedule.memories import OnChip, copies_of
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.units import Unit


@dataclass(eq=False)
class Schedule:
    kernel: Kernel
    options: BuildOptions
    sizes: Sizes
    spread: bool
    """The kernel reaches across a large chip, so its long wires get a cycle of their own."""
    memories: dict[Memory, OnChip]
    units: list[Unit]
    port_map: PortMap
    constraints: Constraints
    setup: Pipeline
    top: Pipeline
    loops: dict[IsolatedLoop, LoopSchedule]
    """For each loop, inner ones first."""

    @cached_property
    def ops(self) -> list[Op]:
        return list(walk(self.kernel.body))

    @cached_property
    def bodies(self) -> dict[Op, Pipeline]:
        return {op: scheduled.body for op, scheduled in self.loops.items()}

    @cached_property
    def around(self) -> dict[Op, Pipeline]:
        """The pipeline in which each loop is a stage."""
        return {op: p for p in self.pipelines() for op in p.queues if op in self.loops}

    @cached_property
    def unit_of(self) -> dict[Op, Unit]:
        return {op: unit for unit in self.units for op in unit.sites}

    @cached_property
    def nesting(self) -> dict[Op, tuple[int, int | None]]:
        """Each operation's number in program order, and that of the source's loop around it."""
        found: dict[Op, tuple[int, int | None]] = {}

        def number(ops: list[Op], inside: int | None) -> None:
            for op in ops:
                found[op] = len(found), inside
                if isinstance(op, Loop):
                    number(op.body, inside if op.hints.restarts else found[op][0])

        number(self.kernel.body, None)
        return found

    def pipelines(self) -> Iterator[Pipeline]:
        yield self.top
        yield from self.bodies.values()

    def copies_of(self, memory: Memory) -> int:
        return copies_of(memory, self.sizes)

    def units_for(self, kind: type[Op]) -> list[Unit]:
        return [unit for unit in self.units if any(isinstance(op, kind) for op in unit.sites)]
