"""Writing a fixed-latency pipeline as straight-line code."""

from collections.abc import Callable, Sequence

from amaranth import Cat, Module, Signal, Value
from amaranth.lib.memory import Memory


class Pipeline:
    """Named values that follow their operands from stage to stage.

    `p["x"] = value` makes a wire in the current stage, and `p.step()` ends that stage. Reading
    `p["x"]` in a later one gives it through as many registers as stages have passed. A name may
    be set again. An expression is good only in the stage in which it was read.
    """

    def __init__(self) -> None:
        self._module = Module()
        self._stage = 0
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

    def step(self) -> None:
        self._stage += 1

    def look_up(self, words: Sequence[int], width: int, address: Value) -> Value:
        """Ends the stage by reading a ROM, and returns the word."""
        self._module.submodules.table = table = Memory(shape=width, depth=len(words), init=words)
        port = table.read_port()
        self._module.d.comb += port.addr.eq(address)
        self.step()
        return port.data

    def repeat(
        self, count: int, turn: Callable[[Value], Value], start: Value, other: Value
    ) -> Value:
        """For operands that hold still: `count` turns from `start`, on a loop of one stage.

        It takes as long as a stage for each turn would, and returns from the logic of the last.
        `other` is all else that a turn reads. The loop starts again whenever either changes.
        """
        m, operands = self._module, Cat(start, other)
        seen, state = Signal(len(operands), reset_less=True), Signal(len(start), reset_less=True)
        started, left = Signal(), Signal(range(count - 1))
        first, following = self.wire("first", turn(start)), self.wire("following", turn(state))
        with m.If(~started | (operands != seen)):
            m.d.sync += [started.eq(1), seen.eq(operands), state.eq(first), left.eq(count - 2)]
        with m.Elif(left != 0):
            m.d.sync += [state.eq(following), left.eq(left - 1)]
        # Every other value waits in one register.
        self._stage += count - 1
        self._values = {name: (at + count - 2, each) for name, (at, each) in self._values.items()}
        return following

    def finish(self, latency: int, *outputs: tuple[Value, Value]) -> Module:
        """Ends the last stage by registering each (port, value), and returns the whole."""
        # Schedules are made from `latency` before any hardware exists, so it must be exact.
        if self._stage + 1 != latency:
            raise AssertionError(f"built {self._stage + 1} stages for a latency of {latency}")
        for port, value in outputs:
            register = Signal(len(port), name="result", reset_less=True)
            self._module.d.sync += register.eq(value)
            self._module.d.comb += port.eq(register)
        return self._module
