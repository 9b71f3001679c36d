"""manifest.json: all that a driver needs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any

from ndpipe.assemble import registers
from ndpipe.frontend.program import Argument, Signature
from ndpipe.hw.control.layout import CYCLES, STATUS, WINDOW_BYTES
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import Route

FORMAT = 1


def manifest(
    top: str, kernels: Sequence[Signature], routes: Sequence[Route], options: BuildOptions
) -> dict[str, Any]:
    bases = count(0, WINDOW_BYTES)
    return {
        "format": FORMAT,
        "top": top,
        "bus_bits": options.bus_bits,
        "address_bits": options.address_bits,
        "masters": [_master(n) for n in range(max(options.banks.values(), default=0) + 1)],
        "streams": [_stream(route) for route in routes if route.port],
        "kernels": {
            signature.name: {"kind": "autorun", "args": [], "registers": {}}
            if signature.kind == "autorun"
            else _kernel(signature, next(bases))
            for signature in kernels
        },
    }


def _master(number: int) -> str:
    return f"m_axi_gmem{number or ''}"


def _stream(route: Route) -> dict[str, Any]:
    return {
        "id": route.channel.io,
        "port": route.port,
        "direction": route.direction,
        "bytes": route.channel.size,
        "type": route.channel.type,
        "scalar": route.channel.scalar,
    }


def _kernel(signature: Signature, base: int) -> dict[str, Any]:
    kernel: dict[str, Any] = {"base": base, "kind": signature.kind}
    if signature.reqd_work_group_size:
        kernel["reqd_work_group_size"] = list(signature.reqd_work_group_size)
    elif signature.max_work_group_size:
        kernel["max_work_group_size"] = signature.max_work_group_size
    sizes = registers.triples(signature)
    work_dim = {"work_dim": registers.WORK_DIM} if sizes else {}
    kernel["registers"] = {**work_dim, **sizes, "status": STATUS, "cycles": CYCLES}
    pairs = zip(signature.args, registers.argument_fields(signature), strict=True)
    kernel["args"] = [_argument(arg, field.offset) for arg, field in pairs]
    return kernel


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
    master = _master(arg.master)
    return {**entry, "master": master, "access": arg.access, "alignment": arg.alignment}
