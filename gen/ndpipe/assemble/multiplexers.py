"""The multiplexers before an operator that serves several operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from ndpipe.hw.trees import union
from ndpipe.verilog import Tag, tagged


class Multiplexers:
    """Collects the operands of each turn. The operator gets them a cycle later."""

    def __init__(self, unit: Any) -> None:
        self.unit = unit
        self._inputs: list[dict[object, tuple[Value, list[Value]]]] = [{} for _ in unit.operands]

    def offer(self, turn: Value, operands: Sequence[Value], keys: Sequence[object]) -> None:
        """Operands with equal keys are the same at all times."""
        for inputs, value, key in zip(self._inputs, operands, keys, strict=True):
            inputs.setdefault(key, (value, []))[1].append(turn)

    def connect(self, m: Module, tag: Tag) -> None:
        for name, inputs in zip(self.unit.operands, self._inputs, strict=True):
            port = getattr(self.unit, name)
            register = Signal(len(port), name=f"shared_{name}", reset_less=True)
            words = [
                Mux(Cat(turns).any(), value, 0) if len(inputs) > 1 else value
                for value, turns in inputs.values()
            ]
            chosen = tagged(Signal(len(port), name=f"chosen_{name}"), tag)
            m.d.sync += tagged(register, tag).eq(chosen)
            m.d.comb += [chosen.eq(union(words)), port.eq(register)]
