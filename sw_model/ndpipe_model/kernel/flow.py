"""Orders a kernel's blocks so that work-items that part meet again as early as they can.

The earliest block that has work-items waiting always runs next. Every jump goes forwards, except
from a loop's latch, an empty block at its end, to its head. So both arms of a branch run before
their join, an iteration ends before the next starts, and a loop empties before what follows it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from ndpipe.errors import Location
from ndpipe_model.kernel.flat import COPY, Block, Operand, Operation

Node = TypeVar("Node", bound=Hashable)


@dataclass(frozen=True)
class Loop:
    """The blocks numbered `head` to `latch`. A `goto` may enter at any of them."""

    head: int
    latch: int
    location: Location


class Flow:
    """The blocks that `entry` leads to, tidied and in order.

    `instrument` may add operations to them, once the loops are known.
    """

    def __init__(self, entry: Block, instrument: Callable[[Flow], None]) -> None:
        self.blocks: list[Block] = []
        self.loops: dict[int, Loop] = {}
        """By latch, inner loops first."""
        _join_chains(entry)
        self._place(entry, set(reverse_postorder(entry, lambda block: block.targets)))
        self.numbers = {block: number for number, block in enumerate(self.blocks)}
        self.live: dict[Block, frozenset[str]] = defaultdict(frozenset)
        """The variables whose values matter on entry to each block."""
        for block in self.blocks:
            _forward_copies(block)
        instrument(self)
        self._drop_dead_operations()

    def body(self, loop: Loop) -> list[Block]:
        return self.blocks[loop.head : loop.latch + 1]

    def operations(self, loop: Loop) -> list[Operation]:
        return [operation for block in self.body(loop) for operation in block.operations]

    def around(self, block: Block) -> list[Loop]:
        """The loops that hold a block, the innermost first."""
        number = self.numbers[block]
        return [loop for loop in self.loops.values() if loop.head <= number <= loop.latch]

    def before(self, loop: Loop) -> list[Block]:
        """The blocks from which a loop may be entered."""
        body = set(self.body(loop))
        return [block for block in self.blocks[: loop.head] if body.intersection(block.targets)]

    def live_after(self, block: Block) -> frozenset[str]:
        return frozenset[str]().union(*(self.live[target] for target in block.targets))

    def _place(self, head: Block, blocks: set[Block]) -> None:
        """Appends `blocks`, none of which jumps to `head`."""
        order = reverse_postorder(head, lambda block: [b for b in block.targets if b in blocks])
        sources: dict[Block, list[Block]] = defaultdict(list)
        for block in order:
            for target in block.targets:
                sources[target].append(block)
        unplaced = set(order)
        # Kosaraju's algorithm: each search finds one strongly connected part, in topological order.
        for block in order:
            if block in unplaced:
                part = set(reverse_postorder(block, lambda b: unplaced.intersection(sources[b])))
                unplaced.difference_update(part)
                if closing := [source for source in sources[block] if source in part]:
                    self._place_loop(block, part, closing)
                else:
                    self.blocks.append(block)

    def _place_loop(self, head: Block, body: set[Block], closing: list[Block]) -> None:
        location = max(block.location for block in closing if block.location)
        start, latch = len(self.blocks), Block(targets=[head], location=location)
        for block in closing:
            block.targets = [latch if target is head else target for target in block.targets]
        self._place(head, body)
        self.loops[len(self.blocks)] = Loop(start, len(self.blocks), location)
        self.blocks.append(latch)

    def _drop_dead_operations(self) -> None:
        changed = True
        while changed:
            changed = False
            for block in reversed(self.blocks):
                live = self._needed(block)[1]
                changed |= live != self.live[block]
                self.live[block] = live
        for block in self.blocks:
            block.operations = self._needed(block)[0]

    def _needed(self, block: Block) -> tuple[list[Operation], frozenset[str]]:
        live: set[Operand | None] = {*self.live_after(block), block.condition} - {None}
        kept: list[Operation] = []
        for operation in reversed(block.operations):
            if operation.effect or operation.result in live:
                kept.append(operation)
                live.discard(operation.result)
                live.update(operation.operands)
        return kept[::-1], frozenset(name for name in live if isinstance(name, str))


def reverse_postorder(start: Node, successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """What `start` leads to, each node before its successors except around a cycle."""
    seen, finished = {start}, list[Node]()
    stack = [(start, list(successors(start)))]
    while stack:
        node, rest = stack[-1]
        if not rest:
            finished.append(node)
            stack.pop()
        elif (successor := rest.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(successors(successor))))
    return finished[::-1]


def _join_chains(entry: Block) -> None:
    """Appends to each block those that can only ever follow it."""
    blocks = reverse_postorder(entry, lambda block: block.targets)
    entries = Counter(target for block in blocks for target in block.targets)
    for block in blocks:
        while len(block.targets) == 1 and entries[tail := block.targets[0]] == 1:
            if tail.is_barrier:
                break
            block.operations += tail.operations
            block.targets, block.condition = tail.targets, tail.condition
            block.location, block.decided = tail.location, tail.decided
            block.declares |= tail.declares
            tail.targets = []


def _forward_copies(block: Block) -> None:
    """Makes operations read the original of a copy, which mostly leaves the copy dead."""
    originals: dict[Operand, Operand] = {}
    copies: dict[Operand, list[str]] = defaultdict(list)
    for operation in block.operations:
        operation.operands = tuple(originals.get(each, each) for each in operation.operands)
        if (result := operation.result) is None:
            continue
        for stale in (result, *copies.pop(result, ())):
            originals.pop(stale, None)
        if operation.code == COPY and (original := operation.operands[0]) != result:
            originals[result] = original
            copies[original].append(result)
