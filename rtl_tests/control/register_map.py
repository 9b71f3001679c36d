"""The registers of docs/integration.md, spelled out so that the benches do not trust the source."""

CONTROL, GIE, IER, ISR, STATUS, CYCLES = 0x00, 0x04, 0x08, 0x0C, 0x44, 0x48
"""Offsets. GIE is the global interrupt enable, IER the interrupt enable and ISR its status."""

START, DONE, IDLE, READY = 1, 2, 4, 8
"""The bits of CONTROL."""
