"""Which results of a run may depend on a chosen operation, or on the order of its work-items.

`--check` asks when the hardware and the model differ. The answer ignores the order of operations
and takes each variable or buffer as a whole, so it may name too much but misses nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from ndpipe.frontend.llvm import Space
from ndpipe.frontend.program import Channel
from ndpipe_model.codegen.code import Code
from ndpipe_model.kernel.flat import (
    COPY,
    IN_BUFFERS,
    UNKNOWN,
    Block,
    Operand,
    Operation,
    Site,
    Transfer,
)
from ndpipe_model.kernel.flow import reverse_postorder
from ndpipe_model.machine.printing import Print

Node = Hashable
"""A buffer's address, a stream's ID, a channel or `Printed`; or a trace and something within it."""


@dataclass(frozen=True)
class Printed:
    kernel: str


@dataclass(frozen=True)
class Trace:
    """What is kept of a launch."""

    kernel: str
    code: Code
    regions: tuple[tuple[Space, int], ...]
    """The space and address of each."""
    pointers: tuple[tuple[str, int], ...]
    """Each input that holds a region, and that region."""
    contended: frozenset[int]
    passed: frozenset[tuple[int, Site]]
    """These two are as in `Races`."""


class Influence:
    """A graph that leads from each thing to those that it is made from."""

    def __init__(self, traces: Iterable[Trace], connect: Mapping[str, str]) -> None:
        self._connect = connect
        self._inputs: dict[Node, set[Node]] = defaultdict(set)
        self._launches = [_Launch(trace, self._channel) for trace in traces]
        for launch in self._launches:
            for result, inputs in launch.edges():
                self._inputs[result].update(inputs)

    def operations(self, place: Node) -> list[Operation]:
        causes = self._causes(place)
        return [
            operation
            for launch in self._launches
            for operation in launch.operations
            if (launch, operation) in causes
        ]

    def competition(self, place: Node) -> Site | None:
        """An access at which it matters to a place which work-item comes first."""
        causes = self._causes(place)
        sites = (site for each in self._launches for node, site in each.raced() if node in causes)
        return min(sites, key=lambda site: (not site.atomic, site.location), default=None)

    def _causes(self, place: Node) -> set[Node]:
        start = self._connect.get(place, place) if isinstance(place, str) else place
        return set(reverse_postorder(start, self._inputs.__getitem__))

    def _channel(self, channel: Channel) -> Node:
        return self._connect.get(channel.io, channel.io) if channel.io else channel


class _Launch:
    def __init__(self, trace: Trace, channel: Callable[[Channel], Node]) -> None:
        self._trace = trace
        self._channel = channel
        self._blocks = trace.code.flow.blocks
        self.operations = [each for block in self._blocks for each in block.own]

    def edges(self) -> Iterator[tuple[Node, Iterable[Node]]]:
        for block in self._blocks:
            for decided in self._decided_by(block):
                yield (self, decided), [(self, block), (self, block.condition)]
            for operation in block.own:
                step, (reads, writes) = (self, operation), self._places(operation)
                variables = ((self, each) for each in operation.operands if isinstance(each, str))
                inputs = [(self, block), *variables]
                if operation.effect == "atomic":
                    # Its result may depend on the order though the word that it updates does not.
                    yield from ((place, inputs) for place in writes)
                else:
                    yield from ((place, [step]) for place in writes)
                yield step, [*inputs, *reads]
                if operation.result:
                    yield (self, operation.result), [step]

    def raced(self) -> Iterator[tuple[Node, Site]]:
        """What depends directly on the order of the work-items, and the access that makes it so."""
        for address, site in self._trace.passed:
            yield self._memory(site.space, address), site
        kinds: dict[Node, set[str]] = defaultdict(set)
        for operation in self.operations:
            if operation.effect == "atomic":
                site, _, region, _ = operation.accesses[-1]
                for address in self._trace.contended & self._addresses(site, region):
                    place = self._memory(site.space, address)
                    kinds[place].add(site.atomic)
                    yield (self, operation), site
                    if len(kinds[place]) > 1 or site.atomic.endswith("xchg"):
                        yield place, site

    def _places(self, operation: Operation) -> tuple[list[Node], list[Node]]:
        """What an operation reads and what it writes."""
        reads, writes = places = list[Node](), list[Node]()
        touched = [(access.site, access.region) for access in operation.accesses]
        if isinstance(transfer := operation.subject, Transfer):
            touched.append((transfer.element, operation.operands[3]))
            channels, handles = (
                self._trace.code.kernel.channels,
                self._regions(operation.operands[1]),
            )
            used = (each for at, each in channels.items() if handles & {at, UNKNOWN})
            places[transfer.writes].extend(map(self._channel, used))
        elif isinstance(operation.subject, Print):
            writes.append(Printed(self._trace.kernel))
        for site, region in touched:
            addresses = self._addresses(site, region)
            places[site.writes].extend(self._memory(site.space, each) for each in addresses)
        return reads, writes

    def _memory(self, space: Space, address: int) -> Node:
        return address if space in IN_BUFFERS else (self, "memory", address)

    def _addresses(self, site: Site, region: Operand) -> set[int]:
        regions, numbers = self._trace.regions, self._regions(region)
        if UNKNOWN in numbers:
            spaces: Collection[Space] = IN_BUFFERS if site.space in IN_BUFFERS else (site.space,)
            return {address for space, address in regions if space in spaces}
        return {regions[number][1] for number in numbers}

    def _regions(self, region: Operand) -> set[int]:
        reached = reverse_postorder(region, self._assignments.__getitem__)
        return {each for each in reached if isinstance(each, int)}

    @cached_property
    def _assignments(self) -> dict[Operand, list[Operand]]:
        """A region is only ever copied or selected."""
        values: dict[Operand, list[Operand]] = defaultdict(list)
        for name, region in self._trace.pointers:
            values[name].append(region)
        for operation in self.operations:
            if operation.result:
                values[operation.result] += operation.operands[operation.code != COPY :]
        return values

    def _decided_by(self, block: Block) -> list[Block]:
        """The blocks between a branch and the place where its ways are sure to meet."""
        if len(block.targets) < 2:
            return []
        joins = self._unavoidable[block] - {block}
        found = reverse_postorder(block, lambda b: [t for t in b.targets if t not in joins])
        return found if any(block in each.targets for each in found) else found[1:]

    @cached_property
    def _unavoidable(self) -> dict[Block, frozenset[Block]]:
        """Each block's post-dominators. One that cannot reach the kernel's end has none."""
        after: dict[Block, frozenset[Block]] = {}
        changed = True
        while changed:
            changed = False
            for block in reversed(self._blocks):
                known = [after[target] for target in block.targets if target in after]
                if known or not block.targets:
                    common = known[0].intersection(*known) if known else frozenset[Block]()
                    changed |= after.get(block) != common | {block}
                    after[block] = common | {block}
        return defaultdict(frozenset, after)
