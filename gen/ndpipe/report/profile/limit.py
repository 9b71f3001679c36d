"""The fewest cycles that the work of some launches allows, and where the other cycles went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ndpipe.assemble.meters import CLOCK
from ndpipe.errors import Location
from ndpipe.report.entries import Entry, place, where
from ndpipe.report.profile.measurement import Measurement, Span, ratio
from ndpipe.runtime.manifest import master_name
from ndpipe.schedule.result import Schedule


class Bound(NamedTuple):
    cycles: int
    kind: str
    kernel: str
    location: Location | None = None
    master: int = 0


def limit(schedules: Sequence[Schedule], measured: Measurement) -> Entry | None:
    """None unless the model has counted every launch."""
    spans, cycles = measured.asked, measured.counts[CLOCK]["cycles"]
    if not spans or any(span.work is None for span in spans):
        return None
    by_name = {schedule.kernel.signature.name: schedule for schedule in schedules}
    rounds = [list(bounds(together, measured.memory)) for together in _side_by_side(spans)]
    highest = [max(found, key=lambda bound: bound.cycles) for found in rounds]
    least, causes = sum(bound.cycles for bound in highest), Counter[Bound]()
    for bound in highest:
        causes[bound._replace(cycles=0)] += bound.cycles
    cause = causes.most_common(1)[0][0]
    schedule = by_name[cause.kernel]
    at = place(schedule, cause.location or schedule.kernel.signature.location)
    rest = _rest(schedule, measured, cycles, least)
    words = (
        f"The work allows {least:,} cycles, set by {_WORDS[cause.kind]}, "
        f"and the run took {cycles / least:.2f} times that."
    )
    return {
        "cycles": least,
        "ratio": ratio(cycles, least),
        "kind": cause.kind,
        "kernel": cause.kernel,
        **at,
        "bounds": {
            kind: sum(
                max((b.cycles for b in found if b.kind == kind), default=0) for found in rounds
            )
            for kind in _WORDS
        },
        "rest": rest,
        "sentence": words.format(at=where(at), kernel=cause.kernel, bus=master_name(cause.master)),
    }


_WORDS = {
    "iterations": "the iterations of the loop at {at} in '{kernel}'",
    "work_items": "the work-items of '{kernel}'",
    "channel": "the values that '{kernel}' moves through the channel at {at}",
    "bus": "the beats that its data needs on {bus}",
    "dependences": "a chain of dependent operations in '{kernel}'",
}


def bounds(together: Sequence[Span], memory: str) -> Iterator[Bound]:
    """Launches of one kernel follow one another, and all share the bus."""
    sums = Counter[Bound]()
    beats: dict[tuple[int, bool], Counter[str]] = {}
    for span in together:
        work, kernel = span.work, span.kernel
        assert work
        body = "iterations" if work.loop else "work_items"
        sums[Bound(0, body, kernel, work.loop)] += work.passes
        sums[Bound(0, "channel", kernel, work.transfer)] += work.transfers
        sums[Bound(0, "dependences", kernel)] += work.chain
        # A DRAM has one data bus for both directions.
        for lane, moved in (
            (False, work.read_beats),
            (not memory.startswith("ddr"), work.write_beats),
        ):
            for master, count in moved.items():
                beats.setdefault((master, lane), Counter())[kernel] += count
    yield from (bound._replace(cycles=cycles) for bound, cycles in sums.items())
    for (master, _), users in beats.items():
        yield Bound(users.total(), "bus", users.most_common(1)[0][0], master=master)


def _side_by_side(spans: Sequence[Span]) -> list[list[Span]]:
    """In rounds, each of which ends before the next starts."""
    rounds: list[list[Span]] = []
    end = 0
    for span in sorted(spans, key=lambda span: span.start):
        if not rounds or span.start >= end:
            rounds.append([])
        rounds[-1].append(span)
        end = max(end, span.end)
    return rounds


def _rest(schedule: Schedule, measured: Measurement, cycles: int, least: int) -> list[Entry]:
    """Sorts the cycles by what the kernel's busiest body did, and takes the limit off the best."""
    counts, signature = measured.counts, schedule.kernel.signature
    loop = max(
        [None, *schedule.bodies],
        key=lambda op: counts[schedule.bodies[op] if op else schedule.top]["starts"],
    )
    own = counts[schedule.bodies[loop] if loop else schedule.top]
    units, running = signature.compute_units, counts[schedule]["cycles"]
    at = place(schedule, (loop and loop.location) or signature.location)
    if loop:
        name = f"the loop at {where(at)}"
        inside = own["active"] // units
        words = (
            f"{name} started more iterations than the limit counts",
            f"{name} held work, but started no iteration",
            f"{name} was empty: before or after it, or between its runs",
        )
    else:
        inside = running - own["unfed"] // units
        words = (
            "more work-items started than the limit counts",
            "a work-item was ready, but could not start",
            "no work-item was left to start, or the launch was starting",
        )
    ends = [min(end, cycles) for end in (own["starts"] // units, inside, running, cycles)]
    kinds = ("extra", "stalled", "empty", "elsewhere")
    found: list[Entry] = []
    told = least
    for kind, what, end in zip(
        kinds, (*words, f"'{signature.name}' was not running"), ends, strict=True
    ):
        if end > told:
            found.append({"kind": kind, **at, "cycles": end - told, "what": what})
            told = end
    return sorted(found, key=lambda entry: -entry["cycles"])
