"""Makes a kernel follow its uninitialised bits, for `uninitialised` to report where they arrive.

A variable that may hold any has two shadows: a *mask* of those bits, and an *origin* that says
where they were read. Private and local memory have a mask for each byte. Variables that are sure
to be set, which most are, cost nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from ndpipe.errors import Location
from ndpipe.frontend.llvm import Space
from ndpipe_model.kernel.flat import (
    COPY,
    Access,
    Block,
    Declaration,
    Kernel,
    Operand,
    Operation,
    Site,
    Transfer,
    call_code,
)
from ndpipe_model.kernel.flow import Flow
from ndpipe_model.numerics.words import mask

ADDRESS_BITS = 40
"""An origin is a position in `Kernel.origins`, above this many bits of the address read."""
TRACKED = (Space.PRIVATE, Space.LOCAL)
_PREFIX = "unset_"

_MOVE_BITS = frozenset(
    {"and", "or", "xor", "shl", "lshr", "ashr", "trunc", "zext", "sext", "bitcast", "select"}
    | {"extractelement", "insertelement", "bitselect", "shuffle", "shuffle2", "rotate", "upsample"}
)
_CARRY_UPWARDS = frozenset({"add", "sub", "mul"})


@dataclass(frozen=True, eq=False)
class Sink:
    """A place that no uninitialised value may reach."""

    location: Location
    what: str


def is_shadow(name: Operand | None) -> bool:
    return isinstance(name, str) and name.startswith(_PREFIX)


def follow_unset(kernel: Kernel, flow: Flow) -> None:
    doubtful: dict[Block, set[Operand]] = {block: set() for block in flow.blocks}
    changed = True
    while changed:
        changed = False
        for block in flow.blocks:
            names = set(doubtful[block])
            for operation in block.operations:
                _step(names, operation)
            for target in block.targets:
                changed |= not names <= doubtful[target]
                doubtful[target] |= names
    crossing = set[Operand]().union(*doubtful.values())
    for block in flow.blocks:
        block.operations = list(_Shadows(kernel, doubtful[block], crossing).of(block))


def _step(doubtful: set[Operand], operation: Operation) -> None:
    """Takes the variables that may hold unset bits past an operation."""
    if operation.result is None:
        return
    if operation.effect:
        unset = any(access.site.space in TRACKED for access in operation.accesses)
    else:
        unset = isinstance(operation.subject, Declaration)
        unset |= not doubtful.isdisjoint(operation.operands)
    (doubtful.add if unset else doubtful.discard)(operation.result)


class _Shadows:
    """Adds the operations on shadows to one block."""

    def __init__(self, kernel: Kernel, doubtful: set[Operand], crossing: set[Operand]) -> None:
        self._kernel = kernel
        self._doubtful = doubtful
        self._crossing = crossing
        """The variables whose masks some block takes from another."""

    def of(self, block: Block) -> Iterator[Operation]:
        for operation in block.operations:
            if operation.effect:
                yield from self._before(operation)
                yield operation
                yield from self._after(operation)
            else:
                yield from self._computed(operation)
                yield operation
            _step(self._doubtful, operation)
            if (result := operation.result) in self._crossing and result not in self._doubtful:
                yield _check(_mask(result), COPY, 0)
        if block.condition is not None and block.location:
            yield from self._sink(block.decided or block.location, "a branch", block.condition)

    def _computed(self, operation: Operation) -> Iterator[Operation]:
        result, operands = operation.result, operation.operands
        if isinstance(declaration := operation.subject, Declaration):
            yield _check(_mask(result), COPY, mask(declaration.bits))
            yield _check(_origin(result), COPY, self._new_origin(declaration))
        if not (unset := [each for each in dict.fromkeys(operands) if each in self._doubtful]):
            return
        yield self._blame(result, unset)
        masks = [_mask(each) for each in unset]
        if operation.code == COPY:
            yield _check(_mask(result), COPY, *masks)
        elif operation.opcode in _MOVE_BITS | _CARRY_UPWARDS:
            names = [f"x{at}" for at in range(len(operands))]
            function = f"lambda {', '.join(names)}: {operation.code.format(*names)}"
            carries, count = operation.opcode in _CARRY_UPWARDS, len(operands)
            code = call_code("vary", 2 * count, function, str(carries))
            lone = f"{_any(range(count, 2 * count))} and {code}"
            yield _check(_mask(result), code, *operands, *map(self._mask_of, operands), lone=lone)
        else:
            yield _spread(_mask(result), masks)

    def _blame(self, result: str | None, unset: Sequence[Operand]) -> Operation:
        if len(unset) == 1:
            return _check(_origin(result), COPY, _origin(unset[0]))
        pairs = [name for each in unset for name in (_mask(each), _origin(each))]
        lone = " or ".join(f"{{{at}}} and {{{at + 1}}}" for at in range(0, len(pairs), 2))
        return _check(_origin(result), call_code("blame", len(pairs)), *pairs, lone=lone)

    def _before(self, operation: Operation) -> Iterator[Operation]:
        """What leaves the work-item, or picks a place, must be set."""
        if isinstance(transfer := operation.subject, Transfer):
            yield from self._sink(
                transfer.location, "the choice of a channel", operation.operands[0]
            )
            if transfer.writes:
                yield self._leave(_element(operation), "a channel")
        if not (accesses := operation.accesses):
            return
        site = accesses[-1].site
        for operand in dict.fromkeys(
            part for each in accesses for part in (each.address, each.size)
        ):
            yield from self._sink(site.location, "an address", operand)
        if site.writes and site.space not in TRACKED:
            if operation.effect != "copy":
                for operand in operation.operands[2 : 3 if operation.effect == "fill" else None]:
                    yield from self._sink(site.location, "a store to global memory", operand)
            elif accesses[0].site.space in TRACKED:
                yield self._leave(accesses[0], "a store to global memory")

    def _after(self, operation: Operation) -> Iterator[Operation]:
        """Repeats an access on the masks."""
        if isinstance(transfer := operation.subject, Transfer) and not transfer.writes:
            site, *place = _element(operation)
            yield self._on_masks("fill", replace(site, size=0), *place[:2], 0, site.size)
        accesses, operands = operation.accesses, operation.operands
        if not accesses or accesses[-1].site.space not in TRACKED:
            return
        site, place = accesses[-1].site, operands[:2]
        if operation.result:
            yield from self._load(operation.result, accesses[0])
        match operation.effect:
            case "store":
                yield from self._store(site, place, self._mask_of(operands[2]))
            case "atomic" if site.atomic == "xchg":
                yield from self._store(site, place, self._mask_of(operands[2]))
            case "atomic" if masks := [_mask(x) for x in operands[2:] if x in self._doubtful]:
                yield self._kernel.checking("spoil", site, *place, *masks)
            case "fill" if operands[2] in self._doubtful:
                yield _check(f"{_PREFIX}byte", "{0} & 255", _mask(operands[2]))
                yield self._on_masks("fill", site, *place, f"{_PREFIX}byte", operands[3])
            case "fill":
                yield self._on_masks("fill", site, *place, 255 * site.declares, operands[3])
            case "copy":
                yield self._on_masks("copy", operation.subject, *operands)
            case _:
                pass

    def _load(self, result: str, access: Access) -> Iterator[Operation]:
        site, address, region, _ = access
        yield replace(self._on_masks("load", site, address, region), result=_mask(result))
        operands = _mask(result), address, self._new_origin(site)
        lone = f"{{0}} and {{1}} & {mask(ADDRESS_BITS)} | {{2}}"
        yield _check(_origin(result), call_code("origin", 3), *operands, lone=lone)

    def _store(self, site: Site, place: Sequence[Operand], bits: Operand) -> Iterator[Operation]:
        if bits:
            yield _check(f"{_PREFIX}stored", f"{{0}} & {mask(8 * site.size)}", bits)
        yield self._on_masks("store", site, *place, bits and f"{_PREFIX}stored")

    def _sink(self, location: Location, what: str, value: Operand) -> Iterator[Operation]:
        if value in self._doubtful:
            call = self._kernel.checking(
                "arrive", Sink(location, what), _mask(value), _origin(value)
            )
            yield replace(call, lone=f"{{0}} and {call.code}")

    def _leave(self, source: Access, what: str) -> Operation:
        return self._kernel.checking(
            "leave", (source.site, Sink(source.site.location, what)), *source[1:]
        )

    def _on_masks(self, effect: str, subject: object, *operands: Operand) -> Operation:
        call = self._kernel.checking(effect, subject, *operands)
        return replace(call, code=f"mask_{call.code}")

    def _mask_of(self, value: Operand) -> Operand:
        return _mask(value) if value in self._doubtful else 0

    def _new_origin(self, source: Site | Declaration) -> int:
        self._kernel.origins.append(source)
        return len(self._kernel.origins) << ADDRESS_BITS


def _element(transfer: Operation) -> Access:
    site = cast(Transfer, transfer.subject).element
    return Access(site, transfer.operands[2], transfer.operands[3], site.size)


def _spread(result: str, masks: Sequence[str]) -> Operation:
    lone = f"{_any(range(len(masks)))} and {mask(64)}"
    return _check(result, call_code("spread", len(masks)), *masks, lone=lone)


def _any(slots: range) -> str:
    return f"({' or '.join(f'{{{at}}}' for at in slots)})"


def _check(result: str, code: str, *operands: Operand, lone: str = "") -> Operation:
    return Operation(result, code, operands, steps=0, checks=True, lone=lone)


def _mask(variable: Operand | None) -> str:
    return f"{_PREFIX}{variable}"


def _origin(variable: Operand | None) -> str:
    return f"{_PREFIX}{variable}_origin"
