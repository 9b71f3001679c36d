"""Where a kernel's registers lie in its window, and how the kernel sees them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ndpipe.runtime.registers import (
    CONTROL,
    CYCLES,
    GLOBAL_INTERRUPT_ENABLE,
    INTERRUPT_ENABLE,
    INTERRUPT_STATUS,
    STATUS,
    WINDOW_BYTES,
    WORD_BYTES,
)

FIXED = {
    CONTROL: "control",
    GLOBAL_INTERRUPT_ENABLE: "global interrupt enable",
    INTERRUPT_ENABLE: "interrupt enable",
    INTERRUPT_STATUS: "interrupt status",
    STATUS: "status",
    CYCLES: "cycles",
    CYCLES + WORD_BYTES: "cycles",
}


@dataclass(frozen=True)
class Field:
    """A register that the host writes, of any number of bytes, low word first."""

    name: str
    offset: int
    bits: int

    @property
    def words(self) -> range:
        """The offset of each of its words."""
        return range(self.offset, self.offset + self.bits // 8, WORD_BYTES)


def check_fields(fields: Sequence[Field]) -> None:
    """Raises ValueError unless each field has a name and whole words of its own in the window."""
    owners = dict(FIXED)
    names: set[str] = set()
    for field in fields:
        if field.name in names:
            raise ValueError(f"two registers are named {field.name}")
        names.add(field.name)
        if field.offset % WORD_BYTES:
            raise ValueError(f"register {field.name} at {field.offset} does not start a word")
        if field.bits % 8:
            raise ValueError(f"register {field.name} has {field.bits} bits, not whole bytes")
        for offset in field.words:
            if not 0 <= offset < WINDOW_BYTES:
                raise ValueError(f"register {field.name} lies outside the 4 KiB window")
            if offset in owners:
                raise ValueError(f"register {field.name} overlaps {owners[offset]} at {offset}")
            owners[offset] = field.name


class Control(wiring.Signature):
    """What launches a kernel. `start` and `done` are pulses of one cycle.

    `values` holds the fields, steady from `start` until `done` whatever the host writes meanwhile.
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        check_fields(fields)
        values = data.StructLayout({field.name: field.bits for field in fields})
        super().__init__({"start": Out(1), "values": Out(values), "done": In(1)})


class Access(wiring.Signature):
    """Reads and writes of a window's words, one at a time and each a pulse.

    `word` is steady from `LEAD` cycles before the pulse, and `read_data` counts during `read`: it
    is 0 at all other times. `write_data` is 0 but during a write to some window. No pulse comes
    once `hold` has been set for `LEAD` + 2 cycles.
    """

    LEAD = 3

    def __init__(self) -> None:
        super().__init__(
            {
                "word": Out(range(WINDOW_BYTES // WORD_BYTES)),
                "write": Out(1),
                "write_data": Out(32),
                "write_strobe": Out(WORD_BYTES),
                "read": Out(1),
                "read_data": In(32),
                "hold": In(1),
            }
        )
