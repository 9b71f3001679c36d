"""A sum of products and of plain numbers, which is rounded once."""

from functools import partial

from amaranth import Cat, Const, Mux, Signal, Value

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .divide import negate_if
from .format import Fields, FloatFormat
from .multiply import multiply
from .packing import denormalise, round_and_pack, unpack
from .pipeline import Operator, Pipeline
from .shifts import normalise, shift_right

GUARD_BITS = 3
"""Each term keeps this many bits below the last place of the term with the highest exponent."""


class FloatSum(Operator):
    """y = x0 * x1 + x2 * x3 + ..., for so many `products`, plus the `addends` that follow them.

    No term is normalised or rounded. All are aligned with the highest exponent among them, cut off
    below the guard bits, and added as integers. So each loses under half the last place of the
    largest, and nothing overflows on the way.
    """

    y: Signal

    def __init__(
        self,
        format: FloatFormat,
        products: int,
        addends: int,
        *,
        subnormals: bool,
        fabric: Fabric = DEFAULT_FABRIC,
        far: bool = False,
    ) -> None:
        if products + addends < 2:
            raise ValueError(f"a sum has at least 2 terms, not {products + addends}")
        self._format, self._subnormals, self._far = format, subnormals, far
        self._products, self._terms = products, [f"term{k}" for k in range(products + addends)]
        self._bits = 2 + format.fraction + GUARD_BITS
        """Of a term, which is below 4."""
        self._offset = 2 * format.precision * subnormals
        """It keeps the scale of a product of subnormals above zero."""
        ports = {f"x{k}": format.bits for k in range(2 * products + addends)}
        super().__init__(ports, {"y": format.bits}, fabric)

    def build(self, p: Pipeline) -> None:
        format, count = self._format, self._products
        fields = [
            Fields(format, getattr(self, name), subnormals=self._subnormals)
            for name in self.operands
        ]
        factors = [fields[2 * k : 2 * k + 2] for k in range(count)]
        terms = dict(zip(self._terms, [*factors, *([x] for x in fields[2 * count :])], strict=True))
        for term, operands in terms.items():
            self._classify(p, term, operands)
        p.side_by_side(partial(self._unpack, p, *each) for each in terms.items())
        products = (partial(self._multiply, p, term) for term in self._terms[:count])
        p.side_by_side([partial(self._exceptions, p), partial(self._distances, p), *products])
        p.side_by_side(partial(self._align, p, term) for term in terms)
        self._add(p)
        normalise(p, {"significand": "exponent"}, loose=not self._subnormals)
        p["exponent"] = p["exponent"][: format.exponent + 3].as_signed()
        p["zero"] = p["significand_empty"]
        finite_sign = Mux(p["zero"], p["all_negative"], p["first_sign"] ^ p["negative"])
        p["sign"] = Mux(p["infinite"], p["minus_infinity"], finite_sign)
        if self._subnormals:
            denormalise(p, format)
        round_and_pack(p, format, loose=not self._subnormals)

    def _classify(self, p: Pipeline, term: str, operands: list[Fields]) -> None:
        p[f"{term}_sign"] = Cat(x.sign for x in operands).xor()
        zero = p[f"{term}_zero"] = p.wire("zero", Cat(x.zero for x in operands).any())
        infinite = p[f"{term}_infinite"] = p.wire(
            "infinite", ~Cat(x.finite for x in operands).all()
        )
        p[f"{term}_nan"] = Cat(x.nan for x in operands).any() | (zero & infinite)
        p[f"{term}_inverted"] = p[f"{term}_sign"] ^ p["term0_sign"]

    def _unpack(self, p: Pipeline, term: str, operands: list[Fields]) -> None:
        if len(operands) == 2:
            unpack(p, self._subnormals, **{f"{term}_a": operands[0], f"{term}_b": operands[1]})
        else:
            p[term] = Cat(Const(0, GUARD_BITS), operands[0].significand, 0)
            p[f"{term}_a_scale"] = operands[0].scale

    def _exceptions(self, p: Pipeline) -> None:
        def flags(name: str) -> Value:
            return Cat(p[f"{term}_{name}"] for term in self._terms)

        p.spend(p.delays.tree(2 * self._format.bits))
        p.spend(p.delays.tree(2 * len(self._terms)) + p.delays.lut)
        signs, infinite = flags("sign"), flags("infinite")
        p["first_sign"], p["all_negative"] = signs[0], signs.all()
        p["infinite"] = infinite.any()
        p["minus_infinity"] = (infinite & signs).any()
        p["nan"] = flags("nan").any() | (p["minus_infinity"] & (infinite & ~signs).any())

    def _distances(self, p: Pipeline) -> None:
        """Finds the highest scale, and how far below it each term lies."""
        format = self._format
        bits = (2 * (1 << format.exponent) - 1 + self._offset).bit_length()
        p.spend(p.delays.chain(bits) + p.delays.lut * (1 + self._subnormals))
        for k, term in enumerate(self._terms):
            other = p[f"{term}_b_scale"] if k < self._products else format.bias
            scale = p[f"{term}_a_scale"] + other + self._offset
            p[f"{term}_scale"] = p[f"highest{k}"] = Mux(p[f"{term}_zero"], 0, scale[:bits])
        left = [f"highest{k}" for k in range(len(self._terms))]
        while len(left) > 1:
            p.spend(p.delays.chain(bits) + p.delays.lut)
            for a, b in zip(left[::2], left[1::2], strict=False):
                p[a] = Mux((p[a] - p[b])[-1], p[b], p[a])
            left = left[::2]
        p.spend(p.delays.chain(bits) + 2 * p.delays.lut)
        width = self._bits.bit_length()
        for term in self._terms:
            below = p.wire("below", (p["highest0"] - p[f"{term}_scale"])[:bits])
            lost = below[width:].any() | p[f"{term}_zero"]
            p[f"{term}_distance"] = below[:width] | lost.replicate(width)

    def _multiply(self, p: Pipeline, term: str) -> None:
        """Where the factors need several DSPs, each partial product is cut off by itself, and the
        lowest is left out. That loses nothing of a product that fits above the cut."""
        bits = self._format.precision
        cut = bits % p.dsp.b_bits if bits > p.dsp.a_bits else 0
        a, b = p[f"{term}_a"], p[f"{term}_b"]
        pairs = {
            "high": (a[cut:], b[cut:]),
            "left": (a[:cut], b[cut:]),
            "right": (a[cut:], b[:cut]),
        }

        def part(name: str, x: Value, y: Value) -> None:
            p["a"], p["b"] = x, y
            product = multiply(p, "a", "b", len(x) + len(y), far=self._far)
            lowest = 2 * cut if name == "high" else cut
            p[name] = product[2 * bits - self._bits - lowest :]

        p.side_by_side(partial(part, name, *pairs[name]) for name in pairs if cut or name == "high")
        if cut:
            p.spend(p.delays.chain(self._bits) + p.delays.carry)
            middle = (p["left"].shift_left(1) + p["right"].shift_left(1))[1:]
            p["high"] = (p["high"] + middle)[: self._bits]
        p[term] = p["high"]

    def _align(self, p: Pipeline, term: str) -> None:
        """A term whose sign is not the first's is inverted. The adders complete its negation."""
        shift_right(p, term, f"{term}_distance")
        # The shifter's last LUTs have an input to spare for this.
        inverted = Const(0) if term == self._terms[0] else p[f"{term}_inverted"]
        p[term] = (Cat(p[term], 0) ^ inverted.replicate(self._bits + 1)).as_signed()

    def _add(self, p: Pipeline) -> None:
        left, ripple = self._terms, p.delays.chain(self._bits + len(self._terms).bit_length())
        delay = ripple
        while len(left) > 1:
            # Carries ripple through all the adders of a stage at once.
            p.spend(delay, alone=ripple)
            delay = p.delays.carry
            for a, b in zip(left[::2], left[1::2], strict=False):
                x, y = (Cat(p[f"{b}_inverted"], p[term]).as_signed() for term in (a, b))
                p[a] = (x + y)[1:].as_signed()
            left = left[::2]
        total = p[left[0]]
        p["significand"], p["negative"] = total[:-1], total[-1]
        negate_if(p, significand="negative")
        # The biased exponent of the significand's top bit, less one.
        growth = len(total) - 1 - self._bits
        p["exponent"] = p["highest0"] + (growth - self._format.bias - self._offset)
