"""Each on-chip memory and what shaped it, and the scratch area."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ndpipe.frontend.llvm import Space
from ndpipe.ir import Memory
from ndpipe.ir.scratch import scratch_slots
from ndpipe.report.entries import Entry, by_line, line_of, place, sentence
from ndpipe.schedule.memories import OnChip
from ndpipe.schedule.result import Schedule


def memory_entries(schedule: Schedule) -> list[Entry]:
    """The SIMD lanes' RAMs for one private array are one entry."""
    lanes: dict[int, list[Memory]] = {}
    for memory in schedule.memories:
        lanes.setdefault(memory.number, []).append(memory)
    return by_line(_memory(schedule, memories) for memories in lanes.values())


def _memory(schedule: Schedule, lanes: list[Memory]) -> Entry:
    memory, block = lanes[0], schedule.options.target.family.block_ram
    plans, copies = [schedule.memories[m].plan for m in lanes], schedule.copies_of(memory)
    return {
        "name": memory.name,
        **place(schedule, memory.location),
        "space": memory.space.name.lower(),
        "bytes": memory.size,
        "copies": copies * len(lanes),
        **({"pool": True} if memory.sized_by and copies > 1 else {}),
        "word_bytes": plans[0].word,
        "banks": plans[0].banks,
        "replicas": plans[0].replicas,
        "ram_bits": sum(plan.ram_bits(copies) for plan in plans),
        "block_rams": sum(plan.blocks(copies, block) for plan in plans),
        "reason": plans[0].reason,
        "causes": list(_causes(schedule.memories[memory], memory, copies * len(lanes))),
    }


def _causes(built: OnChip, memory: Memory, copies: int) -> Iterator[Entry]:
    plan = built.plan

    def cause(what: str, sites: Iterable[int], why: str) -> Entry:
        lines = {line_of(op.location) for site in sites for op in built.sites[site]}
        return {"what": what, "lines": sorted(lines), "why": sentence(why)}

    if plan.banks > 1:
        numbered = enumerate(plan.sites)
        parted = [
            k for k, site in numbered if any(site.known(b) is not None for b in plan.bank_bits)
        ]
        asked = not {"numbanks", "bank_bits"}.isdisjoint(memory.attributes)
        why = "these accesses come in one cycle, each to a bank of its own"
        yield cause("banks", parted, "an attribute asks for them" if asked else why)
    if plan.replicas > 1:
        ports = (*plan.read_ports, *plan.atomic_ports.values())
        readers = {site for port in ports for site in port.loads}
        yield cause("replicas", readers, "these may read one bank in the same cycle")
    if copies > 1:
        owner = "work-group" if memory.space is Space.LOCAL else "work-item"
        why = f"each {owner} between the first of these accesses and the last has its own"
        yield cause("copies", range(len(plan.sites)), why)


def scratch_entry(schedule: Schedule) -> Entry | None:
    signature = schedule.kernel.signature
    if not (scratch := signature.scratch):
        return None
    slots = scratch_slots(signature, schedule.sizes)
    return {
        "bytes": slots * scratch.bytes_per_item,
        "bytes_per_item": scratch.bytes_per_item,
        "slots": slots,
        "arrays": [
            {
                "name": array.name,
                **place(schedule, array.location),
                "bytes": array.size,
                "reason": sentence(f"it is spilled because {array.reason}"),
            }
            for array in scratch.arrays
        ],
    }
