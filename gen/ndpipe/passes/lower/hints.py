"""A loop's pragmas, from the metadata on the branch that closes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ndpipe.errors import Location, describe
from ndpipe.ir import Hints
from ndpipe.options import Limits
from ndpipe.passes.llvm.prepare import UNROLL, unroll_threshold

Properties = Mapping[str, int | None]
_IVDEP = "ndpipe.ivdep"


def read_hints(
    asked: Properties, outliving: frozenset[int], temporary: frozenset[int], why_rolled: str | None
) -> Hints:
    promises = [
        (name.removeprefix(_IVDEP).removeprefix("."), distance)
        for name, distance in asked.items()
        if name == _IVDEP or name.startswith(_IVDEP + ".")
    ]
    hints = Hints(
        ii=asked.get("ndpipe.ii"),
        max_concurrency=asked.get("ndpipe.max_concurrency") or None,
        max_interleaving=asked.get("ndpipe.max_interleaving") or None,
        speculated_iterations=asked.get("ndpipe.speculated_iterations"),
        pipelined="ndpipe.disable_loop_pipelining" not in asked,
        rolled="llvm.loop.unroll.disable" in asked,
        ivdep=tuple(promises),
        outliving=outliving,
        temporary=temporary,
    )
    if why_rolled is not None:
        return replace(hints, rolled=True, unjammed=why_rolled)
    copies = asked.get(UNROLL)
    return replace(hints.unrolled(copies), unroll=copies, by_pragma=True) if copies else hints


def unheeded(
    asked: Properties, location: Location, limits: Limits, *, grouped: bool
) -> Iterator[str]:
    """A warning for each pragma that has no effect."""
    if "llvm.loop.unroll.full" in asked:
        most = f"{unroll_threshold(limits)} instructions, half of --max-operations"
        why = f"its trip count is not a constant, or it passes {most}"
        hint = "`#pragma unroll N` unrolls a loop in part."
        yield describe(location, "warning", f"this loop is not unrolled: {why}", hint)
    elif "llvm.loop.unroll.count" in asked:
        why = f"it would pass {unroll_threshold(limits)} instructions, half of --max-operations"
        yield describe(location, "warning", f"this loop is not unrolled: {why}")
    reasons = {"loop_coalesce": "nested loops already overlap, so they stay apart"}
    if grouped:
        pacing = "ii max_concurrency max_interleaving speculated_iterations disable_loop_pipelining"
        reasons |= dict.fromkeys(pacing.split(), "a loop with a barrier runs whole groups")
    for name, why in reasons.items():
        if f"ndpipe.{name}" in asked:
            yield describe(location, "warning", f"`#pragma {name}` is ignored: {why}")
