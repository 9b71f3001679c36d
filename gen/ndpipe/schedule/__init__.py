"""Decides when each operation happens, and how much every buffer holds."""

from __future__ import annotations

from dataclasses import replace

from ndpipe.errors import SourceError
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
    sizes = derive_sizes(schedule_regions(trial, options, spread))
    schedule = schedule_regions(bind(kernel, options, sizes), options, spread, share=True)
    for pipeline in schedule.pipelines():
        longest = max((link.depth for link in pipeline.links), default=1)
        cramp_links(pipeline, options.cramped or reduced(schedule, longest))
    check(schedule)
    _check_asked_ii(schedule)
    return schedule


def _check_asked_ii(schedule: Schedule) -> None:
    for op, scheduled in schedule.loops.items():
        asked, (cycles, reason, _) = scheduled.loop.hints.ii, scheduled.ii
        if asked and cycles > asked and not scheduled.loop.grouped:
            raise SourceError.at(
                op.location or schedule.kernel.signature.location,
                f"`#pragma ii {asked}` cannot be met: this loop's II is {cycles}, because {reason}",
                f"Ask for `#pragma ii {cycles}` or more, or drop the pragma.",
            )
