"""Floating-point addition."""

from amaranth import Cat, Const, Mux, Signal

from ndpipe.target import DEFAULT_FABRIC, Fabric

from .format import Fields, FloatFormat
from .packing import round_and_pack
from .pipeline import Operator, Pipeline
from .shifts import count_zeros, normalise, shift_out_zeros, shift_right_sticky

# Guard, round and sticky: enough to round right after a subtraction loses one leading bit.
_EXTRA_BITS = 3


class FloatAdd(Operator):
    """y = a + b. The steps are: compare, order, align, add, normalise, round."""

    a: Signal
    b: Signal
    y: Signal

    def __init__(
        self, format: FloatFormat, *, subnormals: bool, fabric: Fabric = DEFAULT_FABRIC
    ) -> None:
        self._format = format
        self._subnormals = subnormals
        self._aligned_bits = format.precision + _EXTRA_BITS
        self._distance_bits = self._aligned_bits.bit_length()
        super().__init__(dict.fromkeys("ab", format.bits), {"y": format.bits}, fabric)

    def build(self, p: Pipeline) -> None:
        for step in (self._compare, self._order, self._align, self._add, self._normalise):
            step(p)
        round_and_pack(p, self._format, loose=not self._subnormals, exact_if_tiny=True)

    def _compare(self, p: Pipeline) -> None:
        format = self._format
        p.spend(
            max(
                p.delays.chain(format.bits - 1),
                2 * p.delays.lut * self._subnormals + p.delays.chain(format.exponent),
            )
        )
        a = Fields(format, self.a, subnormals=self._subnormals)
        b = Fields(format, self.b, subnormals=self._subnormals)
        for name, operand in (("a", a), ("b", b)):
            p[name], p[f"{name}_scale"] = operand.significand, operand.scale
            p[f"{name}_sign"] = operand.sign
        p["swap"] = (a.magnitude - b.magnitude)[-1]
        p["ahead"] = p["a_scale"] - p["b_scale"]
        p["behind"] = (p["b_scale"] - p["a_scale"])[: self._distance_bits + 1]
        p["subtract"] = a.sign ^ b.sign
        p["far"] = Const(0) if self._subnormals else a.zero | b.zero
        p["zero"] = Const(0) if self._subnormals else a.zero & b.zero
        # The larger operand is a NaN if either is, so `_add` need test only its fraction.
        p["infinite"] = ~a.finite | ~b.finite
        p["nan"] = ~a.finite & ~b.finite & p["subtract"]

    def _order(self, p: Pipeline) -> None:
        p.spend(2 * p.delays.lut)
        swap, ahead, behind, width = p["swap"], p["ahead"], p["behind"], self._distance_bits
        p["large"], p["small"] = Mux(swap, p["b"], p["a"]), Mux(swap, p["a"], p["b"])
        p["exponent"] = Mux(swap, p["b_scale"], p["a_scale"])
        p["sign"] = Mux(swap, p["b_sign"], p["a_sign"])
        p["distance"] = Mux(ahead[-1], behind[:width], ahead[:width])
        p["far"] |= Mux(ahead[-1], ~ahead[width:].all() | behind[width], ahead[width:].any())
        # An operand too far below to change the result counts as a zero.
        p.spend(p.delays.select(self._format.precision))
        p["small"] = Mux(p["far"], 0, p["small"])

    def _align(self, p: Pipeline) -> None:
        p["small"] = p["small"].shift_left(_EXTRA_BITS)
        shift_right_sticky(p, "small", "distance")
        # The shifter's last LUTs have an input to spare for this.
        p["small"] ^= p["subtract"].replicate(self._aligned_bits)

    def _add(self, p: Pipeline) -> None:
        p.spend(p.delays.chain(self._aligned_bits + 2))
        p["nan"] |= p["infinite"] & p["large"][:-1].any()
        # The extra low bit carries in the one that completes a negation.
        subtract = p["subtract"]
        # Synthesis would keep a constant one in a register, and share it among all adders.
        whole = p["large"] if self._subnormals else Cat(p["large"][:-1], 1)
        large = Cat(subtract, whole.shift_left(_EXTRA_BITS))
        p["significand"] = (large + Cat(subtract, p["small"], subtract))[1:-1]

    def _normalise(self, p: Pipeline) -> None:
        if self._subnormals:
            # A one planted `exponent` places from the top stops the shift at the least exponent.
            places = reversed(range(len(p["significand"])))
            p["stop"] = Cat(p["exponent"] == place for place in places)
            p.spend(p.delays.lut)
            p["counted"] = p["significand"] | p["stop"]
            count_zeros(p, "counted")
            p["significand_zeros"], p["zero"] = p["counted_zeros"], ~p["significand"].any()
            shift_out_zeros(p, {"significand": "exponent"})
            p["exponent"] = p["exponent"][:-1]
        else:
            normalise(p, {"significand": "exponent"}, loose=True)
            p["zero"] |= p["significand_empty"]
        p["sign"] &= ~(p["zero"] & p["subtract"])
