"""Warns of each memory attribute that had no effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ndpipe.errors import describe
from ndpipe.frontend.program import Program
from ndpipe.schedule.model import Schedule

_IGNORED_ON_RAM = {
    "register": "an index into it is not constant, or it is shared by a group",
    "doublepump": "the design has one clock",
}


def ignored_attributes(program: Program, schedules: Sequence[Schedule]) -> Iterator[str]:
    in_ram = {m.location: (s, m) for s in schedules for m in s.memories}
    for location, attributes in program.memory_attributes.items():
        if location not in in_ram:
            why = "the variable has no RAM of its own"
            reasons = {name: why for name in attributes if name != "register"}
        else:
            schedule, memory = in_ram[location]
            reasons = {name: why for name, why in _IGNORED_ON_RAM.items() if name in attributes}
            copies = schedule.copies_of(memory)
            if attributes.get("private_copies", (copies,))[0] < copies:
                reasons["private_copies"] = f"the work in flight needs {copies} copies"
            for problem in schedule.memories[memory].plan.warnings:
                yield describe(location, "warning", problem)
        for name, why in reasons.items():
            yield describe(location, "warning", f"the attribute '{name}' is ignored: {why}")
