"""Telling a run that has gone wrong from a long one, and saying where it went wrong."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ndpipe.errors import RunError, describe
from ndpipe.job import Buffer, Probe
from ndpipe.sim.simulator import Simulator, State

QUIET_CYCLES = 4096
"""Far more than any memory model keeps a request waiting."""

_SLICE = 1024
"""Cycles between looks at the design, and between chances for Ctrl-C."""
_WINDOW = 512
"""Cycles over which the waiting bits are gathered, since some of them flicker."""
_RAISE_LIMIT = "If it only needs more time, max_cycles (--max-cycles) raises the limit."


class Watchdog:
    """Lets the clock run for one wait, and ends the wait if it is going nowhere."""

    def __init__(
        self, simulator: Simulator, probes: Sequence[Probe], kernel: str, max_cycles: int | None
    ) -> None:
        self._simulator = simulator
        self._probes = probes
        self._kernel = kernel
        self._max_cycles = max_cycles
        self._seen = simulator.state
        self._began = self._moved = self._progressed = self._seen.cycle

    @property
    def elapsed(self) -> int:
        return self._seen.cycle - self._began

    def advance(self) -> None:
        """Runs briefly, or until the interrupt. Raises if the run should go no further."""
        self._note(self._simulator.state)
        self._judge()
        left = _SLICE if self._max_cycles is None else self._max_cycles - self.elapsed
        self._simulator.run(min(_SLICE, left))

    def _note(self, now: State) -> None:
        before, self._seen = self._seen, now
        if now.moves != before.moves or now.transfers != before.transfers:
            self._moved = now.cycle
        if now.retired != before.retired or now.fresh != before.fresh:
            self._moved = self._progressed = now.cycle

    def _judge(self) -> None:
        cycle = self._seen.cycle
        if cycle - self._moved >= QUIET_CYCLES:
            raise self._stalled(f"is stuck: nothing has moved for {cycle - self._moved:,} cycles")
        if self._max_cycles is not None:
            if self.elapsed >= self._max_cycles:
                raise self._stalled(
                    f"did not finish within {self._max_cycles:,} cycles", _RAISE_LIMIT
                )
        elif cycle - self._progressed >= self._simulator.patience:
            raise self._stalled(
                f"makes no progress: for {cycle - self._progressed:,} cycles no work-item has "
                "finished and no new address has been touched",
                _RAISE_LIMIT,
            )

    def _stalled(self, what: str, hint: str = "") -> RunError:
        waiting = self._simulator.watch(_WINDOW, len(self._probes))
        # Lanes, copies and unrolled bodies give many bits the same words.
        blocked = dict.fromkeys(
            probe for bit, probe in enumerate(self._probes) if waiting >> bit & 1
        )
        several = any(probe.kernel != self._kernel for probe in blocked)
        lines = [f"kernel '{self._kernel}' {what}"]
        for probe in blocked:
            owner = f" (kernel '{probe.kernel}')" if several else ""
            lines.append(describe(probe.location, "note", probe.what + owner))
        return RunError("\n".join([*lines, hint] if hint else lines))


def place(address: int, buffers: Iterable[Buffer]) -> str:
    """Words an address that is in no buffer, by the argument nearest to it."""

    def distance(buffer: Buffer) -> int:
        return max(buffer.address - address, address - (buffer.address + buffer.data.size - 1))

    nearest = min(buffers, key=distance, default=None)
    text = f"outside every buffer, at address {address:#x}"
    if nearest is None:
        return text
    # Unless it is the nearer, a low address is far likelier a null pointer than a negative index.
    null = " (through a null pointer?)" if address < distance(nearest) else ""
    return (
        f"{text}{null}: byte offset {address - nearest.address:,} of the nearest argument, "
        f"'{nearest.name}', which has {nearest.data.size:,} bytes"
    )
