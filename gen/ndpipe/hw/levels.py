"""Counting things in and out, when the events come late in the cycle.

Every flag here is a register. Sums and comparisons read only registers, and an event merely chooses
among their results, so it never passes through a carry chain.
"""

from __future__ import annotations

from functools import cache

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.utils import ceil_log2

_TAPS = {2: 0x3, 3: 0x6, 4: 0xC, 5: 0x14, 6: 0x30, 7: 0x60, 8: 0xB8, 9: 0x110, 10: 0x240, 11: 0x500}
"""For each width, the bits whose parity makes a shift register visit every state but zero."""
LONGEST_SHIFT_RING = 1 << max(_TAPS)


def successor(index: Value, count: int) -> Value:
    """The next place in a ring of `count` places."""
    if count == 1 << len(index):
        return (index + 1)[: len(index)]
    return Mux(index == count - 1, 0, index + 1)[: len(index)]


class Pointer:
    """Goes round a ring of `count` places, one for each `step`."""

    init = 0
    """Its place after reset."""
    at: Value
    following: Value

    def __init__(self, m: Module, name: str, count: int, step: Value) -> None:
        self.step = step
        self.at = Signal(range(count), name=name)
        self.following = Signal(range(count), name=f"{name}_following", init=1 % count)
        with m.If(step):
            m.d.sync += [
                self.at.eq(self.following),
                self.following.eq(successor(self.following, count)),
            ]

    def keep_behind(self, m: Module, leader: Pointer, may_step: Value) -> None:
        """Drives `may_step`, which falls when this pointer has caught up with the leader."""
        catches_up = self.step & (self.following == leader.at)
        m.d.sync += may_step.eq(leader.step | (may_step & ~catches_up))


@cache
def _shift_ring(count: int) -> tuple[list[int], int | None]:
    """The states of a shift register that repeats after `count` steps, and where it turns off.

    Two states that differ only in the top bit may trade their successors. That joins zero to the
    longest cycle, or cuts that cycle in two. Returns the low bits of the pair, if one is needed.
    """
    bits = ceil_log2(count)
    top, longest = 1 << bits - 1, [1]
    while len(longest) < 2 * top - 1:
        state = longest[-1]
        longest.append(state % top << 1 | (state & _TAPS[bits]).bit_count() & 1)
    if count >= len(longest):
        return ([*longest, 0], 0) if count > len(longest) else (longest, None)
    laps = longest * 2
    start = next(k for k in range(len(longest)) if laps[k] ^ laps[k + count] == top)
    return laps[start + 1 : start + 1 + count], laps[start] % top


class ShiftPointer(Pointer):
    """A `Pointer` with no adder and half the registers, for a ring of 3 to `LONGEST_SHIFT_RING`.

    Its places are any `count` of the numbers that its bits can hold, in no useful order.
    """

    def __init__(self, m: Module, name: str, count: int, step: Value) -> None:
        states, turn = _shift_ring(count)
        bits = ceil_log2(count)
        shifter = Signal(bits + 1, name=name, init=states[0] << 1 | states[1] & 1)
        self.init, self.state = states[0], shifter
        self.step, self.at, self.following = step, shifter[1:], shifter[:bits]
        feedback = (self.following & _TAPS[bits]).xor()
        if turn is not None:
            feedback ^= self.following[:-1] == turn
        with m.If(step):
            m.d.sync += shifter.eq(Cat(feedback, self.following))


def elapsed(m: Module, name: str, steps: int, restart: Value, step: Value | int = 1) -> Signal:
    """A flag that is set from `steps` steps after the last `restart` until the next."""
    bits = max(ceil_log2(steps + 1), 2)
    states, _ = _shift_ring((1 << bits) - 1)
    shifter, flag = Signal(bits, name=f"{name}_timer", init=states[0]), Signal(name=name)
    with m.If(restart):
        m.d.sync += [shifter.eq(states[0]), flag.eq(0)]
    with m.Elif(step):
        m.d.sync += shifter.eq(Cat((shifter & _TAPS[bits]).xor(), shifter))
        m.d.sync += flag.eq(flag | (shifter == states[steps - 1]))
    return flag


class Level:
    """How many things have come in and not yet gone out, up to `most`."""

    def __init__(self, m: Module, name: str, most: int, up: Value, down: Value) -> None:
        self._m, self._up, self._down = m, up, down
        self.value = Signal(range(most + 1), name=name)
        with m.If(up != down):
            m.d.sync += self.value.eq(Mux(up, self.value + 1, self.value - 1))

    def at_least(self, number: int) -> Signal:
        """For a number from 1 up."""
        flag = Signal(name=f"{self.value.name}_at_least_{number}")
        rising, falling = flag | (self.value == number - 1), flag & (self.value != number)
        with self._m.If(self._up != self._down):
            self._m.d.sync += flag.eq(Mux(self._up, rising, falling))
        return flag
