"""Shift registers as delay lines, at a cost that follows their taps and not their length."""

from ndpipe.passes.shifts.delays import make_delay_lines
from ndpipe.passes.shifts.hold import prepare_program

__all__ = ["make_delay_lines", "prepare_program"]
