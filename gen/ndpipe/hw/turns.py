"""Several places in a kernel that use one resource in program order."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


def site_signature(request: Any, answer: Any) -> wiring.Signature:
    """One place in the kernel, as the block that serves it sees it. A request has an `enable`."""
    return wiring.Signature(
        {
            "i": In(stream.Signature(data.StructLayout(request))),
            "o": Out(stream.Signature(data.StructLayout(answer))),
        }
    )


def take_turns(
    m: Module, requests: Sequence[Any], rooms: Sequence[Value], servable: Sequence[Value]
) -> list[Value]:
    """Drives the `ready` of some streams so that each gives one request a round, in their order.

    A cycle takes as much of the round as has come, up to one enabled request. Request k is taken
    only with `rooms[k]`, and if it is enabled, only with `servable[k]` too.

    Returns for each stream whether it is chosen: its request is enabled, and lacks nothing but
    perhaps `servable`. At most one is, and it stays so until it is taken if its room stays.
    """
    # Of the streams so far: all have had their turn by the end of this cycle, and none uses it.
    cleared: Value = Const(1)
    unused: Value = Const(1)
    chosen, served, finished = [], [], []
    for number, (request, room, can) in enumerate(zip(requests, rooms, servable, strict=True)):
        last = number == len(requests) - 1
        had = Const(0) if last else Signal(name=f"had_turn_{number}")
        enabled = request.payload.enable.any()
        present = room & request.valid
        chosen.append(_wire(m, f"chosen_{number}", unused & ~had & present & enabled))
        m.d.comb += request.ready.eq(~had & room & Mux(enabled, unused & can, cleared))
        cleared = _wire(m, f"cleared_{number}", had | (request.valid & request.ready))
        unused = _wire(m, f"unused_{number}", had | (unused & present & ~enabled))
        if not last:
            served.append(had)
            finished.append(cleared)
    m.d.sync += Cat(served).eq(Mux(cleared, 0, Cat(finished)))
    return chosen


def pick(chosen: Sequence[Value], values: Sequence[Any]) -> Value:
    """The value that is chosen. With none chosen it is any of them, or 0."""
    plain = [Value.cast(value) for value in values]
    if len(plain) <= 2:
        return Mux(chosen[0], *plain) if len(plain) == 2 else plain[0]
    gated = (Mux(bit, value, 0) for bit, value in zip(chosen, plain, strict=True))
    return functools.reduce(operator.or_, gated)


def _wire(m: Module, name: str, value: Value) -> Signal:
    wire = Signal(name=name)
    m.d.comb += wire.eq(value)
    return wire
