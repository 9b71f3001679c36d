"""What a profiled design counts. The hardware and the reader of its counts both go by this."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from amaranth.lib import data

from ndpipe.assemble.probes import watched
from ndpipe.ir import Op, Transfer, is_global
from ndpipe.passes.channels import Route
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.result import Schedule

Meter = dict[str, int]
"""The name of each count, and the width of what one cycle adds to it."""

CLOCK = None
"""The subject whose `cycles` are all that were counted."""

_TIME: Meter = {"cycles": 1}
_REGION: Meter = {
    "starts": 1,  # an item or an iteration enters
    "interlocked": 1,  # one would move on, but for a recurrence
    "borrowing": 1,  # one would move on, but for a copy of a private array
}
_TOP: Meter = _REGION | {
    "unfed": 1,  # no group is on offer
    "pooled": 1,  # one is, but too many are in flight
    "groups_begun": 1,
    "groups": 1,
}
_BODY: Meter = _REGION | {
    "active": 1,  # the loop holds a context
    "entries": 1,
    "iterations": 1,  # those that were not issued past the exit
    "gaps": 1,  # an iteration that ends after another, with the loop active in between
    "gap_cycles": 32,
}
_VARIABLE_LATENCY: Meter = {
    "requests": 1,  # enabled ones
    "held": 1,  # it owes an answer, and a queue before or beside it is full
    "stalled": 1,  # that, or it owes an answer and its region has nothing to start
}
_TRANSFER: Meter = _VARIABLE_LATENCY | {
    "transfers": 1,
    "refused": 1,  # a request finds the channel empty or full
}
_GLOBAL: Meter = _VARIABLE_LATENCY | {
    "passes": 1,  # requests, enabled or not
    "dwell": 16,  # the passes that are inside the unit
    "inside": 1,
    "on_busy_bus": 1,  # some are inside, and the bus is busy in their direction
    "on_used_bus": 1,  # or in either
    "bytes_used": 16,
    "beats": 1,  # of the whole unit, which some stores share
    "hits": 1,
    "misses": 1,
}
_MASTER: Meter = dict.fromkeys(("read_beats", "write_beats", "read_bursts", "write_bursts"), 1)
_CHANNEL: Meter = {"transfers": 1, "fill": 32, "full": 1, "empty": 1}


def unit_meters(schedule: Schedule) -> dict[Pipeline | Op, Meter]:
    """Of a compute unit: for each region, and each variable-latency operation."""
    found: dict[Pipeline | Op, Meter] = {schedule.top: _TOP}
    found |= dict.fromkeys(schedule.bodies.values(), _BODY)
    for op in watched(schedule):
        found[op] = (
            _TRANSFER
            if isinstance(op, Transfer)
            else _GLOBAL
            if is_global(op)
            else _VARIABLE_LATENCY
        )
    return found


def event_layouts(schedule: Schedule) -> dict[str, Any]:
    """By name, the ports on which a compute unit says what to add to those meters."""
    meters = unit_meters(schedule).values()
    return {f"events{k}": data.StructLayout(dict(meter)) for k, meter in enumerate(meters)}


def meters(schedules: Sequence[Schedule], routes: Sequence[Route]) -> dict[Hashable, Meter]:
    """By subject: the clock, schedules and their parts, masters' numbers and channels' names."""
    found: dict[Hashable, Meter] = {CLOCK: _TIME}
    for schedule in schedules:
        found[schedule] = _TIME
        found.update(unit_meters(schedule).items())
    found.update(dict.fromkeys(range(master_count(schedules)), _MASTER).items())
    found.update((route.name, _CHANNEL) for route in routes)
    return found


def master_count(schedules: Sequence[Schedule]) -> int:
    return 1 + max(schedules[0].options.banks.values(), default=0)


def wire_name(what: str, *numbers: int) -> str:
    """A wire of the top module, of 64-bit words.

    - `sums`, a meter: the output of its `Counters`
    - `peak`, a channel: the most that it has held since any kernel last started
    - `start`, a schedule: the clock's count when it last started
    - `log`, a schedule and a compute unit: the output of its `GroupLog`
    """
    return "_".join(["probe_profile", what, *map(str, numbers)])
