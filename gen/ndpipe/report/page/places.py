"""Source lines, as the page names them and links to them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

from ndpipe.report.entries import Entry

_BY_NAME = ("live", "live_per_group")
"""Their keys are the user's names, of which `line` may be one."""


class Place(NamedTuple):
    file: str
    line: int
    """0 for hardware that belongs to no line."""
    in_main: bool

    @property
    def label(self) -> str:
        return f"line {self.line}" if self.in_main else f"{self.file}:{self.line}"


def _entries(data: Any) -> Iterator[Entry]:
    """Every dict of some JSON, at any depth."""
    if isinstance(data, list):
        for each in cast(list[Any], data):
            yield from _entries(each)
    elif isinstance(data, dict):
        entry = cast(Entry, data)
        yield entry
        yield from _entries([value for key, value in entry.items() if key not in _BY_NAME])


class Places:
    """Remembers each place that it hands out, so that the listing has a row for every link."""

    def __init__(self, files: Iterable[str]) -> None:
        self.lines: dict[str, set[int]] = {file: set() for file in files}
        self.main = next(iter(self.lines))

    def add(self, file: str, line: int | None) -> Place:
        if line:
            self.lines.setdefault(file, set()).add(line)
        return Place(file, line or 0, file == self.main)

    def mark(self, data: Any, file: str) -> None:
        """Gives a `place` to each entry that has a `line`; `file` is for those that name none."""
        for entry in _entries(data):
            if "line" in entry:
                entry["place"] = self.add(entry.get("file", file), entry["line"])

    def anchor(self, place: Place) -> str:
        if place.in_main:
            return f"L{place.line}"
        return f"F{list(self.lines).index(place.file)}-L{place.line}"
