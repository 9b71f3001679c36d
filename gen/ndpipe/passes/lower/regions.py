"""Turns branches into enables and selects, and cycles into loops with one exit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import Instruction, Local, Module, Undefined
from ndpipe.frontend.program import Program, Signature
from ndpipe.ir import Carried, Kernel, Loop, Op, Result, gathers_group
from ndpipe.ir.build import Builder
from ndpipe.ir.rewrite import give_name
from ndpipe.job import Triple
from ndpipe.passes.llvm.flow import Edge, Flow, analyse
from ndpipe.passes.lower.hints import Properties, read_hints, unheeded
from ndpipe.passes.lower.instructions import Instructions
from ndpipe.passes.lower.pointers import Pointers

Choices = Sequence[tuple[Edge, Op]]
"""Edges of which exactly one was taken, if it matters, each with the flag that says so."""


def lower(
    program: Program,
    module: Module,
    signature: Signature,
    warn: Callable[[str], None],
    compute_id: Triple = (0, 0, 0),
) -> Kernel:
    """`module` is the program's, prepared. Each copy of an autorun kernel is lowered apart."""
    return _Lowering(program, module, signature, warn, compute_id).run()


class _Paths:
    """Whether a node is reached, given that one of its dominators is.

    Leaving out the conditions further up keeps selects short, and uniform values uniform.
    """

    def __init__(self, b: Builder, flow: Flow) -> None:
        self._b, self._flow = b, flow
        self.steps: dict[str, Op] = {}
        """For each node, given its nearest dominator."""
        self._from: dict[str, dict[str, Op]] = {}

    def between(self, dominator: str, node: str) -> Op:
        """Paths from one dominator share their beginnings, as the arms of `else if` do."""
        known = self._from.setdefault(dominator, {dominator: self._b.const(1, 1)})
        way: list[str] = []
        while node not in known:
            way.append(node)
            node = self._flow.dominator[node]
        flag = known[node]
        for step in reversed(way):
            flag = known[step] = self._b.all(flag, self.steps[step])
        return flag


