"""Plans the banks of each on-chip memory from the accesses that it gets."""

from __future__ import annotations

from collections import defaultdict

from ndpipe.errors import SourceError
from ndpipe.hw.onchip import Site, Wishes, plan_memory
from ndpipe.ir.ops import ACCESSES, Kernel, Kind, Memory, Op, walk
from ndpipe.schedule.model import OnChip


def plan_memories(kernel: Kernel) -> dict[Memory, OnChip]:
    accesses: dict[Memory, list[Op]] = defaultdict(list)
    for op in walk(kernel.body):
        if op.kind in ACCESSES and op.detail.memory:
            accesses[op.detail.memory].append(op)
    plans: dict[Memory, OnChip] = {}
    for memory, ops in accesses.items():
        try:
            plan = plan_memory(memory.size, [_site(op) for op in ops], _wishes(memory))
        except ValueError as problem:
            raise SourceError.at(memory.location, f"'{memory.name}': {problem}") from None
        plans[memory] = OnChip(plan, ops)
    return plans


def _site(op: Op) -> Site:
    address, access = op.args[0], op.detail
    aligned = access.bytes - 1
    known = address.zeros | address.ones | aligned
    store = op.kind is Kind.STORE
    return Site(store, access.size, access.lanes, known, address.ones & ~aligned, access.site)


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
