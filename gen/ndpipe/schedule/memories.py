"""Plans the banks of each on-chip memory from the accesses that it gets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest

from ndpipe.errors import SourceError
from ndpipe.frontend.llvm import Space
from ndpipe.hw import atomics
from ndpipe.hw.onchip import Pipelining, Plan, Site, Wishes, plan_memory
from ndpipe.ir import Access, Atomic, Kernel, Memory, Op, Store, walk
from ndpipe.ir.sizes import Sizes
from ndpipe.schedule.model import Timing
from ndpipe.target import Family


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


def plan_memories(kernel: Kernel) -> dict[Memory, OnChip]:
    """A single work-item's top-level steps follow one another, so their stores can share ports."""
    steps: dict[Memory, dict[Op, list[Access]]] = defaultdict(lambda: defaultdict(list))
    for step in kernel.body:
        for op in walk([step]):
            if isinstance(op, Access) and op.memory:
                steps[op.memory][step].append(op)
    plans: dict[Memory, OnChip] = {}
    for memory, by_step in steps.items():
        ops = [op for found in by_step.values() for op in found]
        plans[memory] = _plan(memory, [[op] for op in ops])
        if kernel.single and any(plans[memory].plan.shared):
            # An atomic is a store with a value, and like a load it keeps a site to itself.
            stores = ([op for op in found if not op.width] for found in by_step.values())
            sites = [list(filter(None, sharing)) for sharing in zip_longest(*stores)]
            merged = _plan(memory, sites + [[op] for op in ops if op.width])
            if {op for site in sites if site[1:] for op in site} <= set(merged.stall_free()):
                plans[memory] = merged
    return plans


def copies_of(memory: Memory, sizes: Sizes) -> int:
    if memory.space is Space.LOCAL:
        return sizes.groups or 1
    return sizes.copies.get(memory.number, 1)


def access_timings(
    memories: Mapping[Memory, OnChip], sizes: Sizes, family: Family
) -> dict[Op, Timing]:
    lut = family.delays.lut
    timings: dict[Op, Timing] = {}
    for memory, planned in memories.items():
        pipelining = Pipelining(planned.plan, copies_of(memory, sizes), family.block_ram)
        for number, ops in enumerate(planned.sites):
            timing = Timing(
                delay=lut * pipelining.levels_before(number),
                latency=pipelining.latency(number),
                settling=lut * pipelining.levels_after(number),
                capacity=pipelining.capacity(number),
            )
            timings |= dict.fromkeys(ops, timing)
    return timings


def _plan(memory: Memory, sites: Sequence[list[Access]]) -> OnChip:
    shapes = [reduce(_either, map(_site, ops)) for ops in sites]
    try:
        return OnChip(plan_memory(memory.size, shapes, _wishes(memory)), list(sites))
    except ValueError as problem:
        raise SourceError.at(memory.location, f"'{memory.name}': {problem}") from None


def _either(a: Site, b: Site) -> Site:
    """A site that can do what each of two does."""
    size, width = min(a.size, b.size), max(a.width, b.width)
    agreed = a.known_mask & b.known_mask & ~(a.known_bits ^ b.known_bits) & -width
    known = agreed | (width - 1)
    return replace(
        a, size=size, lanes=width // size, known_mask=known, known_bits=a.known_bits & agreed
    )


def _site(op: Access) -> Site:
    address, access = op.address, op
    aligned = access.bytes - 1
    known = address.zeros | address.ones | aligned
    store, ones = isinstance(op, Store), address.ones & ~aligned
    return Site(store, access.size, access.lanes, known, ones, access.site, atomic_of(op))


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
