"""Addresses as sums: a constant, and multiples of values that are not looked into."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

from ndpipe.ir import Add, Concat, Constant, Mul, Op, SignExtend, Slice, Sub
from ndpipe.ir.bits import low_mask, signed, trailing_ones

_DEEPEST = 100
INDEX_BITS = 32
FARTHEST = 1 << INDEX_BITS - 2
"""Parts of an `int` index that are smaller than this cannot add up to a wrap."""


@dataclass(frozen=True)
class Linear:
    """`offset + sum(factor * value)` modulo a power of two, with each value taken as unsigned."""

    terms: frozenset[tuple[Op, int]]
    offset: int
    indices: frozenset[Op] = frozenset()
    """The values that are part of an `int` index into a wider address."""

    def alignment(self, most: int) -> int:
        """The largest power of two, up to `most`, that divides the sum of the terms."""
        shifts = (trailing_ones(~factor) + trailing_ones(op.zeros) for op, factor in self.terms)
        return min([most, *(1 << shift for shift in shifts)])


class Linearizer:
    def __init__(self, *, addresses: bool = False, opaque: Container[Op] = ()) -> None:
        """Among `addresses`, an `int` index is taken not to wrap from one access to another.

        It may wrap on the way, but accesses stay inside their buffer, which is not that long.
        Values that are `opaque` are not looked into.
        """
        self._addresses, self._opaque = addresses, opaque
        self._known: dict[tuple[Op, int], Linear] = {}

    def of(self, op: Op) -> Linear:
        return self._modulo(op, op.width, 0)

    def rejoined(self, op: Op) -> Linear:
        """The same, where narrowing has cut sums apart so that their low bits need no adder."""
        found = self.of(op)
        terms, offset = dict(found.terms), found.offset
        while pieces := next(_pieces(terms, op.width), None):
            factor, *_ = (terms.pop(piece) for piece in pieces)
            whole = self._modulo(pieces[0].x, op.width - trailing_ones(~factor), 0)
            offset += factor * whole.offset
            for value, times in whole.terms:
                terms[value] = (terms.get(value, 0) + factor * times) & op.mask
            terms = {value: times for value, times in terms.items() if times}
        return Linear(frozenset(terms.items()), offset & op.mask)

    def _modulo(self, op: Op, bits: int, depth: int) -> Linear:
        """The unsigned value of `op`, modulo `2**bits`."""
        if (op, bits) not in self._known:
            parts = _parts(op, bits) if depth < _DEEPEST and op not in self._opaque else None
            self._known[op, bits] = self._sum(op, parts, bits, depth)
        return self._known[op, bits]

    def _sum(self, op: Op, parts: list[tuple[Op, int]] | None, bits: int, depth: int) -> Linear:
        mask = low_mask(bits)
        if isinstance(op, Constant):
            return Linear(frozenset(), op.value & mask)
        if parts is None and self._addresses and isinstance(op, SignExtend):
            return self._index(op, bits, depth)
        if parts is None:
            return Linear(frozenset({(op, 1)}), 0)
        terms: dict[Op, int] = {}
        offset, indices = 0, frozenset[Op]()
        for part, factor in parts:
            if factor & mask:
                inner = self._modulo(part, bits - trailing_ones(~factor), depth + 1)
                offset += factor * inner.offset
                indices |= inner.indices
                for value, times in inner.terms:
                    terms[value] = (terms.get(value, 0) + factor * times) & mask
        return Linear(frozenset(term for term in terms.items() if term[1]), offset & mask, indices)

    def _index(self, op: SignExtend, bits: int, depth: int) -> Linear:
        index, mask = op.x, low_mask(bits)
        inner = self._modulo(index, index.width, depth + 1)
        offset = signed(inner.offset, index.width)
        terms = {value: signed(factor, index.width) for value, factor in inner.terms}
        small = all(abs(number) < FARTHEST for number in (offset, *terms.values()))
        if index.width != INDEX_BITS or bits > op.width or not small:
            return Linear(frozenset({(op, 1)}), 0)
        wide = frozenset((value, factor & mask) for value, factor in terms.items())
        return Linear(wide, offset & mask, frozenset(terms))


def _pieces(terms: dict[Op, int], bits: int) -> Iterator[list[Slice]]:
    """Sets of terms that add up to a multiple of one value, modulo `2**bits`."""
    slices = {(op.x, op.start): op for op in terms if isinstance(op, Slice)}
    for low in (op for op in slices.values() if not op.start):
        pieces, end = [low], low.width
        while (op := slices.get((low.x, end))) and terms[op] == terms[low] << end & low_mask(bits):
            pieces, end = [*pieces, op], end + op.width
        if end >= min(low.x.width, bits - trailing_ones(~terms[low])):
            yield pieces


def _parts(op: Op, bits: int) -> list[tuple[Op, int]] | None:
    """`op` as a weighted sum of its operands, where no wrap-around can show in the low `bits`."""
    wraps_unseen = bits <= op.width
    match op:
        case Concat():
            return [(part, 1 << start) for part, start in op.placed]
        case Slice(start=0) if wraps_unseen or op.x.most <= op.mask:
            return [(op.x, 1)]
        case SignExtend() if bits <= op.x.width:
            return [(op.x, 1)]
        case Add() if wraps_unseen or op.a.most + op.b.most <= op.mask:
            return [(op.a, 1), (op.b, 1)]
        case Sub() if wraps_unseen:
            return [(op.a, 1), (op.b, -1)]
        case Mul(signed=(False, False)):
            a, b = (op.a, op.b) if op.a.constant is None else (op.b, op.a)
            if b.constant is not None and (wraps_unseen or a.most * b.constant <= op.mask):
                return [(a, b.constant)]
            return None
        case _:
            return None
