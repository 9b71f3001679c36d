"""From Amaranth components to one self-contained Verilog-2005 file."""

from ndpipe.verilog.export import emit
from ndpipe.verilog.library import Library
from ndpipe.verilog.names import identifier
from ndpipe.verilog.rtlil import NOTE

__all__ = ["NOTE", "Library", "emit", "identifier"]
