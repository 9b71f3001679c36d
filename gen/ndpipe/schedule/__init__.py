"""Decides when each operation happens, and how much every buffer holds."""

from __future__ import annotations

from dataclasses import replace

from ndpipe.ir import Kernel
from ndpipe.options import BuildOptions
from ndpipe.schedule.binding import bind
from ndpipe.schedule.blocks import is_spread
from ndpipe.schedule.check import check
from ndpipe.schedule.links import cramp_links
from ndpipe.schedule.pipelines import schedule_regions
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.sizing import derive_sizes, reduced, trial_sizes


def schedule_kernel(kernel: Kernel, options: BuildOptions) -> Schedule:
    """Sizes follow from latencies, and the widths of slot and copy numbers follow from sizes."""
    sizes, spread = trial_sizes(kernel), is_spread(kernel, options.target.fabric)
    trial = bind(kernel, replace(options, print_after=()), sizes)
    sizes = derive_sizes(schedule_regions(trial, options, spread), kernel)
    schedule = schedule_regions(bind(kernel, options, sizes), options, spread, share=True)
    for pipeline in schedule.pipelines():
        longest = max((link.depth for link in pipeline.links), default=1)
        cramp_links(pipeline, options.cramped or reduced(schedule, longest))
    check(schedule)
    return schedule
