"""Finds the loops that wait by polling a channel or by spinning on a volatile load or an atomic.

Each iteration of such a loop shows the watchdog the variables that steer it. If they repeat, the
loop is only waiting. A loop that counts its way to an end never repeats, and a counter that steers
nothing, such as a timer, does not hide the repetition.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ndpipe.frontend.llvm import Space
from ndpipe_model.kernel.flat import UNKNOWN, Access, Kernel, Operand, Operation, Site, Transfer
from ndpipe_model.kernel.flow import Flow, Loop

_POLL_STEPS = 80

_Place = tuple[Space, int | None]
"""A region, or with None any region of that address space."""


@dataclass(frozen=True, eq=False)
class Poll:
    spin: Site | None
    """The volatile load or atomic, if the loop polls no channel."""
    scans: bool
    """Its volatile loads move through memory, so it may well be working."""


def mark_polls(kernel: Kernel, flow: Flow) -> None:
    marks: list[tuple[Loop, Operation]] = []
    states: dict[Loop, list[str]] = {}
    for loop in flow.loops.values():
        if poll := _classify(flow, loop):
            # Whether it is entered again, and how, is up to the loops around it.
            outermost = flow.around(flow.blocks[loop.latch])[-1]
            if outermost not in states:
                states[outermost] = sorted(
                    {o.result or "" for o in _steering(flow, outermost)} - {""}
                )
            marks.append((loop, kernel.service("poll", poll, (*states[outermost],), _POLL_STEPS)))
    for loop, mark in marks:
        flow.blocks[loop.latch].operations.append(mark)


def _classify(flow: Flow, loop: Loop) -> Poll | None:
    operations = flow.operations(loop)
    if any(isinstance(each.subject, Transfer) and not each.subject.blocking for each in operations):
        return Poll(None, scans=False)
    if not (_volatile_loads(operations) and (loads := _volatile_loads(_steering(flow, loop)))):
        return None
    # Only a variable that is also set before the loop can carry a value round it.
    earlier = {each.result for block in flow.blocks[: loop.head] for each in block.operations}
    for load in loads:
        makers = causes(operations, [load.address])
        if not any(each.result in earlier for each in makers if each.result):
            return Poll(load.site, scans=False)
    return Poll(loads[0].site, scans=True)


def _volatile_loads(operations: Iterable[Operation]) -> list[Access]:
    return [
        access
        for operation in operations
        for access in operation.accesses
        if access.site.volatile and not access.site.writes and access.site.space != Space.PRIVATE
    ]


def _steering(flow: Flow, loop: Loop) -> list[Operation]:
    return causes(flow.operations(loop), [block.condition for block in flow.body(loop)])


def causes(
    operations: Sequence[Operation],
    values: Iterable[Operand | None],
    through: Collection[Space] = Space,
) -> list[Operation]:
    """The operations that `values` may depend on, through variables and those address spaces."""
    needed = {value for value in values if isinstance(value, str)}
    read: set[_Place] = set()
    found: set[Operation] = set()
    count = -1
    while count != len(found):
        count = len(found)
        for operation in reversed(operations):
            written = [_place(each) for each in operation.accesses if each.site.writes]
            if operation.result in needed or any(_overlap(a, b) for a in written for b in read):
                found.add(operation)
                needed.update(each for each in operation.operands if isinstance(each, str))
                read.update(
                    _place(each)
                    for each in operation.accesses
                    if not each.site.writes and each.site.space in through
                )
    return [operation for operation in operations if operation in found]


def _place(access: Access) -> _Place:
    region = access.region
    return access.site.space, region if isinstance(region, int) and region != UNKNOWN else None


def _overlap(a: _Place, b: _Place) -> bool:
    return a[0] == b[0] and (a[1] is None or b[1] is None or a[1] == b[1])
