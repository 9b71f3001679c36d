"""Builds a kernel's on-chip memories, and gives each access its port."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value

from ndpipe.assemble import owners
from ndpipe.assemble.context import Context, attach, identifier_of
from ndpipe.hw.copies import CopyPool
from ndpipe.hw.onchip import BankedMemory, Site
from ndpipe.ir import Access
from ndpipe.verilog import Tag, tagged


def build_memories(context: Context, m: Module) -> None:
    schedule, make = context.schedule, context.library.make
    tags: dict[int, Tag] = {}
    for memory, planned in schedule.memories.items():
        banks = make(
            BankedMemory,
            planned.plan,
            schedule.copies_of(memory),
            memory.contents,
            schedule.options.target.family.block_ram,
        )
        tag = tags[memory.number] = owners.of_memory(memory)
        attach(m, f"memory_{identifier_of(memory.name)}", banks, tag)
        for k, ops in enumerate(planned.sites):
            port = getattr(banks, f"site{k}")
            ports = [port] if len(ops) == 1 else _share(m, port, planned.plan.sites[k], ops)
            if not planned.plan.shared[k]:
                tagged(Value.cast(port.data), tag)
            context.ports.update(zip(ops, ports, strict=True))
    for number, copies in schedule.sizes.copies.items():
        context.pools[number] = attach(m, "copies", make(CopyPool, copies), tags.get(number))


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
