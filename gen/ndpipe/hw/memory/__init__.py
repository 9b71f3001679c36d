"""Global memory: load and store units, and the interconnect that joins them to one AXI4 master."""

from ndpipe.hw.memory.bus import BURST_BEATS, LONG_BURST_BEATS, Bus, ReadPort, WritePort
from ndpipe.hw.memory.interconnect import Interconnect
from ndpipe.hw.memory.load import Load
from ndpipe.hw.memory.shared import SharedStore
from ndpipe.hw.memory.store import Store

__all__ = [
    "BURST_BEATS",
    "LONG_BURST_BEATS",
    "Bus",
    "Interconnect",
    "Load",
    "ReadPort",
    "SharedStore",
    "Store",
    "WritePort",
]
