"""The frame of a pass: it copies a kernel through a builder, changing what it cares about."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ndpipe.ir import Carried, Constant, Kernel, Loop, Op, Wiring
from ndpipe.ir.build import Builder

_Op = TypeVar("_Op", bound=Op)


class Rewriter:
    """With nothing overridden, a copy that is simplified again."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.b = Builder()
        self.new: dict[Op, Op] = {}

    def run(self) -> Kernel:
        self.region(self.kernel.body)
        return replace(self.kernel, body=self.b.region)

    def region(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self.visit(op)

    def visit(self, op: Op) -> None:
        self.b.location = op.location
        self.new[op] = self.loop(op) if isinstance(op, Loop) else self.op(op)
        give_name(self.new[op], op.name)

    def value(self, op: Op) -> Op:
        """What stands for `op` at the place that is being built."""
        return self.new[op]

    def op(self, op: Op) -> Op:
        return self.copy(op)

    def copy(self, op: Op, **changes: Any) -> Op:
        """`op` with its operands as they are now, and `changes` to any of its fields."""
        return self.b.make(op.with_operands(self.value, **changes))

    def loop(self, loop: Loop) -> Loop:
        count = self.count(loop)
        self.b.open_region()
        self.enter(loop)
        self.region(loop.body)
        self.b.location = loop.location
        again, following = self.turn(loop)
        body = self.b.close_region()
        self.b.location = loop.location
        new = Loop(loop.number, body, again, following, loop.grouped, loop.hints, **count)
        new.going = loop.going and self.new[loop.going]
        return self.b.append(new)

    def count(self, loop: Loop) -> dict[str, Any]:
        """Before a new body: the loop's own operands."""
        return {name: self.value(old) for name in loop.operands if (old := getattr(loop, name))}

    def enter(self, loop: Loop) -> None:
        """The start of a new body."""

    def turn(self, loop: Loop) -> tuple[Op, dict[Carried, Op]]:
        """The end of a new body: its `again` and its `next`."""
        following = {
            self.copied(carried): self.value(value)
            for carried, value in loop.next.items()
            if self.still_carried(carried)
        }
        return self.value(loop.again), following

    def copied(self, op: _Op) -> _Op:
        """The copy of a loop or a carried value, which is still one."""
        new = self.new[op]
        assert isinstance(new, type(op))
        return new

    def carried_flag(self) -> Carried:
        """For `enter`: a flag that is set in the first iteration. `turn` gives its next value."""
        return self.b.append(Carried(self.b.const(1, 1)))

    def still_carried(self, carried: Op) -> bool:
        return True


def with_hints(kernel: Kernel, loops: Collection[Loop], **changes: Any) -> Kernel:
    class Marker(Rewriter):
        def loop(self, loop: Loop) -> Loop:
            new = super().loop(loop)
            new.alive = loop.alive and self.copied(loop.alive)
            new.hints = replace(loop.hints, **changes) if loop in loops else loop.hints
            return new

    return Marker(kernel).run() if loops else kernel


def give_name(op: Op, name: str) -> None:
    """Names a value that has no name yet, and the one operation that it is wired from, if any."""
    while name and not isinstance(op, Constant):
        op.name = op.name or name
        parts: list[Op] = [arg for arg in op.args if not isinstance(arg, Constant)]
        if not isinstance(op, Wiring) or len(parts) != 1:
            return
        op = parts[0]
