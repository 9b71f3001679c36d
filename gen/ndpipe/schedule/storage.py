"""What a schedule holds on the chip: in RAM blocks, and against the limit of a build."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.llvm import Space
from ndpipe.ir import Op
from ndpipe.options import Limits
from ndpipe.passes.channels import Route
from ndpipe.schedule.cells import cell_rams
from ndpipe.schedule.result import Schedule

_GROUPS = "the size of a work-group, or the number in flight"
_CURES = {
    Space.LOCAL: "its size, or the number of work-groups in flight",
    Space.PRIVATE: "its size or its private_copies, or let it spill with --private-memory=global",
    Space.CONSTANT: "its size, or pass it as an argument",
}


class _Part(NamedTuple):
    rams: Sequence[tuple[int, int]]
    """The width and depth of each."""
    location: Location
    name: str
    cure: str
    """Completes "Lower"."""
    array: bool = False

    @property
    def bits(self) -> int:
        return sum(width * depth for width, depth in self.rams)


def block_rams(schedule: Schedule) -> int:
    """Of a kernel's arrays, barriers, loops, links and caches: all that its sizes decide."""
    target = schedule.options.target
    block, bits = target.family.block_ram, target.memory.data_bits
    shapes = Counter((*ram, part.array) for part in _of_one_unit(schedule) for ram in part.rams)
    shapes.update((bits, 8 * unit.cache_bytes // bits, False) for unit in schedule.units)
    each = sum(n * block.blocks(w, depth, array=array) for (w, depth, array), n in shapes.items())
    return each * schedule.kernel.signature.compute_units


def check_storage(schedules: Sequence[Schedule], routes: Sequence[Route], limits: Limits) -> None:
    parts = [
        part._replace(rams=[(part.bits, schedule.kernel.signature.compute_units)])
        for schedule in schedules
        for part in _of_one_unit(schedule)
    ]
    for channel in (route.channel for route in routes):
        rams = [(8 * channel.size, channel.depth)]
        parts.append(_Part(rams, channel.location, f"channel '{channel.name}'", "its depth"))
    total = sum(part.bits for part in parts) // 8
    if total > limits.on_chip_bytes:
        largest = max(parts, key=lambda part: part.bits)
        what = (
            f"the design needs {total:,} bytes of on-chip memory, {largest.bits // 8:,} of them "
            f"for {largest.name}: {limits.allows('on_chip_bytes')}"
        )
        raise SourceError.at(largest.location, what, f"Lower {largest.cure}.")


def _of_one_unit(schedule: Schedule) -> Iterator[_Part]:
    """Arrays with their copies and replicas, the FIFOs of pipelines, and what loops keep."""
    start = schedule.kernel.signature.location

    def place(op: Op | None) -> Location:
        return (op and op.location) or start

    for memory, on_chip in schedule.memories.items():
        rams = on_chip.plan.ram_shapes(schedule.copies_of(memory))
        yield _Part(rams, memory.location, f"'{memory.name}'", _CURES[memory.space], array=True)
    for link in (link for pipeline in schedule.pipelines() for link in pipeline.links):
        name = "the values that wait at this barrier" if link.barrier else "values that wait"
        yield _Part([(link.width, link.depth)], place(link.barrier), name, _GROUPS)
    for op in schedule.loops:
        rams = [(ram.width, ram.depth) for ram in cell_rams(schedule, op)]
        yield _Part(rams, place(op), "the values that this loop keeps", _GROUPS)
