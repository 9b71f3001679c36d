"""profile.json: what the counters of a simulated design showed, by source line."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from ndpipe.assemble.meters import CLOCK, master_count
from ndpipe.hw.shell import Conduit
from ndpipe.ir import is_global
from ndpipe.passes.channels import Route
from ndpipe.report.entries import Entry, place
from ndpipe.report.profile.limit import limit
from ndpipe.report.profile.lines import bytes_used, line_entries
from ndpipe.report.profile.measurement import Measurement, ratio
from ndpipe.report.profile.verdict import Verdicts
from ndpipe.runtime.manifest import master_name
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.result import Schedule

FORMAT = 1
MOST_LAUNCHES, MOST_BARS = 256, 2048
"""In the timeline."""


def profile(schedules: Sequence[Schedule], routes: Sequence[Route], measured: Measurement) -> Entry:
    ran = [schedule for schedule in schedules if measured.counts[schedule]["cycles"]]
    copies: dict[str, list[Schedule]] = {}
    for schedule in ran:
        copies.setdefault(schedule.kernel.signature.name, []).append(schedule)
    verdicts = Verdicts(ran, routes, measured)
    return {
        "format": FORMAT,
        "cycles": measured.counts[CLOCK]["cycles"],
        "memory": measured.memory,
        "bottleneck": verdicts.overall(),
        "limit": limit(schedules, measured),
        "kernels": {name: _kernel(own, measured, verdicts) for name, own in copies.items()},
        "masters": [_master(k, schedules, measured) for k in range(master_count(schedules))],
        "channels": [_channel(route, schedules[0], measured) for route in routes],
        "timeline": _timeline(measured),
    }


def _kernel(copies: Sequence[Schedule], measured: Measurement, verdicts: Verdicts) -> Entry:
    signature, counts = copies[0].kernel.signature, measured.counts
    cycles, pipelines = counts[copies[0]]["cycles"], len(copies) * signature.compute_units
    items = sum(counts[copy.top]["starts"] for copy in copies)
    return {
        "line": signature.location.line,
        "cycles": cycles,
        "launches": sum(span.kernel == signature.name for span in measured.spans),
        "copies": pipelines,
        "work_items": items * signature.simd,
        "groups": sum(counts[copy.top]["groups"] for copy in copies),
        "occupancy": ratio(items, cycles * pipelines),
        "bottleneck": verdicts.among(copies),
        "lines": line_entries(copies, counts),
    }


def _master(number: int, schedules: Sequence[Schedule], measured: Measurement) -> Entry:
    own = measured.counts[number]
    used = sum(
        bytes_used(op, measured.counts)
        for schedule in schedules
        for op in schedule.ops
        if is_global(op) and master_of(schedule.kernel.signature, [op]) == number
    )
    beats = own["read_beats"] + own["write_beats"]
    moved = beats * schedules[0].options.bus_bits // 8
    return {
        "name": master_name(number),
        "read_beats": own["read_beats"],
        "write_beats": own["write_beats"],
        "beats_per_cycle": ratio(beats, measured.counts[CLOCK]["cycles"]),
        "read_burst": ratio(own["read_beats"], own["read_bursts"]),
        "write_burst": ratio(own["write_beats"], own["write_bursts"]),
        "bytes_used": used,
        "bytes_moved": moved,
        "efficiency": ratio(used, moved),
    }


def _channel(route: Route, schedule: Schedule, measured: Measurement) -> Entry:
    own, cycles = measured.counts[route.name], measured.counts[CLOCK]["cycles"]
    return {
        "name": route.name,
        **place(schedule, route.channel.location),
        "depth": route.channel.depth,
        "capacity": Conduit(route.name, 8 * route.channel.size, route.channel.depth).capacity,
        "transfers": own["transfers"],
        "mean_fill": ratio(own["fill"], cycles),
        "most_fill": measured.peaks[route.name],
        "full": ratio(own["full"], cycles),
        "empty": ratio(own["empty"], cycles),
    }


def _timeline(measured: Measurement) -> Entry:
    def times(start: int, end: int) -> Entry:
        return {"start": max(start - measured.origin, 0), "end": max(end - measured.origin, 0)}

    spans = sorted(measured.spans, key=lambda span: span.start)
    groups = (
        {"kernel": span.kernel, "unit": unit, "first": first, "count": count, **times(start, end)}
        for span in spans[:MOST_LAUNCHES]
        for unit, first, count, start, end in span.groups
    )
    return {
        "launches": [{"kernel": s.kernel, **times(s.start, s.end)} for s in spans[:MOST_LAUNCHES]],
        "groups": list(islice(groups, MOST_BARS)),
        "truncated": len(spans) > MOST_LAUNCHES or next(groups, None) is not None,
    }
