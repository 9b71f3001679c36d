"""What -fp-relaxed allows: float sums and products in another order."""

from ndpipe.passes.relaxed.partials import split_accumulators
from ndpipe.passes.relaxed.trees import balance_chains
from ndpipe.passes.relaxed.vectors import carry_elements

__all__ = ["balance_chains", "carry_elements", "split_accumulators"]
