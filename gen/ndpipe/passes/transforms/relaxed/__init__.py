"""What -fp-relaxed and `#pragma clang fp reassociate` allow: another order of operations."""

from ndpipe.passes.transforms.relaxed.marks import relax_floats
from ndpipe.passes.transforms.relaxed.partials import split_accumulators
from ndpipe.passes.transforms.relaxed.trees import balance_chains
from ndpipe.passes.transforms.relaxed.vectors import carry_elements

__all__ = ["balance_chains", "carry_elements", "relax_floats", "split_accumulators"]
