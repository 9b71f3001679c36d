"""Picks out, in LLVM's IR, the long unrolled loops that look like shifts or fills.

This is only a guess. A wrong one costs build time, as the region IR has the last word.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ndpipe.frontend.llvm import Function, Instruction, Local, PointerType, Space
from ndpipe.passes.llvm.flow import Flow, analyse
from ndpipe.passes.llvm.prepare import FLOAT_PREFIX
from ndpipe.passes.llvm.trips import Trips

SHORTEST_HELD = 32
"""Unrolling fewer iterations than this is quick, and would leave no run worth a ring."""
_HARMLESS_CALLS = (FLOAT_PREFIX, "llvm.")
_WRITES = ("llvm.memcpy", "llvm.memset")
_PASS_ON = ("phi", "select", "shufflevector", "bitcast", "trunc", "zext", "freeze")


def find_candidates(function: Function, trips: Mapping[str, Trips]) -> Iterator[Instruction]:
    """The closing branch of each. In a nest, the longest loop is taken for the shift."""
    blocks = {block.label: block.instructions for block in function.blocks}
    if any(code[-1].loop for code in blocks.values()):
        yield from _Nests(blocks, trips).search(analyse(function))


class _Nests:
    def __init__(self, blocks: dict[str, list[Instruction]], trips: Mapping[str, Trips]) -> None:
        self._blocks = blocks
        self._known_trips = trips
        self._order = {label: k for k, label in enumerate(blocks)}

    def search(self, flow: Flow) -> Iterator[Instruction]:
        for loop in flow.loops.values():
            trips = [self._trips(nested) for nested in _nest(loop)]
            longest = trips[0] >= SHORTEST_HELD and all(trips[0] > t for t in trips[1:])
            if longest and all(map(self._unrolled, _nest(loop))) and self._only_copies(loop):
                yield self._closing(loop)
            else:
                yield from self.search(loop)

    def _closing(self, loop: Flow) -> Instruction:
        return self._blocks[loop.repeats[0][1][0]][-1]

    def _unrolled(self, loop: Flow) -> bool:
        hints = self._closing(loop).loop
        if len(loop.repeats) > 1 or hints is None or hints.location is None:
            return False
        factor = hints.properties.get("llvm.loop.unroll.count") or 0
        return "llvm.loop.unroll.full" in hints.properties or factor >= self._trips(loop)

    def _trips(self, loop: Flow) -> float:
        """Endless if the bounds wait for an outer loop to be unrolled."""
        trips = self._known_trips.get(loop.header)
        return trips.most if trips and not trips.follows else math.inf

    def _only_copies(self, loop: Flow) -> bool:
        labels = sorted(loop.blocks, key=self._order.__getitem__)
        code = [i for label in labels for i in self._blocks[label]]
        writes = [i for i in code if i.opcode == "store" or i.callee.startswith(_WRITES)]
        targets = [i.operands[i.opcode == "store"] for i in writes]
        if any(i.opcode == "call" and not i.callee.startswith(_HARMLESS_CALLS) for i in code):
            return False
        if not writes or any(target.type != PointerType(Space.PRIVATE) for target in targets):
            return False
        computed = {i.name for i in self._blocks[loop.header] if i.opcode == "phi"}
        copied: set[str] = set()
        for instruction in code:
            names = {value.name for value in instruction.operands if isinstance(value, Local)}
            if instruction.opcode == "load" and names & computed:
                private = instruction.operands[0].type == PointerType(Space.PRIVATE)
                (copied if private else computed).add(instruction.name)
            elif names & computed or (names & copied and instruction.opcode not in _PASS_ON):
                computed.add(instruction.name)
            elif names & copied:
                copied.add(instruction.name)
        stored = (i.operands[0] for i in writes if i.opcode == "store")
        return not any(isinstance(value, Local) and value.name in computed for value in stored)


def _nest(loop: Flow) -> Iterator[Flow]:
    yield loop
    for inner in loop.loops.values():
        yield from _nest(inner)
