"""Block copies and fills: those of one work-item, and the asynchronous ones of a whole group."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ndpipe.frontend.builtins import demangle
from ndpipe.frontend.calls import ASYNC_COPIES, WAIT_FOR_COPIES
from ndpipe.frontend.llvm import Instruction, PointerType, Space
from ndpipe.ir import Add, Barrier, Carried, Loop, Mul, Op, ShiftRight, UnsignedLess
from ndpipe.ir.bits import trailing_ones
from ndpipe.passes.lower import work_items
from ndpipe.passes.lower.accesses import WIDEST_WORD, Destination
from ndpipe.passes.lower.values import Values

BLOCK_INTRINSICS = ("memcpy", "memmove", "memset")
_LONGEST_UNROLLED = 16


def block(code: Values, call: Instruction, name: str, enable: Op) -> None:
    """Moves the widest pieces that both alignments and the known bits of the length allow."""
    b, accesses = code.b, code.accesses
    length, volatile = map(code.value, call.operands[2:])
    target, *sources = (
        replace(code.place(call, k, call.alignments[k]), volatile=bool(volatile.constant))
        for k in range(1 if name == "memset" else 2)
    )
    alignments = (place.alignment for place in (target, *sources))
    step = min(*alignments, 1 << trailing_ones(length.zeros), WIDEST_WORD)
    steps = b.binary(ShiftRight, length, step.bit_length() - 1)

    def read(offset: Op | int, enable: Op) -> Op:
        if sources:
            return accesses.load(sources[0], step, enable, offset)
        return b.concat([code.value(call.operands[1])] * step)

    if steps.constant is not None and steps.constant <= _LONGEST_UNROLLED:
        # Everything is read before anything is written, so the two places may overlap.
        pieces = [(at, read(at, enable)) for at in range(0, step * steps.constant, step)]
        for offset, data in pieces:
            accesses.store(target, data, enable, offset)
        return

    def move(index: Op, alive: Op) -> None:
        if name == "memmove":
            upwards = b.binary(UnsignedLess, sources[0].address, target.address)
            index = b.select(upwards, b.binary(Add, steps, b.invert(index)), index)
        offset = b.binary(Mul, b.zext(index, target.address.width), step)
        accesses.store(target, read(offset, alive), alive, offset)

    steps = b.zext(steps, max(steps.most.bit_length(), 1))
    _repeat(code, (b.const(0, steps.width), steps, b.const(1, steps.width)), enable, move)


def handles(name: str) -> bool:
    return name in (*ASYNC_COPIES, WAIT_FOR_COPIES, "prefetch")


def lower(instructions: Values, instruction: Instruction, enable: Op) -> Op | None:
    """The items of a group share out a copy's elements, so a barrier awaits every copy."""
    name = demangle(instruction.callee).name
    if name in ASYNC_COPIES:
        _copy_in_group(instructions, instruction, enable)
        return instructions.value(instruction.operands[-1])
    if name == WAIT_FOR_COPIES:
        instructions.b.append(Barrier())
    return None


def _copy_in_group(code: Values, call: Instruction, enable: Op) -> None:
    b, size = code.b, _element_size(call.callee)
    target, source = code.place(call, 0, size), code.place(call, 1, size)
    elements, *stride = map(code.value, call.operands[2:-1])

    def offset(place: Destination, index: Op) -> Op:
        if stride and place.pointer.type != PointerType(Space.LOCAL):
            index = b.binary(Mul, index, stride[0])
        return b.binary(Mul, index, size)

    def move(index: Op, alive: Op) -> None:
        data = code.accesses.load(source, size, alive, offset(source, index))
        code.accesses.store(target, data, alive, offset(target, index))

    rank, items = work_items.rank_in_group(b, code.kernel, elements.width)
    if items.constant and elements.most <= items.constant:
        move(rank, b.all(enable, b.binary(UnsignedLess, rank, elements)))
    else:
        _repeat(code, (rank, elements, items), enable, move)


def _element_size(callee: str) -> int:
    """A vector of three is copied as one of four."""
    vector = re.search(r"Dv(\d+)_", callee)
    length = 1 << (int(vector[1]) - 1).bit_length() if vector else 1
    return length * np.dtype(demangle(callee).args[0]).itemsize


def _repeat(
    code: Values, span: tuple[Op, Op, Op], enable: Op, body: Callable[[Op, Op], None]
) -> None:
    """A loop over a start, an end and a step, as `range` takes them."""
    b, (start, end, step) = code.b, span
    entered = b.all(enable, b.binary(UnsignedLess, start, end))
    b.open_region()
    alive = b.append(Carried(entered))
    index = b.append(Carried(start))
    body(index, alive)
    following = b.binary(Add, index, step)
    again = b.all(alive, b.binary(UnsignedLess, following, end))
    carried = {alive: again, index: following}
    b.append(Loop(next(code.loop_numbers), b.close_region(), again, carried, alive=alive))
