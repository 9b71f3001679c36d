"""Fair turns for requests that want one resource."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value


def take_turns(m: Module, name: str, requests: Sequence[Value]) -> list[Value]:
    """Grants one request a cycle, round robin: none waits for the same rival twice."""
    count = len(requests)
    if count == 1:
        return list(requests)
    after_winner = Signal(count, name=f"{name}_after_winner")
    grants = Signal(count, name=f"{name}_grants")
    queue = Cat(Cat(*requests) & after_winner, *requests)
    first = queue & -queue
    m.d.comb += grants.eq(first[:count] | first[count : 2 * count])
    m.d.sync += after_winner.eq(Mux(Cat(*requests).any(), -grants << 1, after_winner))
    return [grants[place] for place in range(count)]


def granted(grants: Sequence[Value], values: Sequence[Value]) -> Value:
    """The value whose grant is set, or 0."""
    if len(values) == 1:
        return Mux(grants[0], values[0], 0)
    half = len(values) // 2
    return granted(grants[:half], values[:half]) | granted(grants[half:], values[half:])
