"""Integer multiplication, from products that each fit one DSP block."""

from dataclasses import dataclass

from amaranth import Cat, Const, Mux, Signal, Value

from ndpipe.target import DEFAULT_FABRIC, Dsp, Fabric

from .pipeline import Operator, Pipeline

_MOST_BITS_IN_LUTS = 12
"""Of a product that is not worth a DSP where those are scarce, as the top corner of 24 by 24."""


@dataclass(frozen=True)
class _Part:
    """Bits `start` up to `stop` of an operand."""

    start: int
    stop: int
    signed: bool

    def of(self, operand: Value) -> Value:
        bits = operand[self.start : self.stop]
        return bits.as_signed() if self.signed else bits


def _split(bits: int, signed: bool, port_bits: int, signed_port: bool) -> list[_Part]:
    """At a signed port, an unsigned part must leave room for a sign bit."""
    size = port_bits - signed_port
    parts: list[_Part] = []
    start = 0
    while bits - start > (port_bits if signed else size):
        parts.append(_Part(start, start + size, False))
        start += size
    return [*parts, _Part(start, bits, signed)]


@dataclass(frozen=True)
class _Partial:
    """The product of two parts, which lies at bits `start` up to `stop` of the whole."""

    a: _Part
    b: _Part

    @property
    def start(self) -> int:
        return self.a.start + self.b.start

    @property
    def stop(self) -> int:
        return self.a.stop + self.b.stop

    @property
    def signed(self) -> bool:
        return self.a.signed or self.b.signed


def _partials(dsp: Dsp, a: _Part, b: _Part, bits: int) -> list[_Partial]:
    """The fewest products that make up the low `bits` of a * b, whichever way round they go."""

    def cut(a_port: int, b_port: int) -> list[_Partial]:
        # Synthesis gives a block two signed or two unsigned factors.
        return [
            _Partial(a_part, b_part)
            for a_part in _split(min(a.stop, bits), a.signed, a_port, b.signed or not dsp.unsigned)
            for b_part in _split(min(b.stop, bits), b.signed, b_port, a.signed or not dsp.unsigned)
            if a_part.start + b_part.start < bits
        ]

    return min(cut(dsp.a_bits, dsp.b_bits), cut(dsp.b_bits, dsp.a_bits), key=len)


_Factors = dict[_Partial, tuple[Value, Value]]


def _into_rows(partials: list[_Partial]) -> list[list[_Partial]]:
    """Products that do not overlap make one addend, with no adder between them."""
    rows: list[list[_Partial]] = []
    for partial in sorted(partials, key=lambda partial: partial.start):
        for row in rows:
            if not row[-1].signed and row[-1].stop <= partial.start:
                row.append(partial)
                break
        else:
            rows.append([partial])
    return rows


def _factors(p: Pipeline, a: str, b: str, partials: list[_Partial], far: bool) -> _Factors:
    """Makes room for the DSPs, and returns what each of them multiplies."""
    if not far:
        p.spend(p.delays.dsp)
        return {partial: (partial.a.of(p[a]), partial.b.of(p[b])) for partial in partials}
    sent: dict[str, Value] = {}
    for k, partial in enumerate(partials):
        sent |= {f"dsp{k}_a": partial.a.of(p[a]), f"dsp{k}_b": partial.b.of(p[b])}
    p.send_far(sent)
    p.spend(p.delays.dsp)
    return {partial: (p[f"dsp{k}_a"], p[f"dsp{k}_b"]) for k, partial in enumerate(partials)}


def _in_luts(a: Value, b: Value) -> Value:
    """The product of two unsigned values, in a form that synthesis does not give to a DSP."""
    if len(b) == 1:
        return Mux(b, a, 0)
    half = len(b) // 2
    return _sum(_in_luts(a, b[:half]), _in_luts(a, b[half:]), half)[: len(a) + len(b)]


def _row(p: Pipeline, row: list[_Partial], factors: _Factors, far: bool) -> Value:
    pieces: list[Value] = []
    position = row[0].start
    for partial in row:
        a, b = factors[partial]
        small = far and not partial.signed and len(a) + len(b) <= _MOST_BITS_IN_LUTS
        product = _in_luts(a, b) if small else a * b
        p.dsps += not small and min(len(a), len(b)) > 1
        pieces += [Const(0, partial.start - position), product[: partial.stop - partial.start]]
        position = partial.stop
    return Cat(pieces).as_signed() if row[-1].signed else Cat(pieces)


def _sum(lower: Value, upper: Value, offset: int) -> Value:
    """`upper` lies `offset` bits up, and below that there is nothing to add."""
    # Yosys makes a sum of sums into full adders, at twice the LUTs of a carry chain for each.
    # With a spare low bit, one sum is not exactly the next one's operand.
    total = (lower.shift_right(offset).shift_left(1) + upper.shift_left(1)).shift_right(1)
    joined = Cat(lower.bit_select(0, offset), total)
    return joined.as_signed() if total.shape().signed else joined


def multiply(
    p: Pipeline,
    a: str,
    b: str,
    bits: int,
    *,
    a_signed: bool = False,
    b_signed: bool = False,
    far: bool = False,
) -> Value:
    """The low `bits` of `p[a] * p[b]`: DSP blocks, then a tree of adders.

    DSPs that may be `far` away get a cycle for the way there, and one for the way back.
    """
    a_bits, b_bits = len(p[a]), len(p[b])
    # An operand's sign, like its other high bits, cannot reach a result that is no wider.
    a_signed, b_signed = a_signed and a_bits < bits, b_signed and b_bits < bits
    partials = _partials(p.dsp, _Part(0, a_bits, a_signed), _Part(0, b_bits, b_signed), bits)
    bits = min(bits, a_bits + b_bits)
    rows = _into_rows(partials)
    starts = {f"row{index}": row[0].start for index, row in enumerate(rows)}

    def keep(name: str, value: Value) -> None:
        room = bits - starts[name]
        p[name] = value[:room] if len(value) >= room else value

    factors = _factors(p, a, b, partials, far)
    for name, row in zip(starts, rows, strict=True):
        keep(name, _row(p, row, factors, far))
    if far:
        p.come_back()
    ripple = p.delays.chain(bits - starts.get("row1", bits))
    delay = ripple
    while len(starts) > 1:
        # Carries ripple through all the adders of a stage at once.
        p.spend(delay, alone=ripple)
        delay = p.delays.carry
        # The lowest row is the longest, so it is the one to sit out.
        paired = list(starts)[len(starts) % 2 :]
        for lower, upper in zip(paired[::2], paired[1::2], strict=True):
            keep(lower, _sum(p[lower], p[upper], starts.pop(upper) - starts[lower]))
    return p["row0"].as_signed() if a_signed or b_signed else p["row0"]


class Multiply(Operator):
    """y is the low `y_bits` of a * b. Partial products that lie above them are not built."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(
        self,
        a_bits: int,
        b_bits: int,
        y_bits: int,
        *,
        a_signed: bool = False,
        b_signed: bool = False,
        fabric: Fabric = DEFAULT_FABRIC,
        far: bool = False,
    ) -> None:
        if min(a_bits, b_bits, y_bits) < 1:
            raise ValueError(f"widths must be 1 or more, not {a_bits}, {b_bits} and {y_bits}")
        self._manner = {"a_signed": a_signed, "b_signed": b_signed, "far": far}
        super().__init__({"a": a_bits, "b": b_bits}, {"y": y_bits}, fabric)

    def build(self, p: Pipeline) -> None:
        p["a"], p["b"] = self.a, self.b
        p["y"] = multiply(p, "a", "b", len(self.y), **self._manner)
