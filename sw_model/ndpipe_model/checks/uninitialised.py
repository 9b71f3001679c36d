"""Words the finding for an unset bit that reaches a result."""

from __future__ import annotations

from ndpipe_model.checks.findings import Findings
from ndpipe_model.checks.masks import LOW, Masks
from ndpipe_model.instrument.shadows import UNSET, Sink
from ndpipe_model.kernel.flat import Declaration, Kernel, Region, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory


class Uninitialised(Masks):
    taint = UNSET

    def __init__(self, kernel: Kernel, masks: Memory, items: Items, findings: Findings) -> None:
        super().__init__(kernel, masks, items)
        self._findings = findings

    def _report(self, source: Site | Declaration, address: int, sink: Sink, at: int) -> None:
        if isinstance(source, Declaration):
            what = f"{source.name}, declared at {source.location.brief},"
        else:
            region, offset = self._find(address)
            what = f"{region.elements.place(offset)}, read at {source.location.brief},"
        who = self._items.describe(self._items.first_position + int(self._items.lanes[at]))
        message = (
            f"uninitialised value: {what} has not been set, and reaches {sink.what} at "
            f"{sink.location.brief}, in {who}"
        )
        self._findings.add("uninitialised", "error", source.location, sink.location, message)

    def _find(self, address: int) -> tuple[Region, int]:
        variables = (region for region in self._masks.regions if region.copies != "one")
        places = ((region, (address - region.address) & LOW) for region in variables)
        return min(places, key=lambda place: place[1])
