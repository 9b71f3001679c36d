"""Lowers the built-ins through which work-items cooperate: barriers, atomics and group copies."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ndpipe.errors import Location
from ndpipe.frontend.builtins import Builtin
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import Instruction, PointerType, Space, Value
from ndpipe_model.kernel.flat import CALL_STEPS, QUERY, Block, Builder, Operand, Parts, Site
from ndpipe_model.lowering.storage import Storage
from ndpipe_model.numerics.integers import COMPARISONS, EXPRESSIONS
from ndpipe_model.numerics.words import mask

GROUP_COPIES = ("async_work_group_copy", "async_work_group_strided_copy")
_ATOMIC_STEPS = 8 * CALL_STEPS
_QUERY_STEPS = 3 * CALL_STEPS


class Cooperation:
    def __init__(self, builder: Builder, layout: Layout, storage: Storage) -> None:
        self._builder = builder
        self._layout = layout
        self._storage = storage

    def query(self, function: str, dimension: Operand) -> str:
        """Calls a work-item function."""
        return self._builder.compute(f"{QUERY}({function!r}, {{0}})", dimension, steps=_QUERY_STEPS)

    def barrier(self, location: Location) -> None:
        """It starts a block, so that work-items can be held before it."""
        block = Block()
        self._builder.jump(location, block)
        self._builder.block = block
        self._builder.act("barrier", location)

    def atomic(
        self, builtin: Builtin, call: Instruction, at: Location, values: Sequence[Parts], used: bool
    ) -> Parts:
        operation, bits = builtin.name.partition("_")[2], self._layout.bits(call.type)
        operands = [word for (word,) in values[1:]]
        if operation in ("inc", "dec"):
            operation, operands = "add", [1 if operation == "inc" else mask(bits)]
        elif operation == "sub":
            operation, operands = "add", [self._integer("sub", 0, operands[0], bits)]
        elif operation in ("min", "max") and builtin.args[0].startswith("uint"):
            operation = f"u{operation}"
        size, space = bits // 8, _pointer(call.operands[0]).space
        site = Site(at, space, size, size, writes=True, volatile=True, atomic=operation)
        if used:
            return (self._builder.ask("atomic", site, *values[0], *operands, steps=_ATOMIC_STEPS),)
        self._builder.act("atomic", site, *values[0], *operands, steps=_ATOMIC_STEPS)
        return ()

    def group_copy(
        self, builtin: Builtin, call: Instruction, at: Location, values: Sequence[Parts]
    ) -> Parts:
        """Work-item k of a group of n copies the elements k, k + n..., there and then."""
        builder, (count,) = self._builder, values[2]
        width = int(lanes[1]) if (lanes := re.search(r"Dv(\d+)_", call.callee)) else 1
        scalar = int(re.sub(r"\D", "", builtin.args[0])) // 8
        size = scalar * (4 if width == 3 else width)
        stride = values[3][0] if builtin.name == GROUP_COPIES[1] else 1
        number, group_size = builder.variable(), 1
        builder.assign(number, 0)
        for dimension in range(3):
            before = self._integer("mul", self.query("get_local_id", dimension), group_size)
            builder.assign(number, self._integer("add", number, before))
            group_size = self._integer("mul", group_size, self.query("get_local_size", dimension))
        head, body, after = Block(), Block(), Block()
        builder.jump(at, head)
        builder.block = head
        builder.jump(at, body, after, condition=builder.compute(COMPARISONS["ult"], number, count))
        builder.block = body
        sites: list[Site] = []
        places: list[Parts] = []
        for position, (address, region) in enumerate(values[:2]):
            space = _pointer(call.operands[position]).space
            step = size if space == Space.LOCAL else self._integer("mul", stride, size)
            sites.append(Site(at, space, 0, scalar, writes=position == 0))
            places.append(
                (self._integer("add", address, self._integer("mul", number, step)), region)
            )
        self._storage.copy((sites[0], sites[1]), *places, size=size)
        builder.assign(number, self._integer("add", number, group_size))
        builder.jump(at, head)
        builder.block = after
        return values[-1]

    def _integer(self, opcode: str, a: Operand, b: Operand, bits: int = 0) -> str:
        """On numbers as wide as a pointer, unless `bits` is given."""
        limit = mask(bits or self._layout.pointer_bits)
        return self._builder.compute(EXPRESSIONS[opcode], a, b, mask=limit)


def _pointer(value: Value) -> PointerType:
    assert isinstance(value.type, PointerType)
    return value.type
