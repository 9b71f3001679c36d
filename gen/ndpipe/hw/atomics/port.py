"""The link between one atomic of a kernel and the engine of its master."""

from __future__ import annotations

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.atomics.operation import WORD_BITS
from ndpipe.hw.memory import Bus


class AtomicPort(wiring.Signature):
    """A site asks only when it has room for the answer, so that needs no handshake.

    For each request, in order, `answered` pulses with the `old` value, and later `completed`, once
    any load would see the new one. The errors come with `completed`. The fields fit the widest
    atomic, and a narrower one uses their low bits.
    """

    def __init__(self, bus: Bus) -> None:
        request = data.StructLayout({"address": bus.address_bits, "operand": 4 * WORD_BITS})
        super().__init__(
            {
                "requests": Out(stream.Signature(request)),
                "answered": In(1),
                "old": In(2 * WORD_BITS),
                "completed": In(1),
                "read_error": In(1),
                "write_error": In(1),
            }
        )
