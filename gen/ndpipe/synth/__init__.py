"""What a design costs on an FPGA, from Yosys, and how fast it runs there, from nextpnr."""

from ndpipe.synth.placement import place
from ndpipe.synth.settings import DoesNotFit, Placing, placing
from ndpipe.synth.yosys import Cell, cells, netlist, synthesize
from ndpipe.target import FAMILIES, RESOURCES

TARGETS = {name: family.cells for name, family in FAMILIES.items()}
"""For each family, what its cells count as."""

__all__ = [
    "RESOURCES",
    "TARGETS",
    "Cell",
    "DoesNotFit",
    "Placing",
    "cells",
    "netlist",
    "place",
    "placing",
    "synthesize",
]
