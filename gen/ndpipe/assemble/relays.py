"""Gives each multiplier a register of its own for an operand that holds still through a launch.

DSPs lie all over a chip, and a cycle is too short for a long wire and a multiplication. The
registers form a chain, since synthesis would merge any that had the same input.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from amaranth import Module, Signal, Value

from ndpipe.ir import Op
from ndpipe.ir.bits import sources
from ndpipe.schedule.blocks import MULTIPLIERS
from ndpipe.schedule.result import Schedule
from ndpipe.verilog import APART

_LONGEST = 32
"""Each register delays a launch by a cycle, so further multipliers share these."""


class Relays:
    def __init__(self, schedule: Schedule) -> None:
        self._places: dict[tuple[Op, Op], int] = {}
        self._chains: dict[Op, list[Value]] = defaultdict(list)
        # Or one would be merged with the register that a far DSP has beside it, and drag that away.
        self._attrs = {APART: 1} if schedule.spread else {}
        users = Counter[Op]()
        shared = {op for pipeline in schedule.pipelines() for op in pipeline.shared}
        for op in (op for op in schedule.ops if isinstance(op, MULTIPLIERS) and op not in shared):
            for arg in dict.fromkeys(op.args):
                if (used := sources([arg])) and used.keys() <= schedule.setup.timing.keys():
                    self._places[op, arg] = users[arg] % _LONGEST
                    users[arg] += 1
        self.cycles = max(self._places.values(), default=0)
        """That an operand takes to reach the last of its registers."""

    def operand(self, m: Module, op: Op, arg: Op, value: Value) -> Value:
        """`value` itself, or the register that holds it for `op`."""
        place, chain = self._places.get((op, arg), 0), self._chains[arg]
        while len(chain) < place:
            relay = Signal(len(value), name="relay", reset_less=True, attrs=self._attrs)
            m.d.sync += relay.eq(chain[-1] if chain else value)
            chain.append(relay)
        return chain[place - 1] if place else value
