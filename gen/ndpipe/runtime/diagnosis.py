"""Telling a run that has gone wrong from a long one, and saying where it went wrong."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ndpipe.errors import Location, RunError, StallError, describe
from ndpipe.job import ENDLESS_HINT, Buffer
from ndpipe.runtime.activity import QUIET_CYCLES, Activity

_STREAMING = 10
"""How many times the usual patience a run gets while values flow through its channels."""

_RAISE_LIMIT = "If it only needs more time, max_cycles (--max-cycles) raises the limit."


@dataclass(frozen=True)
class Wait:
    """A wait for one job, and what might explain why it never ends."""

    kernel: str
    max_cycles: int | None
    unfed: Sequence[str]
    """The input streams that have never been given anything."""
    behind_background: bool


def judge_wait(activity: Activity, wait: Wait) -> None:
    """Raises if the wait should go no further."""
    if activity.since_motion >= QUIET_CYCLES:
        what = f"is stuck: nothing has moved for {activity.since_motion:,} cycles"
        raise _stalled(activity, wait, what)
    if wait.max_cycles is None:
        if what := _lack_of_progress(activity):
            raise _stalled(activity, wait, what, _RAISE_LIMIT)
    elif activity.elapsed >= wait.max_cycles:
        what = f"did not finish within {wait.max_cycles:,} cycles"
        raise _stalled(activity, wait, what, _RAISE_LIMIT)


def _lack_of_progress(activity: Activity) -> str | None:
    idle, patience = activity.since_progress, activity.patience
    polled = min(activity.blocked_for, activity.since_traffic)
    if polled >= activity.brief_patience:
        return (
            f"is stuck: for {polled:,} cycles the kernels that still run have used no channel "
            "and no memory"
        )
    # Transfers between other kernels do nothing for one that stands at a channel all the while.
    unserved = max(activity.blocked_for, activity.since_channels)
    if min(idle, unserved) >= patience // 2 or idle >= _STREAMING * patience:
        return (
            f"makes no progress: for {idle:,} cycles no work-item has finished and no new "
            "address has been touched"
        )
    return None


def _stalled(activity: Activity, wait: Wait, what: str, *hints: str) -> StallError:
    kernel, (ever, always) = wait.kernel, activity.waiting()
    blocked = {probe.kernel for probe in always if probe.on_channel}
    if kernel in blocked:
        what = what.replace("is stuck", "is stuck in a deadlock")
    # Where work only passes by is worth telling for the awaited kernel, if nothing blocks it.
    shown = [p for p in ever if p in always or (p.kernel == kernel and kernel not in blocked)]
    channels = sorted((p for p in shown if p.on_channel), key=lambda p: p.kernel != kernel)
    notes = [(probe.location, f"kernel '{probe.kernel}' {probe.what}") for probe in channels]
    several = any(probe.kernel != kernel for probe in shown)
    for probe in shown:
        if not (probe.on_channel or (probe.on == "loop" and probe.kernel in blocked)):
            owner = f" (kernel '{probe.kernel}')" if several else ""
            notes.append((probe.location, probe.what + owner))
    lines = [f"kernel '{kernel}' {what}", *_worded(notes)]
    unlisted = {probe.kernel for probe in ever} - {probe.kernel for probe in shown}
    lines += [f"Kernel '{name}' is still running." for name in sorted(unlisted)]
    if channels:
        lines += [f"Nothing has been fed to the input stream '{id}'." for id in wait.unfed]
    if wait.behind_background:
        lines.append("This launch is queued behind a background launch of the same kernel.")
    return StallError("\n".join([*lines, *hints]))


def _worded(notes: Iterable[tuple[Location, str]]) -> Iterator[str]:
    """Quotes each place once, since the copies of an autorun kernel all wait at the same one."""
    quoted: set[Location] = set()
    for location, what in notes:
        yield (
            f"{location}: note: {what}" if location in quoted else describe(location, "note", what)
        )
        quoted.add(location)


def unsettled(activity: Activity, stream: str | None, *, flowing: bool) -> RunError:
    """For a design that still moves when a limit ends its settling."""
    cycles = f"after {activity.elapsed:,} cycles"
    if flowing:
        what = f"stream '{stream}' cannot be drained: it is still giving values {cycles}"
        return RunError(f"{what}\n{_RAISE_LIMIT}")
    ever, always = activity.waiting()
    blocked = {probe.kernel for probe in always if probe.on_channel}
    loops = [probe for probe in ever if probe.on == "loop"]
    # A blocked kernel's own loop counts as running, so such a kernel is the less likely cause.
    likely = [probe for probe in loops if probe.kernel not in blocked] or loops
    notes = _worded((probe.location, f"{probe.what} (kernel '{probe.kernel}')") for probe in likely)
    lines = [f"the design is still computing {cycles}, so its results may be incomplete", *notes]
    return RunError("\n".join([*lines, _RAISE_LIMIT, ENDLESS_HINT]))


def place(address: int, buffers: Iterable[Buffer]) -> str:
    """Words the address of a stray access, by the argument nearest to it."""

    def distance(buffer: Buffer) -> int:
        return max(buffer.address - address, address - (buffer.address + buffer.data.size - 1))

    nearest = min(buffers, key=distance, default=None)
    if nearest and distance(nearest) <= 0:
        return (
            f"into argument '{nearest.name}', which is only to be read, at address {address:#x}: "
            "an index into another buffer is far out of range"
        )
    text = f"outside every buffer, at address {address:#x}"
    if nearest is None:
        return text
    # Unless it is the nearer, a low address is far likelier a null pointer than a negative index.
    null = " (through a null pointer?)" if address < distance(nearest) else ""
    return (
        f"{text}{null}: byte offset {address - nearest.address:,} of the nearest argument, "
        f"'{nearest.name}', which has {nearest.data.size:,} bytes"
    )
