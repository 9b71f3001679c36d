"""Addresses as sums: a constant, and multiples of values that are not looked into."""

from __future__ import annotations

from dataclasses import dataclass

from ndpipe.ir.bits import low_mask, trailing_ones
from ndpipe.ir.ops import Kind, Op

_DEEPEST = 100


@dataclass(frozen=True)
class Linear:
    """`offset + sum(factor * value)` modulo a power of two, with each value taken as unsigned."""

    terms: frozenset[tuple[Op, int]]
    offset: int

    def alignment(self, most: int) -> int:
        """The largest power of two, up to `most`, that divides the sum of the terms."""
        shifts = (trailing_ones(~factor) + trailing_ones(op.zeros) for op, factor in self.terms)
        return min([most, *(1 << shift for shift in shifts)])


class Linearizer:
    def __init__(self) -> None:
        self._known: dict[tuple[Op, int], Linear] = {}

    def of(self, op: Op) -> Linear:
        return self._modulo(op, op.width, 0)

    def _modulo(self, op: Op, bits: int, depth: int) -> Linear:
        """The unsigned value of `op`, modulo `2**bits`."""
        if (op, bits) not in self._known:
            parts = _parts(op, bits) if depth < _DEEPEST else None
            self._known[op, bits] = self._sum(op, parts, bits, depth)
        return self._known[op, bits]

    def _sum(self, op: Op, parts: list[tuple[Op, int]] | None, bits: int, depth: int) -> Linear:
        mask = low_mask(bits)
        if op.kind is Kind.CONST:
            return Linear(frozenset(), op.detail & mask)
        if parts is None:
            return Linear(frozenset({(op, 1)}), 0)
        terms: dict[Op, int] = {}
        offset = 0
        for part, factor in parts:
            if factor & mask:
                inner = self._modulo(part, bits - trailing_ones(~factor), depth + 1)
                offset += factor * inner.offset
                for value, times in inner.terms:
                    terms[value] = (terms.get(value, 0) + factor * times) & mask
        return Linear(frozenset(term for term in terms.items() if term[1]), offset & mask)


def _parts(op: Op, bits: int) -> list[tuple[Op, int]] | None:
    """`op` as a weighted sum of its arguments, where no wrap-around can show in the low `bits`."""
    wraps_unseen = bits <= op.width
    match op.kind:
        case Kind.CONCAT:
            parts: list[tuple[Op, int]] = []
            start = 0
            for part in op.args:
                parts.append((part, 1 << start))
                start += part.width
            return parts
        case Kind.SLICE if op.detail == 0 and (wraps_unseen or op.args[0].most <= op.mask):
            return [(op.args[0], 1)]
        case Kind.SEXT if bits <= op.args[0].width:
            return [(op.args[0], 1)]
        case Kind.ADD if wraps_unseen or op.args[0].most + op.args[1].most <= op.mask:
            return [(op.args[0], 1), (op.args[1], 1)]
        case Kind.SUB if wraps_unseen:
            return [(op.args[0], 1), (op.args[1], -1)]
        case Kind.MUL if op.detail == (False, False):
            a, b = op.args if op.args[0].constant is None else op.args[::-1]
            if b.constant is not None and (wraps_unseen or a.most * b.constant <= op.mask):
                return [(a, b.constant)]
            return None
        case _:
            return None
