"""What was chosen and why: the entry `tuning` of report.json."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ndpipe.choices import Choices
from ndpipe.compiler import Compiled
from ndpipe.report.cost import Bound
from ndpipe.report.entries import Entry, count, sentence
from ndpipe.target import RESOURCES
from ndpipe.tuning.finals import CLOSE, Finals
from ndpipe.tuning.moves import Setting
from ndpipe.tuning.search import Candidate, Search, front

_BOUNDS = {
    "issue": "{what} starts in every cycle",
    "recurrence": "each iteration of the loop at {at} waits for an earlier one, or for a port",
    "unit": "the load-store unit of the access at {at} is busy",
    "queues": "the queues beside its loads are full",
    "slots": "the loop at {at} is full, as its iterations wait for results or for memory",
    "groups": "work-groups wait at barriers, and too few of them overlap",
    "bus": "the bus is busy with its data",
    "latency": "each launch is so short that the latency of memory and pipeline counts most",
}
_WORTH_NAMING = 1.15
"""The gain of a design over the budget from which the budget counts as the bound."""


def unmeasured(memory: str) -> Entry:
    words = "The time limit came before any design was simulated, so this is the untuned one."
    return {"memory": memory, "sentence": words, "kernels": {}, "designs": []}


class Explainer:
    def __init__(self, untuned: Compiled, search: Search, finals: Finals) -> None:
        self._untuned, self._search, self.finals = untuned, search, finals
        self.cut_short = False

    def line(self, candidate: Candidate) -> str:
        """Of one that has been tried."""
        trial = self.finals.trials[candidate]
        outcome = trial.failure or count(round(trial.cycles or 0), "cycle")
        return f"{self._name(candidate)}: {outcome} (predicted {round(candidate.cycles):,})"

    def warnings(self) -> list[str]:
        return [
            f"ndpipe: warning: the design with {self._name(candidate)} was dropped, as its results "
            f"differ: {trial.failure}\nThe kernel has a race, or else this is a bug in ndpipe."
            for candidate, trial in self.finals.trials.items()
            if trial.wrong
        ]

    def entry(self, memory: str) -> Entry:
        finals, winner = self.finals, self.finals.winner
        before = finals.outlook(self._search.untuned)
        cycles = [round(finals.trials[each.candidate].cycles or 0) for each in (before, winner)]
        words = (
            f"{before.time / winner.time:.3g} times as fast as untuned: "
            f"{cycles[1]:,} cycles instead of {cycles[0]:,} on the memory `{memory}`."
            if winner.candidate is not before.candidate
            else f"No design within the budget beats the untuned one, at {cycles[0]:,} cycles."
        )
        if self.cut_short:
            words += " The time limit cut the trials short; the same command goes on from here."
        others = (finals.outlook(each) for each in finals.candidates if each not in finals.trials)
        fitting = [each for each in others if self._search.load(each.area) <= 1]
        shown = [*finals.trials, *(o.candidate for o in front(fitting, lambda o: (o.size, o.time)))]
        return {
            "memory": memory,
            "sentence": words,
            "speed_up": round(before.time / winner.time, 3),
            "costed": self._search.costed,
            "kernels": {name: self._kernel(name) for name in self._untuned.program.kernels},
            "designs": [self._design(each, each is winner.candidate) for each in shown],
        }

    def _design(self, candidate: Candidate, chosen: bool) -> Entry:
        outlook, trial = self.finals.outlook(candidate), self.finals.trials.get(candidate)
        return {
            "choices": self._name(candidate),
            "chosen": chosen,
            "simulated": bool(trial and trial.cycles),
            "failure": trial and trial.failure,
            "cycles": round(outlook.time * candidate.clock),
            "predicted_cycles": round(candidate.cycles),
            "clock_mhz": candidate.clock,
            "microseconds": round(outlook.time, 3),
            "share": round(outlook.size, 4),
            **{name: round(amount) for name, amount in outlook.area.items()},
        }

    def _kernel(self, name: str) -> Entry:
        own = self.finals.winner.candidate.kernels[name]
        entry = {"choices": list(_words(own.setting))}
        if not any(own.cycles):
            return entry | {"bound": None, "why": "The sample waits for no launch of it."}
        before = self._search.untuned.kernels[name]
        was, now = (max(each.bounds, key=each.bounds.__getitem__) for each in (before, own))
        kind, why = now.kind, self._why(now)
        if resource := self._short_of(name):
            kind, why = (
                "budget",
                f"a faster design needs more {RESOURCES[resource]} than the budget has",
            )
        elif kind == "issue":
            why += ", and no wider design was faster"
        if CLOSE * sum(own.cycles) > sum(before.cycles):
            return entry | {"bound": kind, "why": sentence(why)}
        return entry | {"bound": kind, "why": f"Untuned, {self._why(was)}. Tuned, {why}."}

    def _why(self, bound: Bound) -> str:
        at, source = bound.location, self._untuned.program.source.name
        place = at and (f"line {at.line}" if Path(at.file).name == source else at.brief)
        what = f"one pass through the loop at {place}" if at else "one set of work-items"
        words = _BOUNDS[bound.kind] if at or bound.kind != "recurrence" else _BOUNDS["issue"]
        return words.format(at=place, what=what)

    def _short_of(self, name: str) -> str | None:
        """The resource that keeps out the least of the kernel's much faster settings."""
        winner, load = self.finals.winner, self._search.load
        own = winner.candidate.kernels[name]
        faster = (
            replace(winner.candidate, kernels={**winner.candidate.kernels, name: each})
            for each in self._search.found[name]
            if _WORTH_NAMING * sum(each.cycles) < sum(own.cycles)
        )
        areas = [self.finals.outlook(each).area for each in faster]
        least = min(areas, key=load, default=None)
        if not least or load(least) <= 1:
            return None
        return max(RESOURCES, key=lambda r: load(dict.fromkeys(RESOURCES, 0) | {r: least[r]}))

    def _name(self, candidate: Candidate) -> str:
        several = len(candidate.kernels) > 1
        parts = [
            f"{name}: " * several + ", ".join(words)
            for name, setting in candidate.settings.items()
            if (words := list(_words(setting)))
        ]
        parts += [f"{candidate.clock:g} MHz"] * (candidate.clock != self._search.untuned.clock)
        return "; ".join(parts) or "untuned"


def _words(setting: Setting) -> Iterator[str]:
    for each in fields(Choices):
        if (value := getattr(setting.choices, each.name)) is not None:
            yield from _choice(each.name, value, setting.choices)
    for argument, size in setting.caches:
        yield f"{f'{size:,} bytes of' if size else 'no'} cache for '{argument}'"


def _choice(name: str, value: Any, choices: Choices) -> Iterator[str]:
    match name:
        case "simd":
            yield count(value, "lane") + f" over {choices.simd_rows} rows" * bool(choices.simd_rows)
        case "simd_rows":
            pass
        case "compute_units":
            yield count(value, "compute unit")
        case "groups_in_flight":
            yield f"{count(value, 'group')} in flight"
        case "sharing":
            yield f"operators shared {value} ways"
        case "slowdown":
            yield f"1/{value:g} of the queues"
        case "unroll":
            yield from (f"line {line} unrolled {copies} times" for line, copies in value)
        case "held":
            yield from (f"'{argument}' held on the chip" for argument in value)
        case _:
            yield f"{name.replace('_', ' ')} {value}"
