"""The passes that write out a loop's iterations. They take loops as lowering leaves them."""

from ndpipe.passes.transforms.unroll.partial import unroll_in_part
from ndpipe.passes.transforms.unroll.short import unroll_short_loops
from ndpipe.passes.transforms.unroll.tables import make_tables

__all__ = ["make_tables", "unroll_in_part", "unroll_short_loops"]
