"""Decides when each operation happens, and how much every buffer holds."""

from __future__ import annotations

from ndpipe.ir.ops import Kernel
from ndpipe.options import BuildOptions
from ndpipe.passes import fit
from ndpipe.schedule.check import check
from ndpipe.schedule.model import Schedule
from ndpipe.schedule.pipelines import schedule_regions
from ndpipe.schedule.sizing import derive_sizes, trial_sizes


def schedule_kernel(kernel: Kernel, options: BuildOptions) -> Schedule:
    """Sizes follow from latencies, and the widths of slot and copy numbers follow from sizes."""
    sizes = trial_sizes(kernel)
    sizes = derive_sizes(schedule_regions(fit(kernel, sizes), options, sizes))
    schedule = schedule_regions(fit(kernel, sizes), options, sizes)
    check(schedule)
    return schedule
