"""Follows `int` loop counters at the width of an address, where that is wider.

A signed sum may not wrap, so its wide twin moves by the same steps, and an address that is made
from the twin has a stride. Twins that no global address needs are dead, and go.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ndpipe.frontend.llvm import Instruction, IntType, Local, Value
from ndpipe.ir import Add, Binary, Carried, Mul, Op, Sub
from ndpipe.ir.build import Builder

_KINDS: dict[str, type[Binary | Mul]] = {"add": Add, "sub": Sub, "mul": Mul}


class WideCounters:
    def __init__(
        self,
        b: Builder,
        bits: int,
        definitions: Mapping[str, Instruction],
        value: Callable[[Value], Op],
    ) -> None:
        self._b, self._bits = b, bits
        self._definitions, self._value = definitions, value
        self._twins: dict[str, tuple[Op, Op]] = {}
        """By name: a value and its twin. Past its loop, the name stands for another value."""

    def open(self, phi: Instruction, carried: Carried, following: list[Value]) -> Carried | None:
        """The carried twin of a loop's variable, if that is a counter."""
        narrow = phi.type == IntType(32) and carried.width < self._bits
        if not narrow or not all(self._steps_from(value, phi.name) for value in following):
            return None
        twin = self._b.append(Carried(self._b.sext(carried.initial, self._bits)))
        self._twins[phi.name] = carried, twin
        return twin

    def follow(self, instruction: Instruction, result: Op) -> None:
        """Gives a twin to what is computed from one and cannot wrap."""
        operands = instruction.operands
        if not any(map(self._twin, operands)):
            return
        if instruction.opcode == "sext" and result.width <= self._bits:
            self._twins[instruction.name] = result, self.widened(operands[0])
        elif instruction.opcode in _KINDS and "nsw" in instruction.flags:
            twin = self._b.binary(_KINDS[instruction.opcode], *map(self.widened, operands))
            self._twins[instruction.name] = result, twin

    def widened(self, value: Value) -> Op:
        return self._twin(value) or self._b.sext(self._value(value), self._bits)

    def _twin(self, value: Value) -> Op | None:
        if not isinstance(value, Local) or value.name not in self._twins:
            return None
        narrow, twin = self._twins[value.name]
        return twin if self._value(value) is narrow else None

    def _steps_from(self, value: Value, counter: str) -> bool:
        while isinstance(value, Local) and value.name != counter:
            step = self._definitions.get(value.name)
            if step is None or step.opcode not in ("add", "sub") or "nsw" not in step.flags:
                return False
            value = step.operands[0]
        return isinstance(value, Local)
