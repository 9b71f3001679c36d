"""From Amaranth components to one self-contained Verilog-2005 file."""

from ndpipe.verilog.export import emit
from ndpipe.verilog.library import Library
from ndpipe.verilog.names import identifier
from ndpipe.verilog.rtlil import NOTE
from ndpipe.verilog.tags import Tag, tagged

__all__ = ["NOTE", "Library", "Tag", "emit", "identifier", "tagged"]
