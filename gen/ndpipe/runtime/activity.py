"""Runs the clock in slices, and keeps track of what the design has done lately."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ndpipe.job import Probe
from ndpipe.runtime.transport import State, Transport

QUIET_CYCLES = 4096
"""Far more than any memory model keeps a request waiting."""

_SLICE = 1024
"""Cycles between looks at the design, and between chances for Ctrl-C."""
_WINDOW = 512
"""Cycles over which the waiting bits are gathered, since some of them flicker."""


class Activity:
    """The cycles since each kind of event, over one wait or one settling.

    Progress is what cannot go on for ever: a work-item finishes, a new address is touched, or the
    design takes what the host has fed it. Traffic on the bus and in channels can.
    """

    def __init__(self, transport: Transport, probes: Sequence[Probe]) -> None:
        self._transport = transport
        self._probes = probes
        self._seen = transport.state
        self._held = -1
        self.elapsed = self.since_motion = self.since_progress = 0
        self.since_bus = self.since_channels = 0
        self.blocked_for = 0
        """How long every kernel that `advance` was told to watch has stood at a channel."""

    @property
    def patience(self) -> int:
        """About a minute's worth of cycles."""
        return self._transport.patience

    @property
    def brief_patience(self) -> int:
        """A few seconds' worth."""
        return max(2 * QUIET_CYCLES, self.patience // 16)

    @property
    def since_traffic(self) -> int:
        return min(self.since_progress, self.since_bus, self.since_channels)

    def advance(self, limit: int | None = None, watched: Collection[str] = ()) -> None:
        """Runs briefly, or until the interrupt, and not beyond `limit` cycles in all."""
        cycles = _SLICE if limit is None else max(0, min(_SLICE, limit - self.elapsed))
        # Watching costs time in every cycle, so it begins only when progress has stopped.
        if watched and self.since_progress >= _SLICE:
            self._held &= self._transport.watch(cycles, len(self._probes)).always
            standing = {probe.kernel for probe in self._among(self._held) if probe.on_channel}
            blocked = standing.issuperset(watched)
        else:
            self._transport.run(cycles)
            blocked = False
        passed = self._note(self._transport.state)
        if blocked:
            self.blocked_for += passed
        else:
            self._held, self.blocked_for = -1, 0

    def waiting(self) -> tuple[list[Probe], list[Probe]]:
        """Runs a little longer, to see where work waits at some time, and where throughout.

        Work that merely passes a place also waits there for a cycle or two.
        """
        ever, always = self._transport.watch(_WINDOW, len(self._probes))
        return self._among(ever), self._among(always)

    def _among(self, bits: int) -> list[Probe]:
        # Lanes, copies and unrolled bodies give many bits the same words.
        return list(dict.fromkeys(p for bit, p in enumerate(self._probes) if bits >> bit & 1))

    def _note(self, now: State) -> int:
        before, self._seen = self._seen, now
        passed = now.cycle - before.cycle

        def since(count: int, *names: str) -> int:
            same = all(getattr(now, name) == getattr(before, name) for name in names)
            return count + passed if same else 0

        self.elapsed += passed
        self.since_progress = since(self.since_progress, "retired", "fresh", "fed")
        self.since_bus = since(self.since_bus, "transfers")
        self.since_channels = since(self.since_channels, "channel_transfers")
        self.since_motion = min(since(self.since_motion, "moves"), self.since_traffic)
        return passed
