"""Whether a design fits its share of the device, what it gave up, and what is too large."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ndpipe.choices import choices_for
from ndpipe.errors import describe
from ndpipe.report.cost import Area, predict_area
from ndpipe.report.entries import Entry
from ndpipe.schedule.result import Schedule
from ndpipe.target import DEVICES, RESOURCES, Device, Target
from ndpipe.wording import count

_LARGEST_PARTS = 5
_MARGIN = 2
"""The cost model is seldom low by more than a third."""


def surely_fits(schedules: Sequence[Schedule]) -> bool:
    """It spares a small design the wait for an estimate, for which the hardware is generated."""
    predicted = sum(map(predict_area, schedules), Area())
    allowed = schedules[0].options.target.allowed
    return all(_MARGIN * predicted[name] <= most for name, most in allowed.items())


def excess(area: Entry, target: Target) -> dict[str, int]:
    """Of each resource that is short: by how much."""
    over = {name: area["total"][name] - most for name, most in target.allowed.items()}
    return {name: amount for name, amount in over.items() if amount > 0}


def fit_entry(area: Entry, target: Target, given_up: Sequence[Entry]) -> Entry:
    return {
        "device": target.device.name,
        "capacity": dict(target.device.capacity),
        "budget": target.budget,
        "fits": not excess(area, target),
        "given_up": list(given_up),
    }


def room(device: str, budget: float) -> str:
    return f"the {device}" if budget == 100 else f"{budget:g}% of the {device}"


def given_up(before: Schedule, after: Schedule) -> Entry:
    old, new = before.kernel.signature, after.kernel.signature
    narrowed = old.simd * old.compute_units / (new.simd * new.compute_units)
    was, now = (choices_for(new.name, s.options.choices).sharing or 1 for s in (before, after))
    shared = [f"operators shared as by `--share-operators={now}`"] * (now > was)
    return {
        "kernel": new.name,
        "slowdown": narrowed * max(after.options.slowdown(new.name), now / was),
        "what": [*shared, *_differences(before, after)] or ["shorter queues"],
    }


def _differences(before: Schedule, after: Schedule) -> Iterator[str]:
    def amounts(schedule: Schedule) -> dict[tuple[str, str], int]:
        signature = schedule.kernel.signature
        found = {
            ("lane", ""): signature.simd,
            ("compute unit", ""): signature.compute_units,
            ("group", " in flight"): schedule.sizes.groups or 0,
            ("byte", " of cache"): sum(unit.cache_bytes for unit in schedule.units),
            ("slot", " in loops"): sum(
                s.slots for s in schedule.loops.values() if not s.loop.grouped
            ),
        }
        for memory, on_chip in schedule.memories.items():
            found["replica", f" of '{memory.name}'"] = on_chip.plan.replicas
            found["copy", f" of '{memory.name}'"] = schedule.sizes.copies.get(memory.number, 0)
        return found

    def spilled(schedule: Schedule) -> set[str]:
        scratch = schedule.kernel.signature.scratch
        return {array.name for array in scratch.arrays} if scratch else set()

    yield from (f"'{name}' in a scratch area" for name in sorted(spilled(after) - spilled(before)))
    old = amounts(before)
    for (noun, of_what), now in amounts(after).items():
        if now < old.get((noun, of_what), 0):
            yield f"{count(now, noun)}{of_what} instead of {old[noun, of_what]}"


def slowed_warning(schedule: Schedule, entry: Entry) -> str:
    target = schedule.options.target
    what = (
        f"to fit {room(target.device.name, target.budget)}, '{entry['kernel']}' may take about "
        f"{entry['slowdown']:g} times the cycles: it has {', '.join(entry['what'])}"
    )
    return describe(schedule.kernel.signature.location, "warning", what)


def shortage(
    area: Entry, used: Mapping[str, int], short: Mapping[str, int], files: Mapping[str, str]
) -> Iterator[str]:
    """For each resource of `short`, which says how much there is: the parts that take the most."""
    for resource, there in short.items():
        yield (
            f"{RESOURCES[resource]}: it needs {used[resource]:,}, and there are {there:,}. "
            "The largest parts, by estimate:"
        )
        amounts = Counter[str]()
        for part in area["parts"]:
            name = part["owner"]
            if part["kernel"] and part["line"]:
                file = part.get("file") or files[part["kernel"]]
                name = f"{file}:{part['line']}: {name}, in {part['kernel']}"
            amounts[name] += part[resource]
        largest = (+amounts).most_common(_LARGEST_PARTS)
        yield from (f"{amount:10,}  {part}" for part, amount in largest)


def larger_device(device: Device, used: Mapping[str, int], budget: float = 100) -> str:
    """Advice that names the smallest of the family which would hold it, if there is one."""
    for other in DEVICES.values():
        larger = other.family is device.family and other.capacity["luts"] > device.capacity["luts"]
        if larger and all(used[name] <= other.capacity[name] * budget / 100 for name in RESOURCES):
            return f"Try --device {other.name}."
    return "`ndpipe build` writes report.html, with the area of every line."


def misfit_warning(top: str, area: Entry, target: Target, files: Mapping[str, str]) -> str | None:
    if not (short := {name: target.allowed[name] for name in excess(area, target)}):
        return None
    lines = [
        *shortage(area, area["total"], short, files),
        larger_device(target.device, area["total"], target.budget),
    ]
    what = f"{top} does not fit {room(target.device.name, target.budget)}"
    return "\n".join([f"ndpipe: warning: {what}", *lines])
