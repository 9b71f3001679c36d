"""The passes on the region IR, by name and in order."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

from ndpipe.errors import OptionError
from ndpipe.ir import Kernel
from ndpipe.ir.sizes import Sizes
from ndpipe.ir.text import to_text
from ndpipe.ir.verify import verify
from ndpipe.options import BuildOptions
from ndpipe.passes.analyses.addresses import analyse_addresses
from ndpipe.passes.analyses.demand import estimate_demands
from ndpipe.passes.transforms.barriers import merge_barriers, recompute_ids
from ndpipe.passes.transforms.branches import merge_branches
from ndpipe.passes.transforms.choices import reorder_choices
from ndpipe.passes.transforms.clamps import split_clamps
from ndpipe.passes.transforms.coalesce import coalesce
from ndpipe.passes.transforms.comparisons import open_comparisons
from ndpipe.passes.transforms.contract import contract_floats
from ndpipe.passes.transforms.copies import assign_copies
from ndpipe.passes.transforms.countdown import count_trips
from ndpipe.passes.transforms.cycles import ring_cycles
from ndpipe.passes.transforms.dead import remove_dead
from ndpipe.passes.transforms.handovers import carry_across_runs
from ndpipe.passes.transforms.hoist import hoist_loads
from ndpipe.passes.transforms.hold import hold_buffers
from ndpipe.passes.transforms.invariants import hoist_arithmetic
from ndpipe.passes.transforms.isolate import isolate_regions
from ndpipe.passes.transforms.lone import mark_lone_loops
from ndpipe.passes.transforms.lookahead import look_ahead
from ndpipe.passes.transforms.masks import settle_masks
from ndpipe.passes.transforms.narrow import narrow
from ndpipe.passes.transforms.offsets import offset_addresses
from ndpipe.passes.transforms.overwrites import join_overwrites
from ndpipe.passes.transforms.perfect import perfect_nests
from ndpipe.passes.transforms.products import reduce_products, share_among_lanes
from ndpipe.passes.transforms.promote import promote_updates
from ndpipe.passes.transforms.rebalance import rebalance_recurrences
from ndpipe.passes.transforms.registers import keep_in_registers
from ndpipe.passes.transforms.relaxed import (
    balance_chains,
    carry_elements,
    relax_floats,
    split_accumulators,
)
from ndpipe.passes.transforms.relaxed.trees import balance_sums
from ndpipe.passes.transforms.repeats import reuse_loaded
from ndpipe.passes.transforms.restart import restart_on_overlap
from ndpipe.passes.transforms.results import recompute_results
from ndpipe.passes.transforms.reuse import reuse_stored
from ndpipe.passes.transforms.rows import mark_row_loops
from ndpipe.passes.transforms.shifts import make_delay_lines
from ndpipe.passes.transforms.simd import make_lanes
from ndpipe.passes.transforms.sink import sink_stores
from ndpipe.passes.transforms.skew import skew_banks
from ndpipe.passes.transforms.speculate import speculate
from ndpipe.passes.transforms.subtotals import split_subtotals
from ndpipe.passes.transforms.unroll import (
    choose_unrolling,
    make_tables,
    unroll_and_jam,
    unroll_in_part,
    unroll_short_loops,
)
from ndpipe.passes.transforms.wrapping import wrap_counters


class Pass(NamedTuple):
    name: str
    run: Callable[[Kernel, BuildOptions], Kernel]
    tidy: bool = True
    """Whether dead operations are removed after it."""


def _always(run: Callable[[Kernel], Kernel]) -> Callable[[Kernel, BuildOptions], Kernel]:
    return lambda kernel, _: run(kernel)


PASSES = (
    Pass("relax-floats", relax_floats, tidy=False),
    Pass("make-tables", _always(make_tables), tidy=False),
    Pass("reuse-stored", _always(reuse_stored), tidy=False),
    Pass("choose-unrolling", choose_unrolling, tidy=False),
    Pass("unroll-in-part", unroll_in_part, tidy=False),
    Pass("make-delay-lines", _always(make_delay_lines), tidy=False),
    Pass("unroll-short-loops", _always(unroll_short_loops), tidy=False),
    Pass("keep-in-registers", _always(keep_in_registers), tidy=False),
    Pass("mark-lone-loops", _always(mark_lone_loops), tidy=False),
    Pass("settle-masks", _always(settle_masks)),
    Pass("hold-buffers", hold_buffers),
    Pass("unroll-and-jam", unroll_and_jam, tidy=False),
    Pass("recompute-results", _always(recompute_results)),
    Pass("wrap-counters", _always(wrap_counters)),
    Pass("join-overwrites", _always(join_overwrites)),
    Pass("hoist-loads", _always(hoist_loads)),
    Pass("promote-updates", _always(promote_updates)),
    Pass("sink-stores", _always(sink_stores)),
    Pass("reuse-loaded", _always(reuse_loaded)),
    Pass("carry-elements", _always(carry_elements)),
    Pass("balance-chains", _always(balance_chains)),
    Pass("split-subtotals", _always(split_subtotals)),
    Pass("split-accumulators", split_accumulators),
    Pass("make-lanes", make_lanes),
    Pass("share-among-lanes", _always(share_among_lanes)),
    Pass("split-clamps", _always(split_clamps)),
    Pass("coalesce", _always(coalesce)),
    Pass("skew-banks", skew_banks),
    Pass("analyse-addresses", _always(analyse_addresses)),
    Pass("mark-row-loops", mark_row_loops),
    Pass("perfect-nests", _always(perfect_nests)),
    Pass("estimate-demands", estimate_demands, tidy=False),
    Pass("restart-on-overlap", _always(restart_on_overlap)),
    Pass("reduce-products", _always(reduce_products)),
    Pass("hoist-arithmetic", _always(hoist_arithmetic)),
    Pass("contract-floats", contract_floats),
    Pass("rebalance-recurrences", _always(rebalance_recurrences)),
    Pass("balance-sums", _always(balance_sums)),
    Pass("offset-addresses", _always(offset_addresses)),
    Pass("open-comparisons", open_comparisons),
    Pass("count-trips", _always(count_trips)),
    Pass("narrow", _always(narrow)),
    Pass("merge-branches", merge_branches),
    Pass("merge-barriers", _always(merge_barriers)),
    Pass("recompute-ids", _always(recompute_ids)),
    Pass("carry-across-runs", _always(carry_across_runs), tidy=False),
    Pass("look-ahead", look_ahead),
    Pass("ring-cycles", _always(ring_cycles)),
    Pass("reorder-choices", reorder_choices),
)
"""These need no sizes, so they run once for each kernel."""

SIZED_PASSES: dict[str, Callable[[Kernel, Sizes], Kernel]] = {
    "speculate": speculate,
    "assign-copies": assign_copies,
    "isolate-regions": isolate_regions,
}
"""These commit a kernel to a number of groups, slots and copies."""

NAMES = ("lower", *(each.name for each in PASSES), *SIZED_PASSES, "order-accesses")
"""All that `--print-after` takes. The first and the last run outside this module."""


def check_names(options: BuildOptions) -> None:
    for name in sorted(set(options.print_after) - {"all", *NAMES}):
        raise OptionError(f"--print-after={name} names no pass; the passes are {', '.join(NAMES)}")


def checked(name: str, kernel: Kernel, options: BuildOptions) -> Kernel:
    """Verifies what a pass has made, and prints it if the user has asked."""
    verify(kernel)
    if name in options.print_after or "all" in options.print_after:
        print(f"after {name}:", to_text(kernel), sep="\n", file=sys.stderr)
    return kernel


def run_pass(step: Pass, kernel: Kernel, options: BuildOptions) -> Kernel:
    changed = step.run(kernel, options)
    return checked(step.name, remove_dead(changed) if step.tidy else changed, options)


def improve(kernel: Kernel, options: BuildOptions | None = None) -> Kernel:
    """Takes a kernel straight from lowering."""
    options = options or BuildOptions()
    kernel = checked("lower", kernel, options)
    for step in PASSES:
        kernel = run_pass(step, kernel, options)
    return kernel


def fit(kernel: Kernel, sizes: Sizes, options: BuildOptions) -> Kernel:
    for name, run in SIZED_PASSES.items():
        kernel = checked(name, run(kernel, sizes), options)
    return kernel
