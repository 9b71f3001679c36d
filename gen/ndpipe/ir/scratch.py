"""Addresses in the scratch area, where spilled private arrays are kept.

A work-item borrows one copy of all its spilled arrays together. A compute unit's copies lie side by
side, and a copy holds every SIMD lane's part of the first array, then of the second, and so on.
"""

from __future__ import annotations

from dataclasses import replace

from ndpipe.frontend.program import Signature, SpilledArray
from ndpipe.ir.build import Builder
from ndpipe.ir.ops import Access, Kind, Memory, Op, Position
from ndpipe.ir.sizes import Sizes

SCRATCH_POOL = -1
"""In place of a memory's number, where copies of the scratch area are counted and borrowed."""
_SCRATCH_AREA = frozenset({"scratch area"})


def spilled_array(signature: Signature, memory: Memory) -> SpilledArray | None:
    arrays = signature.scratch.arrays if signature.scratch else ()
    return next((array for array in arrays if array.number == memory.number), None)


def to_scratch(b: Builder, signature: Signature, access: Access, offset: Op) -> tuple[Access, Op]:
    """The global access, and its address, for one that goes `offset` bytes into a spilled array.

    Until `assign_copies`, a BORROW that names the array stands for the address of the item's copy.
    As each array has its own, no pass takes the end of one to lie beside the start of the next.
    """
    assert access.memory is not None
    array = spilled_array(signature, access.memory)
    assert array is not None
    lanes, width = signature.simd, offset.width
    lane = b.outermost(Kind.POSITION, (lanes - 1).bit_length(), Position("lane"))
    if array.word:
        offset = b.binary(Kind.MUL, offset, lanes)
    pitch = array.word or array.size
    address = b.outermost(Kind.BORROW, width, array)
    for part in (b.binary(Kind.MUL, b.zext(lane, width), pitch), offset, array.start * lanes):
        address = b.binary(Kind.ADD, address, part)
    return replace(access, memory=None, buffers=_SCRATCH_AREA, spilled=access.memory), address


def copy_address(b: Builder, signature: Signature, copy: Op, copies: int) -> Op:
    """Where one of this compute unit's `copies` begins."""
    scratch = signature.scratch
    assert scratch is not None
    width, pitch = scratch.address_bits, scratch.bytes_per_item * signature.simd
    unit = b.outermost(Kind.INPUT, (_units(signature) - 1).bit_length(), "unit")
    address = b.outermost(Kind.INPUT, width, "scratch")
    for index, step in ((unit, copies * pitch), (copy, pitch)):
        address = b.binary(Kind.ADD, address, b.binary(Kind.MUL, b.zext(index, width), step))
    return address


def scratch_slots(signature: Signature, sizes: Sizes) -> int:
    """The work-items that a kernel's scratch area has room for."""
    return sizes.copies.get(SCRATCH_POOL, 1) * signature.simd * _units(signature)


def pool_of(access: Access) -> int | None:
    """What an access borrows its copy from, if it is to a private array."""
    if access.spilled:
        return SCRATCH_POOL
    return access.memory.number if access.memory else None


def _units(signature: Signature) -> int:
    return signature.compute_units if signature.kind == "ndrange" else 1