class _Lowering:
    def __init__(
        self,
        program: Program,
        module: Module,
        signature: Signature,
        warn: Callable[[str], None],
        compute_id: Triple,
    ) -> None:
        self.limits = program.limits
        self.b = Builder(limits=program.limits)
        self.function = function = module.functions[signature.name]
        self.kernel = Kernel(signature, self.b.region)
        self.warn = warn
        self.blocks = {block.label: block.instructions for block in function.blocks}
        self.block_order = {label: k for k, label in enumerate(self.blocks)}
        self.loop_numbers = count()
        self.pointers = Pointers(program, module, function, signature)
        self.kernel.signature = replace(signature, tables_from=self.pointers.tables_from)
        layout = Layout(module.pointer_bits)
        self.code = Instructions(
            self.b,
            self.kernel,
            function,
            layout,
            self.pointers,
            self.loop_numbers,
            compute_id,
            program.rtl,
        )
        self.taken: dict[Edge, Op] = {}
        """Whether an edge is taken, given that its node is reached."""
        self.used_in: dict[str, set[str]] = defaultdict(set)
        for label, instructions in self.blocks.items():
            for operand in (v for i in instructions for v in i.operands if isinstance(v, Local)):
                self.used_in[operand.name].add(label)

    def run(self) -> Kernel:
        self._region(analyse(self.function), self.b.const(1, 1))
        return self.kernel

    def _region(self, flow: Flow, alive: Op) -> dict[str, Op]:
        """Returns whether each node is reached, given that the region is entered."""
        b = self.b
        paths = _Paths(b, flow)
        reached = {flow.header: b.const(1, 1)}
        for node in flow.nodes:
            entries: Choices = []
            if node != flow.header:
                entries = [
                    (edge, b.all(paths.between(flow.dominator[node], source), self.taken[edge]))
                    for source, edge in flow.incoming[node]
                ]
                flags = [b.const(1, 1)] if node in flow.rejoins else [f for _, f in entries]
                paths.steps[node] = b.any(*flags)
                reached[node] = b.all(reached[flow.dominator[node]], paths.steps[node])
            enable = b.all(alive, reached[node])
            if node in flow.loops:
                self._loop(flow.loops[node], entries, enable)
            else:
                self._block(node, entries, enable)
        return reached

    def _block(self, label: str, entries: Choices, enable: Op) -> None:
        *instructions, last = self.blocks[label]
        for instruction in instructions:
            if instruction.opcode != "phi":
                self._define(instruction, self.code.lower(instruction, enable))
            elif entries:
                self._define(instruction, self._merge(instruction, entries))
        if last.opcode == "br" and len(set(last.labels)) == 2:
            condition = self.code.value(last.operands[0])
            self.taken[label, last.labels[0]] = condition
            self.taken[label, last.labels[1]] = self.b.invert(condition)
        elif last.opcode == "br":
            self.taken[label, last.labels[0]] = self.b.const(1, 1)
        elif last.opcode not in ("ret", "unreachable"):
            location = last.location or self.kernel.signature.location
            raise SourceError.at(location, f"the jump '{last.opcode}' is not supported")

    def _define(self, instruction: Instruction, value: Op | None) -> None:
        if value is not None:
            self.code.values[instruction.name] = value
            if variable := self.function.variables.get(instruction.name):
                give_name(value, variable.name)

    def _merge(self, phi: Instruction, choices: Choices) -> Op:
        value = self.code.value
        incoming = dict(zip(phi.labels, phi.operands, strict=True))
        defined = [c for c in choices if not isinstance(incoming[c[0][0]], Undefined)] or choices
        merged = value(incoming[defined[-1][0][0]])
        for (source, _), flag in reversed(defined[:-1]):
            merged = self.b.select(flag, value(incoming[source]), merged)
        return merged

    def _loop(self, flow: Flow, entries: Choices, enable: Op) -> None:
        b = self.b
        number, (location, asked) = next(self.loop_numbers), self._pragmas(flow, entries)
        phis = [i for i in self.blocks[flow.header] if i.opcode == "phi"]
        initial = [self._merge(phi, entries) for phi in phis]
        b.open_region()
        b.location = location
        alive = b.append(Carried(enable))
        carried = [b.append(Carried(value)) for value in initial]
        for phi, value in zip(phis, carried, strict=True):
            self._define(phi, value)
        reached = self._region(flow, alive)
        b.location = location
        repeats = [(edge, b.all(reached[node], self.taken[edge])) for node, edge in flow.repeats]
        exits = [(edge, b.all(reached[node], self.taken[edge])) for node, edge in flow.exits]
        again = b.all(alive, b.any(*(flag for _, flag in repeats)))
        following = {c: self._merge(phi, repeats) for c, phi in zip(carried, phis, strict=True)}
        body = b.close_region()
        grouped = any(map(gathers_group, body))
        for warning in unheeded(asked, location, self.limits, grouped=grouped):
            self.warn(warning)
        declared = self.pointers.declared(i for label in flow.blocks for i in self.blocks[label])
        hints = read_hints(asked, *declared, dict(self.kernel.signature.rolled).get(location))
        loop = Loop(number, body, again, {alive: again, **following}, grouped, hints, alive=alive)
        self._leave(b.append(loop), flow, exits)

    def _leave(self, loop: Loop, flow: Flow, exits: Choices) -> None:
        """Outside the loop, its values and exits mean those of its last iteration."""
        b, values = self.b, self.code.values
        for edge, flag in exits:
            only = len(exits) == 1
            self.taken[edge] = b.const(1, 1) if only else b.make(Result(loop, flag))
        for label in sorted(flow.blocks, key=self.block_order.__getitem__):
            for instruction in self.blocks[label]:
                if self.used_in[instruction.name] - flow.blocks:
                    inner = values[instruction.name]
                    result = b.make(Result(loop, inner))
                    self._define(instruction, result)
                    give_name(result, inner.name)

    def _pragmas(self, flow: Flow, entries: Choices) -> tuple[Location, Properties]:
        """Where a loop starts, and what its pragmas ask for."""
        closing = [self.blocks[edge[0]][-1] for _, edge in flow.repeats]
        # Where an inner loop ends straight at this one's head, LLVM gives both the inner pragmas.
        ends = (edge[0] for inner in _nested(flow) for _, edge in inner.repeats)
        theirs = [self.blocks[label][-1].loop for label in ends]
        hints = next((b.loop for b in closing if b.loop and b.loop not in theirs), None)
        jumps = [i for edge, _ in entries if not (i := self.blocks[edge[0]][-1]).operands]
        places = [
            hints and hints.location,
            *(i.location for i in (*jumps, *self.blocks[flow.header], *closing)),
        ]
        location = next(filter(None, places), self.kernel.signature.location)
        return location, hints.properties if hints else {}


def _nested(flow: Flow) -> list[Flow]:
    return [each for inner in flow.loops.values() for each in (inner, *_nested(inner))]
