"""The register map, for the hardware, the driver and the C header alike.

Each kernel has a window of registers, laid out as Vitis drivers expect.
"""

from __future__ import annotations

from enum import IntFlag

WINDOW_BYTES = 4096
WORD_BYTES = 4

CONTROL = 0x00
GLOBAL_INTERRUPT_ENABLE = 0x04
INTERRUPT_ENABLE = 0x08
INTERRUPT_STATUS = 0x0C
WORK_DIM = 0x10
SIZES = {"global_size": 0x14, "local_size": 0x20, "num_groups": 0x2C, "global_offset": 0x38}
"""Each is three words: X, Y and Z."""
STATUS = 0x44
CYCLES = 0x48
"""Two words, the low one first."""
FIRST_ARGUMENT = CYCLES + 2 * WORD_BYTES
DISJOINT = "disjoint"
"""A register after the arguments, in some kernels. 1 promises that no two buffers overlap."""


class ControlBit(IntFlag):
    """Bits of a control register. A read clears done and ready."""

    START = 1
    DONE = 2
    IDLE = 4
    READY = 8


class InterruptBit(IntFlag):
    """Bits of the interrupt enable and status registers."""

    ON_DONE = 1
    ON_READY = 2


class StatusBit(IntFlag):
    """Bits of a status register: the bus answered with an error, or the launch was refused."""

    READ_ERROR = 1
    WRITE_ERROR = 2
    BAD_GROUP = 4


def control_bytes(kernels: int) -> int:
    """The size of the control port's address range, for so many kernels with registers."""
    return WINDOW_BYTES << max(kernels - 1, 0).bit_length()
