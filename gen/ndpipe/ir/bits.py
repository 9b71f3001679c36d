"""What is known of a value's bits, and which bits of other values it is wired from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ndpipe.ir.ops import WIRING, Kind, Op

Known = tuple[int, int]
"""The bits known to be clear, and those known to be set."""


def low_mask(bits: int) -> int:
    return (1 << bits) - 1


def trailing_ones(value: int) -> int:
    return (value ^ (value + 1)).bit_length() - 1


def signed(value: int, width: int) -> int:
    return value - (1 << width) if width and value >> (width - 1) & 1 else value


def runs(mask: int) -> Iterator[tuple[int, int]]:
    """The start and length of each run of set bits, from the lowest."""
    start = 0
    while mask:
        gap = trailing_ones(~mask)
        length = trailing_ones(mask >> gap)
        yield start + gap, length
        start += gap + length
        mask >>= gap + length


def known_bits(op: Op, args: Sequence[Known]) -> Known:
    """What follows about `op` from what is known of its arguments."""
    zeros, ones = _transfer(op, args)
    return zeros & op.mask, ones & op.mask


def _transfer(op: Op, args: Sequence[Known]) -> Known:
    match op.kind:
        case Kind.CONST:
            return ~op.detail, op.detail
        case Kind.SLICE:
            return args[0][0] >> op.detail, args[0][1] >> op.detail
        case Kind.CONCAT:
            zeros = ones = 0
            for part, known in zip(reversed(op.args), reversed(args), strict=True):
                zeros, ones = zeros << part.width | known[0], ones << part.width | known[1]
            return zeros, ones
        case Kind.SEXT:
            return signed(args[0][0], op.args[0].width), signed(args[0][1], op.args[0].width)
        case Kind.AND:
            return args[0][0] | args[1][0], args[0][1] & args[1][1]
        case Kind.OR:
            return args[0][0] & args[1][0], args[0][1] | args[1][1]
        case Kind.XOR:
            known = (args[0][0] | args[0][1]) & (args[1][0] | args[1][1])
            value = args[0][1] ^ args[1][1]
            return known & ~value, known & value
        case Kind.SELECT:
            return args[1][0] & args[2][0], args[1][1] & args[2][1]
        case Kind.ADD:
            return _sum(args[0], args[1], 0, op.mask)
        case Kind.SUB:
            return _sum(args[0], (args[1][1], args[1][0]), 1, op.mask)
        case Kind.MUL:
            return _product_zeros(op, args), 0
        case Kind.LSHR:
            return ~low_mask((op.mask & ~args[0][0]).bit_length()), 0
        case Kind.SHL:
            farthest = min(op.args[1].mask & ~args[1][0], op.width)
            top = (op.mask & ~args[0][0]).bit_length() + farthest
            return low_mask(trailing_ones(args[0][0])) | ~low_mask(top), 0
        case Kind.DIVIDE:
            return _division_zeros(op, *args), 0
        case Kind.RESULT:
            return args[1]
        case _:
            return 0, 0


def _sum(a: Known, b: Known, carry: int, mask: int) -> Known:
    """A bit is known where both inputs are, and the carry is the same at both extremes."""
    most_a, most_b = mask & ~a[0], mask & ~b[0]
    least, most = a[1] + b[1] + carry, most_a + most_b + carry
    same_carry = ~((least ^ a[1] ^ b[1]) ^ (most ^ most_a ^ most_b))
    known = (a[0] | a[1]) & (b[0] | b[1]) & same_carry
    return known & ~least, known & least


def _product_zeros(op: Op, args: Sequence[Known]) -> int:
    zeros = low_mask(trailing_ones(args[0][0]) + trailing_ones(args[1][0]))
    if any(op.detail):
        return zeros
    a, b = (arg.mask & ~known[0] for arg, known in zip(op.args, args, strict=True))
    return zeros | ~low_mask((a * b).bit_length())


def _division_zeros(op: Op, a: Known, b: Known) -> int:
    """Nothing is known if the divisor may be zero, or either operand negative."""
    width, mask = op.args[0].width, op.args[0].mask
    most_a, least_b, most_b = mask & ~a[0], b[1], mask & ~b[0]
    if not least_b or (op.detail and (most_a | most_b) >> width - 1):
        return 0
    quotient, remainder = most_a // least_b, min(most_a, most_b - 1)
    return ~(low_mask(quotient.bit_length()) | low_mask(remainder.bit_length()) << width)


def wired_from(op: Op, mask: int) -> Iterator[tuple[Op, int]]:
    """For a wiring operation: the bits of each argument that make up the bits in `mask`."""
    if op.kind is Kind.SLICE:
        yield op.args[0], mask << op.detail
    elif op.kind is Kind.SEXT:
        (narrow,) = op.args
        yield narrow, mask & narrow.mask | (1 << narrow.width - 1 if mask > narrow.mask else 0)
    else:
        for part in op.args:
            yield part, mask & part.mask
            mask >>= part.width


def sources(values: Sequence[Op]) -> dict[Op, int]:
    """The operations behind all the wiring of `values`, with the bits used of each."""
    found: dict[Op, int] = {}
    pending = [(op, op.mask) for op in reversed(values)]
    while pending:
        op, mask = pending.pop()
        if mask and op.kind in WIRING:
            pending += wired_from(op, mask)
        elif mask:
            found[op] = found.get(op, 0) | mask
    return found
