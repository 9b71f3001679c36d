"""What a launch has found wrong with its kernel."""

from __future__ import annotations

from ndpipe.errors import Location
from ndpipe.job import Finding

_Key = tuple[str, frozenset[tuple[str, int]]]


class Findings:
    """Keeps one finding of each kind for each pair of lines. An error replaces a warning."""

    def __init__(self) -> None:
        self._severities: dict[_Key, str] = {}
        self._new: dict[_Key, Finding] = {}

    def add(
        self, kind: str, severity: str, first: Location, second: Location, message: str
    ) -> None:
        key = kind, frozenset((each.file, each.line) for each in (first, second))
        if self._severities.get(key) not in ("error", severity):
            self._severities[key] = severity
            self._new[key] = Finding(kind, severity, (first.line, second.line), message)

    def take(self) -> list[Finding]:
        """Those that have not been given before."""
        findings, self._new = self._new, {}
        return list(findings.values())
