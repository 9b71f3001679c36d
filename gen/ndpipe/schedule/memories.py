"""Plans the banks of each on-chip memory from the accesses that it gets."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import zip_longest

from ndpipe.errors import SourceError
from ndpipe.frontend.llvm import Space
from ndpipe.frontend.signatures import DEFAULT_LOCAL_BYTES
from ndpipe.hw import atomics
from ndpipe.hw.onchip import Pipelining, Plan, Site, Wishes, plan_memory
from ndpipe.ir import Access, Atomic, Kernel, Memory, Op, Store, walk
from ndpipe.ir.sizes import Sizes
from ndpipe.options import BuildOptions
from ndpipe.schedule.model import Timing
from ndpipe.schedule.stagger import unhurried_loads
from ndpipe.schedule.visits import chance, visits
from ndpipe.target import Family

_SPARE_LOAD = 1.15
"""A port may be asked for this much of its cycles: the estimate ignores most conditions."""
_BLOCKS_FOR_AN_ARBITER = 2
"""What sharing must save for each load that may then have to wait, to be worth its queues."""


@dataclass(frozen=True)
class OnChip:
    plan: Plan
    sites: list[list[Access]]
    """The accesses behind each of the plan's sites. Several are stores that never meet."""

    def stall_free(self) -> Iterator[Access]:
        for ops, shared in zip(self.sites, self.plan.shared, strict=True):
            yield from () if shared else ops


def atomic_of(op: Op) -> atomics.Atomic | None:
    return atomics.Atomic(op.function, op.size) if isinstance(op, Atomic) else None


def plan_memories(kernel: Kernel, sizes: Sizes, options: BuildOptions) -> dict[Memory, OnChip]:
    steps: dict[Memory, dict[Op, list[Access]]] = defaultdict(lambda: defaultdict(list))
    for step in kernel.body:
        for op in walk([step]):
            if isinstance(op, Access) and op.memory:
                steps[op.memory][step].append(op)
    planner = _Planner(kernel, sizes, options)
    return {memory: planner.plan(memory, [*by_step.values()]) for memory, by_step in steps.items()}


class _Planner:
    def __init__(self, kernel: Kernel, sizes: Sizes, options: BuildOptions) -> None:
        self._kernel, self._sizes, self._target = kernel, sizes, options.target
        self._slowdown = options.slowdown(kernel.signature.name)
        self._visits = visits(kernel)
        self._cycles = max(self._visits.values())
        """For one work-item, in the busiest region."""

    def plan(self, memory: Memory, steps: Sequence[list[Access]]) -> OnChip:
        """A single work-item's top-level steps follow one another, so their stores share ports."""
        ops = [op for found in steps for op in found]
        apart = self._plan(memory, [[op] for op in ops])
        if self._kernel.single and any(apart.plan.shared):
            # An atomic is a store with a value, and like a load it keeps a site to itself.
            stores = ([op for op in found if not op.width] for found in steps)
            sites = [list(filter(None, sharing)) for sharing in zip_longest(*stores)]
            merged = self._plan(memory, sites + [[op] for op in ops if op.width])
            if {op for site in sites if site[1:] for op in site} <= set(merged.stall_free()):
                return merged
        return apart

    def _plan(self, memory: Memory, sites: Sequence[list[Access]]) -> OnChip:
        shapes = [reduce(_either, map(self._site, ops)) for ops in sites]
        pool = DEFAULT_LOCAL_BYTES if memory.sized_by else 0
        within = partial(plan_memory, memory.size, shapes, _wishes(memory), pool=pool)
        try:
            plan = within()
        except ValueError as problem:
            raise SourceError.at(memory.location, f"'{memory.name}': {problem}") from None
        if "numreadports" not in memory.attributes:
            plan = self._leaner(plan, copies_of(memory, self._sizes), within)
        return OnChip(plan, list(sites))

    def _leaner(self, plan: Plan, copies: int, within: Callable[..., Plan]) -> Plan:
        """Loads share replicas as far as that leaves them no slower than the rest of the kernel.

        A single work-item has no others to fill the cycles that an arbiter adds.
        """
        writing = (sum(plan.sites[k].busy for k in port) for port in plan.write_ports.values())
        port_load = _SPARE_LOAD * self._slowdown * max([1, *writing])
        shared = replace(plan, port_load=port_load)

        def blocks(plan: Plan) -> int:
            return plan.blocks(copies, self._target.family.block_ram)

        if self._slowdown == 1:
            arbiters = sum(shared.shared) - sum(plan.shared)
            pays = blocks(plan) - blocks(shared) >= _BLOCKS_FOR_AN_ARBITER * max(arbiters, 1)
            return shared if pays and not self._kernel.single else plan
        # The lanes of one load mostly go to neighbouring words, so banks can do for replicas.
        loads = {site.bundle: site.busy for site in plan.sites if not site.store}
        banked = within(room=plan.size * math.ceil(sum(loads.values()) / port_load))
        return min(plan, shared, banked, key=blocks)

    def _site(self, op: Access) -> Site:
        aligned = op.bytes - 1
        known, ones = op.address.zeros | op.address.ones | aligned, op.address.ones & ~aligned
        return Site(
            isinstance(op, Store),
            op.size,
            op.lanes,
            known,
            ones,
            op.site,
            atomic_of(op),
            busy=self._visits[op] * chance(op) / self._cycles,
            may_preempt=not (self._kernel.single or op.volatile),
        )


def copies_of(memory: Memory, sizes: Sizes) -> int:
    if memory.space is Space.LOCAL:
        return sizes.groups or 1
    return sizes.copies.get(memory.number, 1)


def access_timings(
    kernel: Kernel, memories: Mapping[Memory, OnChip], sizes: Sizes, family: Family
) -> dict[Op, Timing]:
    lut, unhurried = family.delays.lut, unhurried_loads(kernel)
    timings: dict[Op, Timing] = {}
    for memory, planned in memories.items():
        pipelining = Pipelining(planned.plan, copies_of(memory, sizes), family.block_ram)
        for number, ops in enumerate(planned.sites):
            timing = Timing(
                delay=lut * pipelining.levels_before(number),
                latency=pipelining.latency(number),
                settling=lut * pipelining.levels_after(number),
                capacity=pipelining.capacity(number),
                parts=pipelining.parts(number) if ops[0] in unhurried else 1,
            )
            timings |= dict.fromkeys(ops, timing)
    return timings


def _either(a: Site, b: Site) -> Site:
    """A site that can do what each of two does."""
    size, width = min(a.size, b.size), max(a.width, b.width)
    agreed = a.known_mask & b.known_mask & ~(a.known_bits ^ b.known_bits) & -width
    known = agreed | (width - 1)
    return replace(
        a, size=size, lanes=width // size, known_mask=known, known_bits=a.known_bits & agreed
    )


def _wishes(memory: Memory) -> Wishes:
    def single(name: str) -> int | None:
        return memory.attributes.get(name, (None,))[0]

    return Wishes(
        banks=single("numbanks"),
        bank_width=single("bankwidth"),
        bank_bits=memory.attributes.get("bank_bits"),
        max_replicates=single("max_replicates"),
        read_ports=single("numreadports"),
        write_ports=single("numwriteports"),
    )
