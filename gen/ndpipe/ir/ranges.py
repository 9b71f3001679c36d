"""The bits of each value that can vary, and the bits that anything looks at, across loops."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from ndpipe.ir.bits import Known, known_bits, low_mask, trailing_ones, wired_from
from ndpipe.ir.ops import EFFECTS, WIRING, Kernel, Kind, Loop, Op, conjuncts, walk

_PATIENCE = 3
"""A counter loses one known bit a round. After this many rounds it loses all its high ones."""


def find_known(kernel: Kernel) -> dict[Op, Known]:
    """Assumes that each carried value stays as it starts, then gives up what its loop changes."""
    ops = list(walk(kernel.body))
    loops: list[Loop] = [op.detail for op in ops if op.kind is Kind.LOOP]
    bounded = {c: c.mask & ~_reach(loop, c) for loop in loops for c in loop.next}
    known: dict[Op, Known] = {}
    later: dict[Op, Known] = defaultdict(lambda: (-1, -1))
    setbacks = Counter[Op]()
    while True:
        for op in ops:
            if op.kind is Kind.CARRIED:
                (zeros, ones), (still_zeros, still_ones) = known[op.args[0]], later[op]
                known[op] = zeros & still_zeros | bounded[op], ones & still_ones
            else:
                known[op] = known_bits(op, [known[arg] for arg in op.args])
        settled = True
        for carried, value in (pair for loop in loops for pair in loop.next.items()):
            zeros, ones = known[carried]
            kept = zeros & (known[value][0] | bounded[carried]), ones & known[value][1]
            if kept != (zeros, ones):
                settled = False
                setbacks[carried] += 1
                low = low_mask(trailing_ones(kept[0] | kept[1]))
                trust = [-1, low, 0][min(setbacks[carried] // _PATIENCE, 2)]
                later[carried] = kept[0] & trust, kept[1] & trust
        if settled:
            return known


def _reach(loop: Loop, carried: Op) -> int:
    """The low bits that a counter needs, if the loop goes on only while it is below a bound."""
    start, following = carried.args[0], loop.next[carried]
    for test in conjuncts(loop.again):
        if test.kind in (Kind.ULT, Kind.SLT) and test.args[0] is following:
            most = max(start.most, test.args[1].most - 1)
            counts_up = following.kind is Kind.ADD and following.args[0] is carried
            never_negative = counts_up and most + following.args[1].most <= carried.mask >> 1
            if test.kind is Kind.ULT or never_negative:
                return low_mask(most.bit_length())
    return carried.mask


def find_used(kernel: Kernel) -> dict[Op, int]:
    used: dict[Op, int] = defaultdict(int)
    following: dict[Op, Op] = {}
    pending: list[tuple[Op, int]] = []
    for op in walk(kernel.body):
        if op.kind is Kind.LOOP:
            following |= op.detail.next
            pending.append((op.detail.again, 1))
        if op.kind in EFFECTS:
            pending += [(arg, arg.mask) for arg in op.args]
    while pending:
        op, mask = pending.pop()
        if mask & ~used[op]:
            used[op] |= mask
            pending += _needs(op, used[op])
            if op.kind is Kind.CARRIED:
                pending.append((following[op], used[op]))
    return used


def _needs(op: Op, mask: int) -> Iterator[tuple[Op, int]]:
    """The bits of each argument that the bits in `mask` depend on."""
    if op.kind in WIRING:
        yield from wired_from(op, mask)
        return
    up_to = low_mask(mask.bit_length())
    match op.kind:
        case Kind.AND | Kind.OR | Kind.XOR | Kind.CARRIED | Kind.RESULT:
            masks = [mask, mask]
        case Kind.SELECT:
            masks = [1, mask, mask]
        case Kind.ADD | Kind.SUB | Kind.MUL:
            masks = [up_to, up_to]
        case Kind.SHL:
            masks = [up_to, -1]
        case _:
            masks = [-1] * len(op.args)
    yield from ((arg, bits & arg.mask) for arg, bits in zip(op.args, masks, strict=False))
