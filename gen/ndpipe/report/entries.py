"""What all the entries of the report share."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ndpipe.errors import Location
from ndpipe.ir import Op
from ndpipe.schedule.result import Schedule
from ndpipe.wording import plural

Entry = dict[str, Any]


def line_of(location: Location | None) -> int:
    return location.line if location else 0


def place(schedule: Schedule, location: Location | None) -> Entry:
    """A line, and its file if that is not the kernel's."""
    elsewhere = location and location.file != schedule.kernel.signature.location.file
    file = {"file": Path(location.file).name} if location and elsewhere else {}
    return {"line": line_of(location), **file}


def where(entry: Entry) -> str:
    """A `place` in words."""
    return f"{entry['file']}:{entry['line']}" if entry.get("file") else f"line {entry['line']}"


def site(schedule: Schedule, op: Op) -> Entry:
    """Where an operation stands in the source, and in the kernel's nest of loops."""
    step, inside = schedule.nesting[op]
    return {**place(schedule, op.location), "step": step, "inside": inside}


def by_line(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry["line"])


def count(number: float, noun: str) -> str:
    """With thousands set apart, and with a fraction only if it has one."""
    return f"{number if number % 1 else int(number):,} {plural(number, noun)}"


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
