"""The output folder of a sweep, kept up to date as points end."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ndpipe.host import outputs
from ndpipe.sweep import plot, results, table
from ndpipe.sweep.interrupts import uninterrupted
from ndpipe.sweep.results import FILES, PLOT, RESULTS, TABLE, Point, Ranking


class Record:
    def __init__(
        self,
        directory: Path,
        grid: Sequence[dict[str, str]],
        *,
        title: str,
        resource: str,
        inputs: Sequence[Path],
    ) -> None:
        self.paths = [directory / name for name in FILES]
        outputs.protect(self.paths, inputs=inputs)
        self.stored = results.load(directory / RESULTS)
        """The finished points of earlier sweeps, by key."""
        self._directory = directory
        self._title = _as_utf8(title).decode()
        self._resource = resource
        self._inputs = inputs
        self._ended: dict[tuple[str, ...], Point | None] = {tuple(v.values()): None for v in grid}

    def add(self, point: Point) -> None:
        self._ended[tuple(point.values.values())] = point

    @property
    def ranking(self) -> Ranking:
        """Of the points so far, in the order of the grid."""
        return Ranking([point for point in self._ended.values() if point], self._resource)

    @uninterrupted()
    def save(self) -> None:
        """Ctrl-C waits, so that the latest point is kept and the three files agree."""
        ranking = self.ranking
        keys = {point.key for point in ranking.points}
        earlier = [point for key, point in self.stored.items() if key not in keys]
        files = {
            RESULTS: results.as_file(ranking.points, earlier),
            TABLE: _as_utf8(table.as_csv(ranking)),
            PLOT: plot.as_svg(ranking, self._title),
        }
        outputs.write(self._directory, files, inputs=self._inputs)


def _as_utf8(text: str) -> bytes:
    """A file's name need not be valid UTF-8, and the title and the errors may quote one."""
    return text.encode(errors="backslashreplace")
