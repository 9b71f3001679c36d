"""Replaces each shifted array by carried values, with rings for the long runs between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from ndpipe.ir import Access, And, Kernel, Loop, Memory, Op, Store, conjuncts, every, walk
from ndpipe.passes.transforms.rings import Ring, StatefulRewriter, Variable
from ndpipe.passes.transforms.shifts.survey import Survey, survey
from ndpipe.passes.transforms.shifts.sweeps import Fill, Sweep, invariants
from ndpipe.passes.transforms.shifts.taps import Part, Span, Taps, span_of


def make_delay_lines(kernel: Kernel) -> Kernel:
    """Must come straight after lowering, as it needs each loop's `alive`."""
    found = survey(kernel)
    return _Delays(found).run() if found.taps else kernel


class _Delays(StatefulRewriter):
    """Variables change as LLVM's own values do: a loop works on them whether or not it was
    entered, and a select after it picks the old ones if it was not. Only RAM heeds `alive`.
    """

    def __init__(self, found: Survey) -> None:
        super().__init__(found.kernel)
        self._found = found
        self._alive: Op | None = None
        self.around: dict[Op, Loop] = {
            op: loop for loop in every(Loop, self.kernel.body) for op in loop.body
        }
        self._arrays = {memory: _Array(self, memory, taps) for memory, taps in found.taps.items()}
        self._swept: set[Memory] = set()

    def assigned_in(self, loop: Loop) -> Iterable[Variable]:
        written = (op.memory for op in walk(loop.body) if isinstance(op, Store))
        arrays = (self._arrays.get(m) for m in dict.fromkeys(written) if m and m not in self._swept)
        return [variable for array in arrays if array for variable in array.variables]

    def visit(self, op: Op) -> None:
        swept = [memory for memory in self._found.swept.get(op, ()) if memory in self._arrays]
        if swept and isinstance(op, Loop):
            self.region(invariants(op))
            self.b.location = op.location
            for memory in swept:
                for sweep in self._arrays[memory].taps.sweeps:
                    if sweep.loop is op:
                        self._sweep(self._arrays[memory], sweep)
            if not self._found.vanishes(op):
                self._swept = set(swept)
                super().visit(op)
                self._swept = set()
        else:
            super().visit(op)

    def loop(self, loop: Loop) -> Loop:

        before = {variable: self.get(variable) for variable in self.assigned_in(loop)}
        skipped = self.b.invert(self._reached(_entry(loop)))
        outer, self._alive = self._alive, loop.alive
        new = super().loop(loop)
        self._alive = outer
        for variable, value in before.items():
            self.assign(variable, value, skipped)
        return new

    def op(self, op: Op) -> Op:
        if not isinstance(op, Access) or op.memory not in self._arrays:
            return super().op(op)
        array = self._arrays[op.memory]
        if op.memory in self._swept:
            return self.b.const(0, op.width)
        if not isinstance(op, Store):
            return array.read(array.taps.parts(span_of(op)))
        array.write(span_of(op), self.value(op.data), self._reached(op.enable))
        return self.b.const(0, 0)

    def _reached(self, enable: Op) -> Op:
        """An enable, given that the loop around it is alive."""
        tests = conjuncts(enable)
        if self._alive not in tests:
            return self.value(enable)
        return self.b.all(*(self.value(t) for t in reversed(tests) if t is not self._alive))

    def _sweep(self, array: _Array, sweep: Sweep) -> None:
        b, entry = self.b, _entry(sweep.loop)
        flags = [self.value(f) if on else b.invert(self.value(f)) for f, on in sweep.conditions]
        array.sweep(sweep, b.all(self._reached(entry), *flags), b.all(self.value(entry), *flags))


def _entry(loop: Loop) -> Op:
    assert loop.alive is not None
    return loop.alive.initial


class _Array:
    def __init__(self, owner: _Delays, memory: Memory, taps: Taps) -> None:
        self._owner, self._b = owner, owner.b
        self.taps = taps
        self._values = {span: Variable(memory.name, 8 * span.size) for span in taps.registers}
        self._blanks: dict[Span, Variable] = {}
        """What the run before a register was last filled with."""
        self._patterns: dict[tuple[Fill, ...], Op] = {}
        in_step: dict[Hashable, list[Span]] = defaultdict(list)
        for span, register in sorted(taps.registers.items(), key=lambda item: item[0]):
            if register.run:
                in_step[register.run, tuple(register.moves), tuple(register.fills)].append(span)
                self._blanks[span] = Variable(memory.name, 8 * span.size)
        self._rings = {self._ring(memory, spans): spans for spans in in_step.values()}
        controls = [variable for ring in self._rings for variable in ring.variables]
        self.variables = [*self._values.values(), *self._blanks.values(), *controls]

    def _ring(self, memory: Memory, spans: Sequence[Span]) -> Ring:
        """Runs that always move together lie side by side in one ring."""
        register = self.taps.registers[spans[0]]
        shifts = [sweep.loop for sweep in register.moves]
        in_one_loop = len({self._owner.around.get(shift) for shift in shifts}) == 1
        return Ring(
            self._owner,
            memory.name,
            shifts[0].location or memory.location,
            width=8 * sum(span.size for span in spans),
            length=register.run,
            distance=register.run // len(set(shifts)) or None if in_one_loop else None,
        )

    def read(self, parts: Iterable[Part]) -> Op:
        return self._b.concat(
            self._b.slice(self._owner.get(self._values[span]), 8 * offset, 8 * size)
            for span, offset, size in parts
        )

    def write(self, span: Span, data: Op, enable: Op) -> None:
        for register, _, size in self.taps.parts(span):
            if register in self._values:
                value = self._b.slice(data, 8 * (register.start - span.start), 8 * size)
                self._owner.assign(self._values[register], value, enable)

    def sweep(self, sweep: Sweep, reached: Op, enable: Op) -> None:
        b, registers = self._b, self.taps.registers
        moved = {s: self.read(r.sources[sweep]) for s, r in registers.items() if sweep in r.moves}
        for ring, spans in self._rings.items():
            if sweep in registers[spans[0]].fills:
                ring.restart(reached)
            elif spans[0] in moved:
                moved |= self._delay(ring, {span: moved[span] for span in spans}, reached, enable)
        for span, value in moved.items():
            mask = int.from_bytes(bytes([registers[span].moves[sweep].mask]) * span.size, "little")
            self._owner.assign(self._values[span], b.binary(And, value, mask), reached)
        self._patterns = {}
        for span, register in registers.items():
            if sweep in register.fills:
                value = self._pattern(tuple(register.fills[sweep]))
                for variable in filter(None, (self._values[span], self._blanks.get(span))):
                    self._owner.assign(variable, value, reached)

    def _delay(
        self, ring: Ring, entering: dict[Span, Op], reached: Op, enable: Op
    ) -> Iterator[tuple[Span, Op]]:
        b = self._b
        leaving = ring.oldest(enable, b.concat(self._owner.get(self._blanks[s]) for s in entering))
        ring.push(enable, b.concat(entering.values()), advance=reached)
        start = 0
        for span in entering:
            yield span, b.slice(leaving, start, 8 * span.size)
            start += 8 * span.size

    def _pattern(self, fills: tuple[Fill, ...]) -> Op:
        b = self._b
        if fills not in self._patterns:
            self._patterns[fills] = b.concat(
                b.const(bit, 1)
                if isinstance(bit, int)
                else b.slice(self._owner.value(bit[0]), bit[1], 1)
                for fill in fills
                for bit in fill.bits
            )
        return self._patterns[fills]
