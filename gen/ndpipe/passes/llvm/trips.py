"""The trip counts that LLVM has found, and the size of what unrolling would make from them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ndpipe.errors import Location
from ndpipe.frontend.limits import too_many_operations
from ndpipe.frontend.llvm import Function, Instruction
from ndpipe.frontend.reader.tokens import name
from ndpipe.options import Limits
from ndpipe.passes.llvm.flow import Flow, analyse

_NAME = r'"[^"]*"|[-\w.$]+'
_LINE = re.compile(
    rf"^Determining loop execution counts for: (?P<function>@(?:{_NAME}))"
    rf"|^Loop (?P<header>%(?:{_NAME})): (?:<multiple exits> )?"
    r"(?P<kind>constant|symbolic) max backedge-taken count is (?P<count>.*)",
    re.MULTILINE,
)
_NUMBER = re.compile(r"i(\d+) (-?\d+)")
_OUTER_LOOP = re.compile(rf"<(%(?:{_NAME}))>")
_WORK = frozenset(
    """add sub mul udiv sdiv urem srem shl lshr ashr and or xor icmp select
    load store call""".split()  # noqa: SIM905
)
_COUNTING = 2
"""A loop's own step and test, which unrolling folds away."""


class Trips(NamedTuple):
    most: int
    follows: frozenset[str]
    """The headers of the loops around it on whose counters the number depends."""


def read_trips(printed: str) -> dict[str, dict[str, Trips]]:
    """By function and header, for each loop whose count depends on no value of a launch."""
    found: dict[str, dict[str, Trips]] = defaultdict(dict)
    function, most = "", 0
    for line in _LINE.finditer(printed):
        if line["function"]:
            function = name(line["function"])
        elif line["kind"] == "constant":
            number = _NUMBER.match(line["count"])
            most = int(number[2]) % (1 << int(number[1])) + 1 if number else 0
        elif most and not re.search("[%@]", _OUTER_LOOP.sub("", line["count"])):
            follows = frozenset(map(name, _OUTER_LOOP.findall(line["count"])))
            found[function][name(line["header"])] = Trips(most, follows)
    return found


def unrolled_in_part(
    kernel: Function, trips: dict[str, Trips]
) -> Iterator[tuple[Instruction, int]]:
    """The closing branch and factor of each loop that is still one after its `unroll N`.

    LLVM would add a second loop for a remainder, so a pass on the region IR unrolls these instead.
    """
    ends = {block.label: block.instructions[-1] for block in kernel.blocks}
    pending = list(analyse(kernel).loops.values())
    while pending:
        loop = pending.pop()
        pending += loop.loops.values()
        known = trips.get(loop.header)
        for branch in (ends[edge[0]] for _, edge in loop.repeats):
            factor = branch.loop and branch.loop.properties.get("llvm.loop.unroll.count")
            if factor and not (known and known.most <= factor):
                yield branch, factor


def check_unrolled(
    kernel: Function, trips: dict[str, Trips], held: Collection[Instruction], limits: Limits
) -> None:
    """Refuses what LLVM would take too long over. `held` closes the loops that are kept from it."""
    _Estimate(kernel, trips, held, limits).operations(analyse(kernel), {})


class _Estimate:
    """Errs low. What it misses is counted once LLVM has unrolled it."""

    def __init__(
        self,
        kernel: Function,
        trips: dict[str, Trips],
        held: Collection[Instruction],
        limits: Limits,
    ) -> None:
        self._blocks = {block.label: block.instructions for block in kernel.blocks}
        self._trips, self._held, self._limits = trips, held, limits
        self._start = kernel.location or Location("", 0)

    def operations(self, flow: Flow, unrolled: dict[str, int]) -> int:
        """Of one pass through a region. `unrolled` has the trips of such loops around it."""
        code = (i for node in flow.nodes if node not in flow.loops for i in self._blocks[node])
        work = sum(i.opcode in _WORK and not i.callee.startswith("llvm.lifetime") for i in code)
        total = max(work - _COUNTING, 1)
        for loop in flow.loops.values():
            closing = self._blocks[loop.repeats[0][1][0]][-1]
            copies, whole = self._copies(loop, closing, unrolled)
            inside = unrolled | {loop.header: copies} if whole else unrolled
            total += copies * self.operations(loop, inside)
            if total > self._limits.operations and copies > 1:
                place = (closing.loop and closing.loop.location) or self._start
                what = f"unrolling this loop {copies:,} times gives about {total:,} operations"
                raise too_many_operations(self._limits, place, what)
        return total

    def _copies(
        self, loop: Flow, closing: Instruction, unrolled: dict[str, int]
    ) -> tuple[int, bool]:
        """Of a loop's body, and whether no loop is left."""
        asked = closing.loop.properties if closing.loop and closing not in self._held else {}
        factor, trips = asked.get("llvm.loop.unroll.count"), self._trips.get(loop.header)
        if trips is None or not trips.follows <= unrolled.keys():
            return factor or 1, False
        # A count that follows an outer counter is taken to rise evenly with it.
        count = min([trips.most, *(max(unrolled[outer] // 2, 1) for outer in trips.follows)])
        if "llvm.loop.unroll.full" in asked or (factor or 0) >= trips.most:
            return count, True
        return min(factor or 1, count), False
