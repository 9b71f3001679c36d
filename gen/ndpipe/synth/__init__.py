"""Synthesis with Yosys, for an estimate of what a design costs on an FPGA."""

from ndpipe.synth.targets import TARGETS
from ndpipe.synth.yosys import Cell, cells, synthesize

__all__ = ["TARGETS", "Cell", "cells", "synthesize"]
