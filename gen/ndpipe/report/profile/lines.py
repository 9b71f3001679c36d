"""A kernel's measurements for each loop, and each operation that can stall."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ndpipe.assemble.probes import watched
from ndpipe.errors import Location
from ndpipe.ir import (
    Access,
    Atomic,
    DependenceCheck,
    Loop,
    Op,
    Recent,
    Transfer,
    is_global,
    reads_memory,
    target_of,
)
from ndpipe.report.entries import Entry, by_line, place
from ndpipe.report.profile.measurement import Counts, interval, kind_of, ratio, verb_of
from ndpipe.schedule.masters import master_of
from ndpipe.schedule.result import Schedule

_Site = tuple[Schedule, Op]


def line_entries(copies: Sequence[Schedule], counts: Counts) -> list[Entry]:
    """Lanes, unrolled bodies and copies make many sites of one place in the source."""
    alike: dict[tuple[Location | None, str], list[_Site]] = {}
    for schedule in copies:
        for op in watched(schedule):
            if not (isinstance(op, Loop) and op.hints.restarts):
                alike.setdefault((op.location, _what(op)), []).append((schedule, op))
    return by_line(_entry(sites, counts) for sites in alike.values())


def _what(op: Op) -> str:
    if isinstance(op, Transfer):
        return f"{verb_of(op)} '{op.variable}'"
    if isinstance(op, Access):
        return f"{verb_of(op)} '{target_of(op)}'"
    return "dependence check" if isinstance(op, DependenceCheck | Recent) else verb_of(op)


def _entry(sites: Sequence[_Site], counts: Counts) -> Entry:
    schedule, op = sites[0]
    total = Counter[str]()
    for owner, site in sites:
        total.update(counts[owner.bodies.get(site, site)])
    more: Entry = {}
    requests, stalls = total["requests"], total["stalled"]
    if isinstance(op, Loop):
        requests, stalls = total["starts"], max(total["active"] - total["starts"], 0)
        more = {name: total[name] for name in ("iterations", "entries")}
        more["ii"] = interval(total)
    elif isinstance(op, Transfer):
        stalls, more = total["refused"], {"transfers": total["transfers"]}
    elif is_global(op):
        more = _global(sites, total, counts)
    instances = len(sites) * schedule.kernel.signature.compute_units
    cycles = instances * counts[schedule]["cycles"]
    return {
        **place(schedule, op.location or schedule.kernel.signature.location),
        "kind": kind_of(op),
        "what": _what(op),
        "instances": instances,
        "requests": requests,
        "occupancy": ratio(requests, cycles),
        "stall_cycles": stalls,
        "stall": ratio(stalls, cycles),
        **more,
    }


def _global(sites: Sequence[_Site], total: Counter[str], counts: Counts) -> Entry:
    schedule, op = sites[0]
    cached = total["hits"] + total["misses"] > 0
    moved = round(sum(bytes_moved(owner, site, counts) for owner, site in sites))
    return {
        "master": master_of(schedule.kernel.signature, [op]),
        **{name: total[name] if cached else None for name in ("hits", "misses")},
        "bytes_used": sum(bytes_used(site, counts) for _, site in sites),
        "bytes_moved": None if isinstance(op, Atomic) else moved,
        "latency": ratio(total["dwell"], total["passes"]) if reads_memory(op) else None,
    }


def bytes_used(op: Op, counts: Counts) -> int:
    """An atomic both reads and writes its bytes."""
    return counts[op]["bytes_used"] * (2 if isinstance(op, Atomic) else 1)


def bytes_moved(schedule: Schedule, op: Op, counts: Counts) -> float:
    """Stores that share a unit share its beats too, by the bytes that each writes."""
    used = sum(
        bytes_used(site, counts) for site in schedule.unit_of[op].sites if type(site) is type(op)
    )
    share = bytes_used(op, counts) / used if used else 0
    return share * counts[op]["beats"] * schedule.options.bus_bits / 8
