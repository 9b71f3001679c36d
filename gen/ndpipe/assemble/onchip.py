"""Builds a kernel's on-chip memories, and gives each access its port."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_
from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble import owners
from ndpipe.assemble.context import Context, attach, identifier_of
from ndpipe.hw.copies import CopyPool, ElasticPool
from ndpipe.hw.onchip import BankedMemory, Plan, Site
from ndpipe.ir import Access
from ndpipe.verilog import Tag, tagged


def build_memories(context: Context, m: Module, values: Any) -> Any:
    """Returns the pool that lends each group its copy of local memory, if groups need one."""
    schedule, make = context.schedule, context.library.make
    tags: dict[int, Tag] = {}
    cuts: list[Value] = []
    lags = {op: each for p in schedule.pipelines() for op, each in p.lags.items()}
    for memory, planned in schedule.memories.items():
        banks = make(
            BankedMemory,
            planned.plan,
            schedule.copies_of(memory),
            memory.contents,
            schedule.options.target.family.block_ram,
            tuple((k, lags[op]) for k, (op, *_) in enumerate(planned.sites) if op in lags),
        )
        tag = tags[memory.number] = owners.of_memory(memory)
        attach(m, f"memory_{identifier_of(memory.name)}", banks, tag)
        if len(banks.cut):
            asked = [values[f"arg_{name}"] for name in memory.sized_by]
            cuts.append(_cut(m, planned.plan, asked, len(banks.cut)))
            m.d.comb += banks.cut.eq(cuts[-1])
        for k, ops in enumerate(planned.sites):
            port = getattr(banks, f"site{k}")
            ports = [port] if len(ops) == 1 else _share(m, port, planned.plan.sites[k], ops)
            if not planned.plan.shared[k]:
                tagged(Value.cast(port.data), tag)
            context.ports.update(zip(ops, ports, strict=True))
    for number, copies in schedule.sizes.copies.items():
        context.pools[number] = attach(m, "copies", make(CopyPool, copies), tags.get(number))
    if not (groups := schedule.sizes.groups):
        return None
    pool = attach(m, "groups", make(ElasticPool if cuts else CopyPool, groups))
    if cuts:
        # Its set bits are the lowest, so it is also the number of the last copy that fits.
        cut = reduce(and_, cuts)
        m.d.comb += pool.last.eq(Mux(cut.all(), groups - 1, cut))
    return pool


def _cut(m: Module, plan: Plan, asked: Sequence[Value], bits: int) -> Value:
    """A set bit for each time that a pool can be halved, and still hold the bytes `asked` for.

    A count of 0, from a host that never wrote it, leaves the pool whole.
    """
    cut = Signal(bits, reset_less=True)
    ends = [(size[: plan.pool.bit_length()] - 1).as_unsigned() for size in asked]
    halves = (~Cat(end[bit:] for end in ends).any() for bit in plan.pool_bits[:bits])
    m.d.sync += cut.eq(Cat(halves))
    return cut


def _share(m: Module, port: Any, site: Site, stores: Sequence[Access]) -> list[Any]:
    """One write port for stores that are never enabled together."""
    word = (site.width - 1).bit_length()
    whole = Cat(port.address, port.copy, port.enable, port.data)
    merged: Value = Const(0, len(whole))
    ports: list[Any] = []
    for store in stores:
        access = store
        own = SimpleNamespace(
            address=Signal.like(port.address),
            copy=Signal.like(port.copy),
            enable=Signal(access.lanes),
            data=Signal(8 * access.bytes),
        )
        parts = site.width // access.bytes
        which = own.address[(access.bytes - 1).bit_length() : word]
        enable = Cat(
            (lane & (which == part)).replicate(access.size // site.size)
            for part in range(parts)
            for lane in own.enable
        )
        request = Cat(
            Const(0, word), own.address[word:], own.copy, enable, own.data.replicate(parts)
        )
        merged = Mux(own.enable.any(), request, merged) if ports else request
        ports.append(own)
    m.d.comb += whole.eq(merged)
    return ports
