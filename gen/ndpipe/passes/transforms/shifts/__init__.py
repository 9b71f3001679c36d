"""Shift registers as delay lines, at a cost that follows their taps and not their length."""

from ndpipe.passes.transforms.shifts.delays import make_delay_lines

__all__ = ["make_delay_lines"]
