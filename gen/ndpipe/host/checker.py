"""Judges a checked run: which differences between the hardware and the model are faults."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ndpipe.errors import CheckError
from ndpipe.host.compare import Inexact, StreamCheck, difference
from ndpipe.host.memory import Region, View
from ndpipe.host.settings import Settings
from ndpipe.host.streams import Stream
from ndpipe.host.tolerance import is_inexact
from ndpipe.job import Buffer, Finding, Job

if TYPE_CHECKING:
    from ndpipe.host.printout import Printout
    from ndpipe_model import Model

ORDER = "order"
"""The kind of finding for a difference that work-items may cause by coming in another order."""

Fetch = Callable[[Buffer, int, int], None]
"""Brings those bytes of a resident buffer from the hardware."""

_Place = int | str | Job
"""The model's name for a buffer, a stream, or what a job printed."""
_Difference = tuple[Sequence[_Place], str | None]
"""What was compared, and how it differs, if it does."""


class Checker:
    """Raises `CheckError` for a fault. Any other difference is added to the device's `findings`."""

    def __init__(
        self, model: Model, settings: Settings, findings: dict[Finding, None], *, wide_sums: bool
    ) -> None:
        self._is_inexact = partial(is_inexact, wide_sums=wide_sums)
        self._model = model
        self._tolerance = settings.rtol, settings.atol
        self._findings = findings
        self._streams: dict[Stream, StreamCheck] = {}

    def buffers(
        self, regions: dict[View, Region], at_rest: Container[View], fetch: Fetch
    ) -> list[Finding]:
        """`at_rest` are the views of launches that still run, but have settled on both sides."""
        for view, region in regions.items():
            if view.written or (view.start, view.end) not in region.unchecked:
                region.unchecked[view.start, view.end] = view
        found: list[_Difference] = []
        for region in dict.fromkeys(regions.values()):
            # While a launch that writes is still running, the two copies are at different points.
            if not region.is_changing(at_rest):
                found += self._compare(region, fetch)
        return self._judge(found)

    def _compare(self, region: Region, fetch: Fetch) -> list[_Difference]:
        views = sorted(region.unchecked.values(), key=lambda view: view.written)
        region.unchecked.clear()
        if region.buffer.resident:
            views = [view for view in views if view.written]
            for view in views:
                fetch(region.buffer, *region.span(view))
        place = region.buffer.address
        texts = [difference(v, region, *self._tolerance, self._inexact(place)) for v in views]
        if region.buffer.resident:
            # A difference that is allowed now would count as a fault of the next launch.
            for view in views:
                region.bytes_of(view, shadow=True)[:] = region.bytes_of(view)
        return [([place], text) for text in texts]

    def stream(
        self, stream: Stream, ours: bytes, theirs: bytes, row: np.dtype[Any], *, complete: bool
    ) -> list[Finding]:
        check = self._streams.setdefault(stream, StreamCheck(stream, *self._tolerance))
        text = check.difference(
            ours, theirs, row, complete=complete, inexact=self._inexact(stream.name)
        )
        return self._judge([([stream.name], text)])

    def printed(self, printout: Printout, jobs: Sequence[Job]) -> list[Finding]:
        """Text cannot be compared within a tolerance."""
        text = None if any(self._tolerance) else printout.difference()
        if text is None or any(self._inexact(job)() for job in jobs):
            return []
        return self._judge([(jobs, text)])

    def _inexact(self, place: _Place) -> Inexact:
        return lambda: self._model.calls_reaching(place, self._is_inexact)

    def _judge(self, differences: Iterable[_Difference]) -> list[Finding]:
        faults: list[str] = []
        excused: list[Finding] = []
        for places, text in differences:
            if text is None:
                continue
            if reason := next(filter(None, map(self._model.order_dependence, places)), None):
                message = (
                    f"{text.splitlines()[0]}, but it depends on the order in which work-items "
                    f"reach {reason}"
                )
                excused.append(Finding(ORDER, "warning", (), message))
            else:
                faults.append(text)
        if faults:
            # A broken promise, such as a false ivdep, is the likeliest cause.
            faults += [f"The model found: {f.message} [{f.kind}]" for f in self._findings]
            raise CheckError("\n".join(faults))
        self._findings |= dict.fromkeys(excused)
        return excused
