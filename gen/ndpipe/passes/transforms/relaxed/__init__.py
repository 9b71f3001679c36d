"""What -fp-relaxed allows: float sums and products in another order."""

from ndpipe.passes.transforms.relaxed.partials import split_accumulators
from ndpipe.passes.transforms.relaxed.trees import balance_chains
from ndpipe.passes.transforms.relaxed.vectors import carry_elements

__all__ = ["balance_chains", "carry_elements", "split_accumulators"]
