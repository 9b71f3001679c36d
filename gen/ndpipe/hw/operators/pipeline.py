# amaranth: UnusedElaboratable=no
# An operator is built to learn its latency, whether or not it is then used.
"""Writing a fixed-latency pipeline as straight-line code, which is cut into stages to fit."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.hdl._ast import Concat, Slice
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from ndpipe.target import Fabric
from ndpipe.verilog import APART

_SPARE = 4
"""Of each stage, for the long wires that bring its values from the stage before."""
_MOST_WORDS_IN_LUTS = 64


def _ones(value: Value) -> int:
    """The bits that are always set, as a hidden bit is. A signal has them as its initial value."""
    ones = 0
    match value:
        case Const():
            ones = value.value
        case Signal():
            ones = value.init
        case Slice():
            ones = _ones(value.value) >> value.start
        case Concat():
            for part in reversed(value.parts):
                ones = ones << len(part) | _ones(part)
    return ones & ((1 << len(value)) - 1)


def _signal_for(value: Value, name: str, **attrs: int) -> Signal:
    """Synthesis drops a register with a constant input only if it starts at that constant."""
    init = Const(_ones(value), value.shape()).value
    return Signal(value.shape(), name=name, init=init, reset_less=True, attrs=attrs)


class Pipeline:
    """Named values that follow their operands from stage to stage.

    `p["x"] = value` makes a wire in the current stage, which `p.spend` ends once it is full.
    Reading `p["x"]` in a later one gives it through as many registers as stages have passed. A
    name may be set again. An expression is good only until the next call that can end a stage.

    If operands come at least `interval` cycles apart, each with `start`, one register keeps a
    value for that many stages, and steps that are all alike can be a `loop`.
    """

    def __init__(self, fabric: Fabric, interval: int = 1, start: Value | None = None) -> None:
        self._module = Module()
        self.delays, self.dsp = fabric.delays, fabric.family.dsp
        self.interval = interval
        self.dsps = 0
        """The products that have been left to DSP blocks."""
        self._chains = fabric.chains
        self._room = fabric.stage_length - _SPARE
        self._stage = 0
        self._spent = 0
        self._values: dict[str, tuple[int, Signal]] = {}
        """Each with the last stage in which its signal has it."""
        self._present = [] if start is None else [start]

    def __setitem__(self, name: str, value: Value) -> None:
        self._values[name] = (self._stage, self.wire(name, value))

    def __getitem__(self, name: str) -> Value:
        while self._values[name][0] < self._stage:
            self._register(name, *self._values[name])
        return self._values[name][1]

    def _register(self, name: str, stage: int, value: Value) -> None:
        register = _signal_for(value, f"s{stage + 1}_{name}")
        # `start` comes too late in its cycle to enable a whole word.
        holds = self.interval > 1 and stage > 0
        self._module.d.sync += register.eq(
            Mux(self._is_in(stage), value, register) if holds else value
        )
        self._values[name] = (stage + (self.interval if holds else 1), register)

    def _is_in(self, stage: int) -> Value:
        while len(self._present) <= stage:
            later = Signal(name=f"s{len(self._present)}_present")
            self._module.d.sync += later.eq(self._present[-1])
            self._present.append(later)
        return self._present[stage]

    def wire(self, name: str, value: Value) -> Signal:
        """A wire for this stage only. Amaranth builds an unnamed expression again at each use."""
        signal = _signal_for(value, f"s{self._stage}_{name}")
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

    def side_by_side(self, branches: Iterable[Callable[[], None]]) -> None:
        """Starts each here, and goes on where the longest ends. No two may read the same name."""
        start = end = self._stage, self._spent
        for branch in branches:
            self._stage, self._spent = start
            branch()
            end = max(end, (self._stage, self._spent))
        self._stage, self._spent = end

    def send_far(self, values: Mapping[str, Value]) -> None:
        """Spends a stage on wire alone, into registers that are shared with nothing else."""
        for name, value in values.items():
            self[name] = value
        if self._spent:
            self._step()
        sent = {name: self[name] for name in values}
        self._step()
        for name, wire in sent.items():
            register = _signal_for(wire, f"s{self._stage}_{name}", **{APART: 1})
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

    def loops_for(self, steps: int) -> list[int]:
        """The turns of the fewest loops that make so many steps and keep up with the operands."""
        loops = -(-steps // self.interval)
        return [(steps + k) // loops for k in range(loops)]

    @contextmanager
    def loop(self, turns: int, state: Sequence[str], steady: Sequence[str] = ()) -> Generator[None]:
        """Runs the one stage of logic inside it `turns` times, at most `interval`.

        That logic sets each name of `state` again, as wide as it was. It may read those, and
        the `steady` ones.
        """
        self.spend(self.delays.lut)
        if not self._stage:
            self._step()
        entry, first = self._stage, {name: self[name] for name in state}
        for name in steady:
            self._register(name, entry, self[name])
        self._stage, self._spent = entry + turns, 0
        registers = {
            name: Signal(len(first[name]), name=f"s{entry + 1}_{name}", reset_less=True)
            for name in state
        }
        self._values |= {name: (self._stage, each) for name, each in registers.items()}
        yield
        for name, register in registers.items():
            self._module.d.sync += register.eq(Mux(self._is_in(entry), first[name], self[name]))

    @property
    def delay(self) -> int:
        """Of all its logic, if that needs no register. Otherwise 0."""
        chained = self._chains and not self._stage and self._spent <= self._room
        return max(self._spent, self.delays.lut) * chained

    def finish(self, *outputs: tuple[Value, Value]) -> tuple[Module, int]:
        """Ends the last stage by registering each (port, value). Returns the whole, and latency."""
        if self.delay:
            self._module.d.comb += [port.eq(value) for port, value in outputs]
            return self._module, 0
        for port, value in outputs:
            register = Signal(len(port), name="result", reset_less=True)
            self._module.d.sync += register.eq(value)
            self._module.d.comb += port.eq(register)
        return self._module, self._stage + 1


class Operator(wiring.Component):
    """A component that `build` describes. The ports are given by their widths.

    With an `interval` above 1 it has the port `start`, which is set in each cycle that brings
    operands. Those cycles must be at least that far apart.
    """

    def __init__(
        self,
        operands: Mapping[str, int],
        results: Mapping[str, int],
        fabric: Fabric,
        interval: int = 1,
    ) -> None:
        self.operands, self.results = tuple(operands), tuple(results)
        self.interval = interval
        self._fabric = fabric
        ports = {name: In(bits) for name, bits in operands.items()}
        ports |= {"start": In(1)} if interval > 1 else {}
        super().__init__(ports | {name: Out(bits) for name, bits in results.items()})

    def build(self, p: Pipeline) -> None:
        """Leaves each result in the pipeline, under the name of its port."""
        raise NotImplementedError

    @cached_property
    def _built(self) -> tuple[Module, int, Pipeline]:
        p = Pipeline(self._fabric, self.interval, getattr(self, "start", None))
        self.build(p)
        return *p.finish(*((getattr(self, name), p[name]) for name in self.results)), p

    @property
    def latency(self) -> int:
        return self._built[1]

    @property
    def delay(self) -> int:
        """Of its logic, if its latency is 0."""
        return self._built[2].delay

    @property
    def dsps(self) -> int:
        """Synthesis may find that a constant operand needs fewer."""
        return self._built[2].dsps

    def elaborate(self, platform: object) -> Module:
        return self._built[0]
