"""One kernel's registers, in the layout that Vitis drivers expect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ndpipe.hw.control import layout
from ndpipe.hw.control.arguments import Arguments
from ndpipe.hw.control.group_check import GroupCheck, GroupLimit
from ndpipe.hw.control.layout import WORD_BYTES, Access, Control, Field
from ndpipe.hw.round_robin import granted


class Window(wiring.Component):
    """Launches a kernel, times it, and reports its end and its bus errors.

    A launch copies the fields, so the host may set up and start the next one at once: that start
    stays pending until `done`. The cycle count is the distance from `start` to `done`.
    A launch whose local size is beyond `group` ends at once, with a status bit, and starts nothing.
    """

    access: Any
    control: Any
    read_error: Signal
    write_error: Signal
    interrupt: Signal

    def __init__(self, fields: Sequence[Field], group: GroupLimit | None = None) -> None:
        self._group = group
        self._fields = tuple(fields)
        self._chosen = {at: Signal(name=f"chosen_{at:03x}", reset_less=True) for at in layout.FIXED}
        super().__init__(
            {
                "access": In(Access()),
                "control": Out(Control(fields)),
                "read_error": In(1),
                "write_error": In(1),
                "interrupt": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.arguments = arguments = Arguments(self._fields)
        access, due = self.access, Signal()
        launching, refused = self._judge(m, arguments, due)
        ending = Signal()
        m.d.comb += ending.eq(self.control.done | self._refusal(m, launching & refused))
        m.d.sync += [bit.eq(access.word == at // WORD_BYTES) for at, bit in self._chosen.items()]
        fixed = self._launch(m, due, launching, refused, ending)
        fixed |= self._interrupts(m, launching, ending)
        chosen = granted([self._chosen[offset] for offset in fixed], list(fixed.values()))
        for name in ("word", "write", "write_data", "write_strobe", "read"):
            m.d.comb += getattr(arguments.access, name).eq(getattr(access, name))
        m.d.comb += [
            access.read_data.eq(Mux(access.read, chosen, 0) | arguments.access.read_data),
            access.hold.eq(arguments.access.hold),
            self.control.values.eq(arguments.values),
        ]
        return m

    def _judge(self, m: Module, arguments: Arguments, due: Signal) -> tuple[Value, Value]:
        """Copies the fields when a launch is due. Returns when it begins, and if it is refused."""
        if self._group is None:
            m.d.comb += arguments.copy.eq(due)
            return arguments.copied, Const(0)
        m.submodules.group_check = check = GroupCheck(self._group)
        judging, sizes = Signal(), (arguments.passes(f"local_size_{k}") for k in range(3))
        m.d.sync += judging.eq(arguments.copied | (judging & ~check.done))
        m.d.comb += [
            arguments.copy.eq(due & ~judging),
            check.word.eq(arguments.word),
            check.shown.eq(Mux(arguments.copy, Cat(sizes), 0)),
            check.start.eq(arguments.copied),
        ]
        return check.done, check.wrong

    def _refusal(self, m: Module, refusing: Value) -> Value:
        """Stands for the kernel's `done`, a cycle after the launch."""
        late = Signal()
        m.d.sync += late.eq(refusing)
        return late

    def _written(self, offset: int) -> Value:
        """The bytes that the host is writing in the word at `offset`."""
        return Mux(self.access.write & self._chosen[offset], self.access.write_strobe, 0)

    def _launch(
        self, m: Module, due: Signal, launching: Value, refused: Value, ending: Value
    ) -> dict[int, Value]:
        access, control = self.access, self.control
        pending, busy, done, ready = Signal(), Signal(), Signal(), Signal()
        status, counting, cycles = Signal(3), Signal(), Signal(64)
        began = Signal()
        asked = self._written(layout.CONTROL)[0] & access.write_data[0]
        seen = access.read & self._chosen[layout.CONTROL]
        m.d.comb += due.eq(pending & ~busy)
        m.d.sync += [
            began.eq(launching),
            control.start.eq(launching & ~refused),
            pending.eq(asked | (pending & ~launching)),
            busy.eq(launching | (busy & ~ending)),
            counting.eq(busy & ~ending),
            # An event in the very cycle of a read is kept for the next one.
            done.eq(ending | (done & ~seen)),
            ready.eq(launching | (ready & ~seen)),
            status.eq(status | Cat(self.read_error, self.write_error)),
        ]
        with m.If(launching):
            m.d.sync += status.eq(Cat(Const(0, 2), refused))
        # The count runs a cycle late, so that only registers steer its 64 bits.
        with m.If(began):
            m.d.sync += cycles.eq(0)
        with m.Elif(counting):
            m.d.sync += cycles.eq(cycles + 1)
        return {
            layout.CONTROL: Cat(pending, done, ~busy & ~pending, ready),
            layout.STATUS: status,
            layout.CYCLES: cycles[:32],
            layout.CYCLES + WORD_BYTES: cycles[32:],
        }

    def _interrupts(self, m: Module, launching: Value, ending: Value) -> dict[int, Value]:
        value = self.access.write_data
        allowed, enabled, raised = Signal(), Signal(2), Signal(2)
        with m.If(self._written(layout.GLOBAL_INTERRUPT_ENABLE)[0]):
            m.d.sync += allowed.eq(value[0])
        with m.If(self._written(layout.INTERRUPT_ENABLE)[0]):
            m.d.sync += enabled.eq(value[:2])
        toggled = Mux(self._written(layout.INTERRUPT_STATUS)[0], value[:2], 0)
        m.d.sync += raised.eq((raised ^ toggled) | (enabled & Cat(ending, launching)))
        m.d.comb += self.interrupt.eq(allowed & raised.any())
        return {
            layout.GLOBAL_INTERRUPT_ENABLE: allowed,
            layout.INTERRUPT_ENABLE: enabled,
            layout.INTERRUPT_STATUS: raised,
        }
