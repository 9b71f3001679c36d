"""manifest.json: all that a driver needs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

from ndpipe.assemble import registers
from ndpipe.errors import SourceError
from ndpipe.frontend.formats import BUFFER_BYTES, HEADER_BYTES
from ndpipe.frontend.program import Argument, Record, Scratch
from ndpipe.hw.control.layout import CYCLES, STATUS, WINDOW_BYTES
from ndpipe.hw.shell import master_name
from ndpipe.ir.scratch import scratch_slots
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import Route
from ndpipe.schedule.result import Schedule

FORMAT = 1


def manifest(
    top: str, schedules: Sequence[Schedule], routes: Sequence[Route], options: BuildOptions
) -> dict[str, Any]:
    bases = count(0, WINDOW_BYTES)
    return {
        "format": FORMAT,
        "top": top,
        "bus_bits": options.bus_bits,
        "address_bits": options.address_bits,
        "masters": [master_name(n) for n in range(max(options.banks.values(), default=0) + 1)],
        "streams": [_stream(route) for route in routes if route.port],
        "kernels": {
            schedule.kernel.signature.name: {"kind": "autorun", "args": [], "registers": {}}
            if schedule.kernel.signature.kind == "autorun"
            else _kernel(schedule, next(bases))
            for schedule in schedules
        },
    }


def _stream(route: Route) -> dict[str, Any]:
    return {
        "id": route.channel.io,
        "port": route.port,
        "direction": route.direction,
        "bytes": route.channel.size,
        "type": route.channel.type,
        "scalar": route.channel.scalar,
    }


def _kernel(schedule: Schedule, base: int) -> dict[str, Any]:
    signature = schedule.kernel.signature
    kernel: dict[str, Any] = {"base": base, "kind": signature.kind}
    if signature.reqd_work_group_size:
        kernel["reqd_work_group_size"] = list(signature.reqd_work_group_size)
    elif signature.max_work_group_size:
        kernel["max_work_group_size"] = signature.max_work_group_size
    sizes = registers.triples(signature)
    work_dim = {"work_dim": registers.WORK_DIM} if sizes else {}
    kernel["registers"] = {**work_dim, **sizes, "status": STATUS, "cycles": CYCLES}
    offsets = {field.name: field.offset for field in registers.argument_fields(signature)}
    kernel["args"] = [_argument(arg, offsets[f"arg_{arg.name}"]) for arg in signature.args]
    for name, bits in signature.areas.items():
        kernel[name] = {"offset": offsets[name], "size": bits // 8, "master": master_name(0)}
    if signature.scratch:
        kernel["scratch"] |= _scratch(signature.scratch, scratch_slots(signature, schedule.sizes))
    if signature.printing:
        records = [_record(record) for record in signature.printing.records]
        kernel["printf"] |= {"alignment": HEADER_BYTES, "bytes": BUFFER_BYTES, "formats": records}
    return kernel


def _scratch(scratch: Scratch, slots: int) -> dict[str, Any]:
    size = scratch.bytes_per_item * slots
    if size >= 1 << scratch.address_bits:
        raise SourceError.at(
            max(scratch.arrays, key=lambda array: array.size).location,
            f"the scratch area needs {scratch.bytes_per_item} bytes for each of {slots} "
            f"work-items, which {scratch.address_bits}-bit addresses cannot reach",
            "Make the array or the work-group smaller, or build with --address-bits=64.",
        )
    return {
        "alignment": scratch.alignment,
        "bytes": size,
        "bytes_per_item": scratch.bytes_per_item,
        "slots": slots,
    }


def _record(record: Record) -> dict[str, Any]:
    """A character of these strings is one byte, whatever the source's encoding."""
    args = [
        {"offset": arg.offset, "size": arg.size}
        | ({} if arg.text is None else {"text": arg.text.decode("latin-1")})
        for arg in record.args
    ]
    return {"format": record.format.decode("latin-1"), "bytes": record.size, "args": args}


def _argument(arg: Argument, offset: int) -> dict[str, Any]:
    entry = {
        "name": arg.name,
        "kind": arg.kind,
        "type": arg.type,
        "size": arg.size,
        "offset": offset,
    }
    if arg.kind == "local":
        return {**entry, "max_bytes": arg.local_bytes}
    if arg.kind == "value":
        return entry
    master = master_name(arg.master)
    return {**entry, "master": master, "access": arg.access, "alignment": arg.alignment}
