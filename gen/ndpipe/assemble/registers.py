"""Where a kernel's sizes and arguments lie in its register window."""

from __future__ import annotations

from ndpipe.errors import SourceError
from ndpipe.frontend.program import Signature
from ndpipe.hw.control.group_check import GroupLimit
from ndpipe.hw.control.layout import Field
from ndpipe.job import Triple
from ndpipe.runtime.registers import (
    DISJOINT,
    FIRST_ARGUMENT,
    SIZES,
    WINDOW_BYTES,
    WORD_BYTES,
    WORK_DIM,
)


def triples(signature: Signature) -> dict[str, Triple]:
    """The offsets of the registers that a kernel has for each of the three dimensions."""
    return {
        name: (start, start + WORD_BYTES, start + 2 * WORD_BYTES)
        for name, start in SIZES.items()
        if signature.kind == "ndrange" and (name != "global_offset" or signature.uses_global_offset)
    }


def group_limit(signature: Signature) -> GroupLimit | None:
    required, most = signature.reqd_work_group_size, signature.max_work_group_size
    bounded = signature.kind == "ndrange" and (required or most)
    return GroupLimit(required, most or 0) if bounded else None


def argument_fields(signature: Signature) -> list[Field]:
    """The kernel's own arguments, a pointer to each of its `areas`, and `disjoint`."""
    own = [(f"arg_{a.name}", a.size, f"'{a.name}'", a.location) for a in signature.args]
    added = [
        (name, bits // 8, f"the {name} pointer", signature.location)
        for name, bits in signature.areas.items()
    ]
    added += [(DISJOINT, 1, "the overlap flag", signature.location)] * signature.asks_disjoint
    fields: list[Field] = []
    offset = FIRST_ARGUMENT
    for name, size, what, location in own + added:
        fields.append(Field(name, offset, 8 * size))
        offset += size + -size % WORD_BYTES
        if offset > WINDOW_BYTES:
            raise SourceError.at(
                location,
                f"the arguments up to {what} take {offset - FIRST_ARGUMENT} bytes, "
                f"and a kernel's registers hold {WINDOW_BYTES - FIRST_ARGUMENT}",
                "Pass large values through a __constant pointer.",
            )
    return fields


def fields(signature: Signature) -> list[Field]:
    sizes = [
        Field(f"{name}_{axis}", offset, 32)
        for name, offsets in triples(signature).items()
        for axis, offset in enumerate(offsets)
    ]
    work_dim = [Field("work_dim", WORK_DIM, 32)] if sizes else []
    return work_dim + sizes + argument_fields(signature)
