"""An estimate of a design's area by line and owner, from the netlist that was emitted.

RAM blocks and DSPs are the family's own. Logic is counted in four-input LUTs, as an ECP5 has them,
which is an upper bound for the others.

Each module is turned into gates and packed into LUTs by itself, once (`mapping`). The modules are
then joined, and what is constant or unread in this design is taken out (`design`).
"""

from ndpipe.report.area.parts import estimate

__all__ = ["estimate"]
