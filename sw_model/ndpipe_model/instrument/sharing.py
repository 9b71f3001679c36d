"""Makes a kernel show `races` its accesses to local and global memory, and what each is for.

A *signal* is an atomic or a volatile load whose value decides a branch: the way in which a lock is
taken, or a flag awaited. It *acquires*, as a channel read does. Every atomic, volatile store and
channel write *releases*.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ndpipe.frontend.llvm import Space
from ndpipe_model.instrument.polling import causes
from ndpipe_model.kernel.flat import QUERY, Access, Kernel, Operand, Operation, Site, Transfer
from ndpipe_model.kernel.flow import Flow

_SHARED = (Space.GLOBAL, Space.LOCAL)
_WRAPPING = ("urem", "srem", "and")


@dataclass(frozen=True, eq=False)
class Shared:
    """One access to memory that other work-items may use too."""

    number: int
    site: Site
    operation: Operation
    address: Operand
    steers: bool
    """What it reads decides a branch."""
    guesses: bool
    """What it reads is compared by a `cmpxchg`, which puts a stale value right."""

    @cached_property
    def kind(self) -> Literal["read", "write", "atomic"]:
        return "atomic" if self.site.atomic else "write" if self.site.writes else "read"

    @property
    def signals(self) -> bool:
        return self.steers and self.site.volatile

    def tolerates(self, other: Shared) -> bool:
        """Whether this is meant to meet the other with nothing between them."""
        if self.signals and other.site.volatile:
            return True
        return (self.kind, other.kind) == ("read", "atomic") and (
            self.site.volatile or self.guesses
        )


def show_sharing(kernel: Kernel, flow: Flow) -> list[Shared]:
    operations = [operation for block in flow.blocks for operation in block.operations]
    steering = _inputs(operations, (block.condition for block in flow.blocks))
    exchanges = (each for each in operations if getattr(each.subject, "atomic", "") == "cmpxchg")
    compared = _inputs(operations, (each.operands[2] for each in exchanges))
    shared: list[Shared] = []
    shown: dict[Operation, list[Operation]] = {each: [] for each in operations}
    for operation in operations:
        for access in _accesses(operation):
            steers, guesses = operation.result in steering, operation.result in compared
            shared.append(
                Shared(len(shared), access.site, operation, access.address, steers, guesses)
            )
            written = operation.operands[2 : 4 if operation.effect == "copy" else 3]
            operands = (*access[1:], *(written if shared[-1].kind == "write" else ()))
            share = kernel.checking("share", shared[-1], *operands)
            shown[operation].append(replace(share, lone=f"lone_{share.code}"))
    orders = _orders(operations, shared)
    for block in flow.blocks:
        operations, block.operations = block.operations, []
        for operation in operations:
            block.operations += [*shown[operation], operation]
            if operation in orders:
                block.operations.append(kernel.checking("synchronise", orders[operation]))
    return shared


def wraps_an_id(flow: Flow, shared: Shared) -> bool:
    """Whether an address is made from something like `id % N`."""
    operations = [each for block in flow.blocks for each in block.operations if not each.effect]
    return any(
        cause.code.startswith(QUERY)
        for step in causes(operations, [shared.address])
        if step.opcode in _WRAPPING
        for cause in causes(operations, step.operands)
    )


def _accesses(operation: Operation) -> list[Access]:
    accesses = operation.accesses[-1:] if operation.effect == "atomic" else operation.accesses
    return [access for access in accesses if access.site.space in _SHARED]


def _inputs(operations: Sequence[Operation], values: Iterable[Operand | None]) -> set[Operand]:
    """The variables that values are made from, also by way of private and local memory."""
    wanted = {value for value in values if value is not None}
    found = causes(operations, wanted, through=(Space.PRIVATE, Space.LOCAL))
    return wanted.union(*(operation.operands for operation in found))


def _orders(
    operations: Sequence[Operation], shared: Sequence[Shared]
) -> dict[Operation, tuple[bool, bool]]:
    """Whether an operation releases, and whether it acquires. One is nothing without the other."""
    orders = {
        each.operation: (each.site.writes, each.signals)
        for each in shared
        if each.site.volatile and (each.site.writes or each.signals)
    }
    for operation in operations:
        if isinstance(transfer := operation.subject, Transfer):
            orders[operation] = transfer.writes, not transfer.writes
    return orders if shared and all(map(any, zip(*orders.values(), strict=True))) else {}
