"""An estimate of a design's area on an ECP5, by line and owner, from the netlist that was emitted.

Each module is turned into gates and packed into LUTs by itself, once (`mapping`). The modules are
then joined, and what is constant or unread in this design is taken out (`design`).
"""

from ndpipe.report.area.parts import estimate

__all__ = ["estimate"]
