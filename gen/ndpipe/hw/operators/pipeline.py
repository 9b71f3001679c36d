# amaranth: UnusedElaboratable=no
# An operator is built to learn its latency, whether or not it is then used.
"""Writing a fixed-latency pipeline as straight-line code, which is cut into stages to fit."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ndpipe.target import Fabric
from ndpipe.verilog import APART

_SPARE = 4
"""Of each stage, for the long wires that bring its values from the stage before."""
_MOST_WORDS_IN_LUTS = 64


class Pipeline:
    """Named values that follow their operands from stage to stage.

    `p["x"] = value` makes a wire in the current stage, which `p.spend` ends once it is full.
    Reading `p["x"]` in a later one gives it through as many registers as stages have passed. A
    name may be set again. An expression is good only until the next call that can end a stage.
    """

    def __init__(self, fabric: Fabric) -> None:
        self._module = Module()
        self.delays, self.dsp = fabric.delays, fabric.family.dsp
        self._room = fabric.stage_length - _SPARE
        self._stage = 0
        self._spent = 0
        self._values: dict[str, tuple[int, Signal]] = {}

    def __setitem__(self, name: str, value: Value) -> None:
        self._values[name] = (self._stage, self.wire(name, value))

    def __getitem__(self, name: str) -> Value:
        stage, signal = self._values[name]
        while stage < self._stage:
            stage += 1
            register = Signal(signal.shape(), name=f"s{stage}_{name}", reset_less=True)
            self._module.d.sync += register.eq(signal)
            signal = register
        self._values[name] = (stage, signal)
        return signal

    def wire(self, name: str, value: Value) -> Signal:
        """A wire for this stage only. Amaranth builds an unnamed expression again at each use."""
        signal = Signal(value.shape(), name=f"s{self._stage}_{name}")
        self._module.d.comb += signal.eq(value)
        return signal

    def spend(self, delay: int, *, alone: int = 0) -> None:
        """Makes room for the logic that follows, in a new stage if it does not fit in this one.

        Logic that overlaps with what is before it takes longer `alone`, at the start of a stage.
        """
        self.reserve(delay)
        self._spent = max(self._spent + delay, alone)

    def reserve(self, delay: int) -> None:
        """Only makes the room, for logic that works beside what is spent next."""
        if self._spent and self._spent + delay > self._room:
            self._step()

    def _step(self) -> None:
        self._stage += 1
        self._spent = 0

    def send_far(self, values: Mapping[str, Value]) -> None:
        """Spends a stage on wire alone, into registers that are shared with nothing else."""
        for name, value in values.items():
            self[name] = value
        if self._spent:
            self._step()
        sent = {name: self[name] for name in values}
        self._step()
        for name, wire in sent.items():
            label = f"s{self._stage}_{name}"
            register = Signal(wire.shape(), name=label, reset_less=True, attrs={APART: 1})
            self._module.d.sync += register.eq(wire)
            self._values[name] = (self._stage, register)

    def come_back(self) -> None:
        """Ends this stage, and leaves the whole of the next to wire."""
        self._step()
        self._spent = max(self._room, 1)

    def look_up(self, words: Sequence[int], width: int, address: str) -> Value:
        """Ends the stage by reading a ROM, and returns the word."""
        in_luts = len(words) <= _MOST_WORDS_IN_LUTS
        self.spend(
            self.delays.select(width) + 3 * self.delays.lut if in_luts else 2 * self.delays.lut
        )
        attrs = {"ram_style": "logic" if in_luts else "block"}
        table = Memory(shape=width, depth=len(words), init=words, attrs=attrs)
        self._module.submodules.table = table
        port = table.read_port()
        self._module.d.comb += port.addr.eq(self[address])
        self._step()
        self._spent = 0 if in_luts else self.delays.block_ram
        return port.data

    def repeat(
        self, count: int, turn: Callable[[Value, Value], Value], state: str, operand: str
    ) -> None:
        """For values that hold still: `p[state] = turn(p[state], p[operand])`, `count` times.

        It is a loop of one stage, which starts again whenever either value changes.
        """
        if self._spent:
            self._step()
        m, start, other = self._module, self[state], self[operand]
        seen = Signal(len(start) + len(other), reset_less=True)
        current = Signal(len(start), reset_less=True)
        changed, left = Signal(init=1), Signal(range(count + 1))
        m.d.sync += [seen.eq(Cat(start, other)), changed.eq(seen != Cat(start, other))]
        following = turn(current, seen[len(start) :])
        with m.If(changed):
            m.d.sync += [current.eq(start), left.eq(count)]
        with m.Elif(left != 0):
            m.d.sync += [current.eq(following), left.eq(left - 1)]
        # One cycle sees the change, and one loads. Every other value waits in one register.
        cycles = count + 2
        self._stage += cycles
        self._values = {name: (at + cycles - 1, each) for name, (at, each) in self._values.items()}
        self[state] = current

    def finish(self, *outputs: tuple[Value, Value]) -> tuple[Module, int]:
        """Ends the last stage by registering each (port, value). Returns the whole, and latency."""
        for port, value in outputs:
            register = Signal(len(port), name="result", reset_less=True)
            self._module.d.sync += register.eq(value)
            self._module.d.comb += port.eq(register)
        return self._module, self._stage + 1


class Operator(wiring.Component):
    """A component that `build` describes. The ports are given by their widths."""

    def __init__(
        self, operands: Mapping[str, int], results: Mapping[str, int], fabric: Fabric
    ) -> None:
        self._results = [*results]
        self._fabric = fabric
        ports = {name: In(bits) for name, bits in operands.items()}
        super().__init__(ports | {name: Out(bits) for name, bits in results.items()})

    def build(self, p: Pipeline) -> None:
        """Leaves each result in the pipeline, under the name of its port."""
        raise NotImplementedError

    @cached_property
    def _built(self) -> tuple[Module, int]:
        p = Pipeline(self._fabric)
        self.build(p)
        return p.finish(*((getattr(self, name), p[name]) for name in self._results))

    @property
    def latency(self) -> int:
        return self._built[1]

    def elaborate(self, platform: object) -> Module:
        return self._built[0]
