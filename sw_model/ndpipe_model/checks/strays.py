"""Reads outside a buffer or array: a warning, unless what they give reaches a result."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ndpipe import job
from ndpipe_model.checks.findings import Findings
from ndpipe_model.checks.masks import Masks
from ndpipe_model.instrument.shadows import STRAY, TRACKED, Sink
from ndpipe_model.kernel.flat import Declaration, Kernel, Site
from ndpipe_model.machine.items import Items
from ndpipe_model.machine.memory import Memory, StrayRead
from ndpipe_model.numerics.words import Word


class Strays(Masks):
    taint = STRAY

    def __init__(
        self, kernel: Kernel, memory: Memory, masks: Memory, items: Items, findings: Findings
    ) -> None:
        super().__init__(kernel, masks, items)
        self._memory = memory
        self._findings = findings
        self._latest: dict[Site, StrayRead] = {}
        """Of each site, the newest last. Generated code follows no masks while this is empty."""

    @property
    def services(self) -> dict[str, Any]:
        memory = self._memory
        spared = partial(memory.sparing, seen=self._note)

        def copy(sites: tuple[Site, Site], *operands: Word) -> None:
            if sites[0].space in TRACKED:
                spared(memory.copy, sites, *operands)
            else:
                memory.copy(sites, *operands)

        return super().services | {
            "strayed": self._latest,
            "load": partial(spared, memory.load),
            "check": partial(spared, memory.check),
            "copy": copy,
        }

    def _note(self, stray: StrayRead) -> None:
        if self._latest.pop(stray.site, None) is None:
            location = stray.site.location
            who = self._items.describe(int(stray.positions[0]))
            message = (
                f"stray read: {stray.describe(0)} at {location.brief}, in {who}. "
                "Its value is not used, but a board's bus may refuse the address."
            )
            self._findings.add(job.STRAY, "warning", location, location, message)
        self._latest[stray.site] = stray

    def _report(self, source: Site | Declaration, address: int, sink: Sink, at: int) -> None:
        """Memory keeps no origins, so a value that was stored is known only by its work-item."""
        position = self._items.first_position + int(self._items.lanes[at])

        def likelihood(stray: StrayRead) -> tuple[bool, bool, int]:
            here = stray.site.location == source.location
            return here, position in stray.positions, stray.size * here

        stray = max(reversed(self._latest.values()), key=likelihood)
        hint = f"Its value reaches {sink.what} at {sink.location.brief}."
        lines = {each.location.brief for each in self._latest} - {stray.site.location.brief}
        if lines and stray.site.location != source.location:
            hint += f" It may instead be that of the stray read at {' or '.join(sorted(lines))}."
        raise stray.error(int(np.argmax(stray.positions == position)), hint)
