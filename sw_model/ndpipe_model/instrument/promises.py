"""Makes each loop that has a `#pragma ivdep`, and no other, log its accesses for `dependences`."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product

from ndpipe_model.kernel.flat import COPY, UNKNOWN, Access, Kernel, Operation, Promise, Region, Site
from ndpipe_model.kernel.flow import Flow, Loop

_LOG_STEPS = 30


@dataclass(eq=False)
class Watched:
    """A promise about one inlined copy of a loop."""

    promise: Promise
    exempt: frozenset[int]
    """The regions of the variables that are declared inside the loop."""
    sites: list[Site] = field(default_factory=list[Site])
    """A logged access gives its position in this list."""

    def covers(self, number: int, region: Region) -> bool:
        named = region.variable is not None and self.promise.array in (None, region.variable)
        return named and number not in self.exempt


def log_accesses(kernel: Kernel, flow: Flow) -> None:
    for block in flow.blocks:
        for promise, loop in product(block.promises, flow.around(block)[:1]):
            # A source loop that can never go round is none here. A `goto` may move its head.
            if flow.blocks[loop.head] is block or loop.location == promise.location:
                declared = (each.declares for each in flow.body(loop))
                _log(kernel, flow, loop, Watched(promise, promise.exempt.union(*declared)))


def count_iterations(flow: Flow, loop: Loop) -> str:
    """A variable that numbers a loop's iterations from 0."""
    name, latch = f"iteration{loop.latch}", flow.blocks[loop.latch]
    if not any(operation.result == name for operation in latch.operations):
        latch.operations.append(Operation(name, "{0} + 1", (name,)))
        for block in flow.before(loop):
            block.operations.append(Operation(name, COPY, (0,)))
    return name


def _log(kernel: Kernel, flow: Flow, loop: Loop, watched: Watched) -> None:
    def matters(access: Access) -> bool:
        if access.site.atomic:
            return False
        if isinstance(access.region, str) or access.region == UNKNOWN:
            return True
        region = kernel.regions.get(access.region)
        return region is not None and watched.covers(access.region, region)

    accesses = [access for each in flow.operations(loop) for access in each.accesses]
    if not any(access.site.writes and matters(access) for access in accesses):
        return
    run, iteration = f"run_{kernel.name(watched)}", count_iterations(flow, loop)
    for block in flow.before(loop):
        block.operations.append(kernel.service("enter", watched, (), _LOG_STEPS, run))
    for block in flow.body(loop):
        operations, block.operations = block.operations, []
        for operation in operations:
            block.operations.append(operation)
            for site, *place in filter(matters, operation.accesses):
                operands = (len(watched.sites), run, iteration, *place)
                block.operations.append(kernel.service("log", watched, operands, _LOG_STEPS))
                watched.sites.append(site)
