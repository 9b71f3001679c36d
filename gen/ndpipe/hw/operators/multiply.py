"""Integer multiplication, from products that each fit one DSP block."""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .pipeline import Pipeline

DSP_BITS = 18


@dataclass(frozen=True)
class _Part:
    """Bits `start` up to `stop` of an operand."""

    start: int
    stop: int
    signed: bool

    def of(self, operand: Value) -> Value:
        bits = operand[self.start : self.stop]
        return bits.as_signed() if self.signed else bits


def _split(bits: int, signed: bool, other_signed: bool) -> list[_Part]:
    # Synthesis gives a block two signed or two unsigned factors, so an unsigned part that
    # meets a signed one must leave room for a sign bit.
    size = DSP_BITS - other_signed
    parts: list[_Part] = []
    start = 0
    while bits - start > (DSP_BITS if signed else size):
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


class Product:
    """The plan for the low `bits` of a product: a stage of DSP blocks, then a tree of adders."""

    def __init__(
        self, a_bits: int, b_bits: int, bits: int, *, a_signed: bool = False, b_signed: bool = False
    ) -> None:
        # An operand's sign, like its other high bits, cannot reach a result that is no wider.
        a_signed, b_signed = a_signed and a_bits < bits, b_signed and b_bits < bits
        partials = [
            _Partial(a, b)
            for a in _split(min(a_bits, bits), a_signed, b_signed)
            for b in _split(min(b_bits, bits), b_signed, a_signed)
            if a.start + b.start < bits
        ]
        self._bits = min(bits, a_bits + b_bits)
        self._signed = a_signed or b_signed
        self._rows = self._into_rows(partials)
        # Each addend past two puts a level of LUTs before the carry chain.
        self._fan_in = 4 if self._bits <= 64 else 3 if self._bits <= 108 else 2
        self.steps = 0
        while self._fan_in**self.steps < len(self._rows):
            self.steps += 1

    @staticmethod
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

    def build(self, p: Pipeline, a: Value, b: Value) -> Value:
        """Ends `steps` stages, and returns the product from the logic of the one after."""
        starts = [row[0].start for row in self._rows]
        for index, row in enumerate(self._rows):
            p[f"row{index}"] = self._row(row, a, b)
        for _ in range(self.steps):
            p.step()
            addends = [(start, p[f"row{index}"]) for index, start in enumerate(starts)]
            starts = starts[:: self._fan_in]
            for index in range(len(starts)):
                p[f"row{index}"] = self._sum(addends[index * self._fan_in :][: self._fan_in])
        return p["row0"].as_signed() if self._signed else p["row0"]

    def _row(self, row: list[_Partial], a: Value, b: Value) -> Value:
        pieces: list[Value] = []
        position = row[0].start
        for partial in row:
            pieces += [Const(0, partial.start - position), partial.a.of(a) * partial.b.of(b)]
            pieces[-1] = pieces[-1][: partial.stop - partial.start]
            position = partial.stop
        joined = Cat(pieces)
        return self._trim(joined.as_signed() if row[-1].signed else joined, row[0].start)

    def _sum(self, addends: list[tuple[int, Value]]) -> Value:
        (start, first), *others = addends
        if not others:
            return first
        # Below the second addend there is nothing to add.
        base = others[0][0]
        total = first.shift_right(base - start)
        for position, value in others:
            total += value.shift_left(position - base)
        joined = Cat(first.bit_select(0, base - start), total)
        return self._trim(joined.as_signed() if total.shape().signed else joined, start)

    def _trim(self, value: Value, start: int) -> Value:
        return value[: self._bits - start] if start + len(value) >= self._bits else value


class Multiply(wiring.Component):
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
    ) -> None:
        if min(a_bits, b_bits, y_bits) < 1:
            raise ValueError(f"widths must be 1 or more, not {a_bits}, {b_bits} and {y_bits}")
        self._product = Product(a_bits, b_bits, y_bits, a_signed=a_signed, b_signed=b_signed)
        self.latency = self._product.steps + 1
        super().__init__({"a": In(a_bits), "b": In(b_bits), "y": Out(y_bits)})

    def elaborate(self, platform: object) -> Module:
        p = Pipeline()
        product = self._product.build(p, self.a, self.b)
        return p.finish(self.latency, (self.y, product))
