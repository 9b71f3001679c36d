"""The host's side of a kernel: its registers, and the AXI4-Lite slave that reaches them."""

from ndpipe.hw.control.layout import CYCLES, STATUS, WINDOW_BYTES, Control, Field
from ndpipe.hw.control.lite import LiteSlave
from ndpipe.hw.control.window import Window

__all__ = ["CYCLES", "STATUS", "WINDOW_BYTES", "Control", "Field", "LiteSlave", "Window"]
