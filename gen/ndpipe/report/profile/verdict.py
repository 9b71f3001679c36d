"""The bottleneck in one sentence. One that is a channel is followed to the kernel behind it."""

from __future__ import annotations

from collections.abc import Sequence

from ndpipe.ir import Transfer, every
from ndpipe.passes.channels import Route
from ndpipe.report.entries import Entry, place
from ndpipe.report.profile.causes import Search
from ndpipe.report.profile.measurement import Measurement
from ndpipe.schedule.result import Schedule


class Verdicts:
    def __init__(
        self, ran: Sequence[Schedule], routes: Sequence[Route], measured: Measurement
    ) -> None:
        self._measured = measured
        self._causes = {schedule: Search(schedule, measured).cause() for schedule in ran}
        self._streams = {route.name: route.channel.io for route in routes if route.port}

    def overall(self) -> Entry | None:
        """Of the awaited kernel that ran longest. With none, of whichever holds the others up."""
        awaited = {span.kernel for span in self._measured.spans if span.awaited}
        if found := [schedule for schedule in self._causes if _name(schedule) in awaited]:
            return self._entry(max(found, key=lambda s: self._measured.counts[s]["cycles"]))
        return self.among(list(self._causes)) if self._causes else None

    def among(self, schedules: Sequence[Schedule]) -> Entry:
        """Of one that does not merely wait for another, if there is any."""
        return self._entry(min(schedules, key=lambda s: self._causes[s].kind == "channel"))

    def _entry(self, schedule: Schedule) -> Entry:
        cause = self._causes[schedule]
        return {
            "kind": cause.kind,
            "kernel": _name(schedule),
            **place(schedule, cause.location),
            "sentence": f"Kernel '{_name(schedule)}' {cause.words}{self._behind(schedule)}.",
        }

    def _behind(self, schedule: Schedule) -> str:
        chain = [schedule]
        while op := self._causes[chain[-1]].op:
            if op.channel in self._streams:
                return f", waiting for the stream '{self._streams[op.channel]}'"
            partner = next((s for s in self._causes if _is_other_end(s, op)), None)
            if partner is None:
                return f", as no kernel runs at the other end of '{op.channel}'"
            if partner in chain:
                names = dict.fromkeys(f"'{_name(s)}'" for s in chain[chain.index(partner) :])
                return f", as its values go round a circle through {' and '.join(names)}"
            chain.append(partner)
        if not chain[1:]:
            return ""
        return f", waiting for '{_name(chain[-1])}', which {self._causes[chain[-1]].words}"


def _name(schedule: Schedule) -> str:
    return schedule.kernel.signature.name


def _is_other_end(schedule: Schedule, op: Transfer) -> bool:
    ends = every(Transfer, schedule.kernel.body)
    return any(type(end) is not type(op) and end.channel == op.channel for end in ends)
