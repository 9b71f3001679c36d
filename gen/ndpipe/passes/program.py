"""Keeps shifts and fills from LLVM's unroller, as long as they do become delay lines."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from ndpipe.errors import Location, SourceError, describe
from ndpipe.frontend import parse
from ndpipe.frontend.llvm import Function, Instruction, Module
from ndpipe.frontend.program import Program
from ndpipe.ir import Loop, walk
from ndpipe.library import Target
from ndpipe.passes.llvm.link import link
from ndpipe.passes.llvm.prepare import HELD, UNROLL, inline, prepare, rewrite, unroll
from ndpipe.passes.llvm.rtl_calls import call_modules
from ndpipe.passes.llvm.shift_loops import find_candidates
from ndpipe.passes.llvm.trips import check_unrolled, read_trips, unrolled_in_part
from ndpipe.passes.lower import lower
from ndpipe.passes.lower.builtins import is_primitive
from ndpipe.passes.transforms.shifts.counting import trip_count
from ndpipe.passes.transforms.shifts.survey import Survey, survey

MOST_UNROLLED_IN_RAM = 128
"""Iterations of a shift or fill of an array that stays a RAM, where each needs a port's turn."""


@dataclass
class _Verdict:
    released: set[int] = field(default_factory=set[int])
    """The loops that LLVM must unroll after all."""
    warnings: list[str] = field(default_factory=list[str])


def prepare_program(
    program: Program, warn: Callable[[str], None], *, subnormals: bool = False
) -> Module:
    """The module to lower the program's kernels from."""
    text = link(
        rewrite(call_modules(program.text, program)),
        Target(program.module.pointer_bits, subnormals),
        is_primitive,
    )
    if "llvm.loop.unroll." not in text:
        return prepare(text, program)
    text, counts = inline(text, program)
    trips, functions = read_trips(counts), parse(text).functions
    branches = [branch for f in functions.values() for branch in _closing_branches(f)]
    held: set[Instruction] = set()
    for name, function in functions.items():
        # Every other function has been inlined, so unrolling it would be wasted.
        is_kernel = name in program.kernels
        held.update(
            find_candidates(function, trips[name]) if is_kernel else _closing_branches(function)
        )
    factors = {b: n for k in program.kernels for b, n in unrolled_in_part(functions[k], trips[k])}
    while True:
        for name in program.kernels:
            check_unrolled(functions[name], trips[name], held, program.limits)
        instead = [
            (HELD, place) if b in held else (UNROLL, factors[b]) if b in factors else None
            for place, b in enumerate(branches)
        ]
        module = unroll(text, instead, program)
        verdicts = [_try(program, module, name) for name in program.kernels]
        released = {place for verdict in verdicts for place in verdict.released}
        if not released:
            for warning in (warning for verdict in verdicts for warning in verdict.warnings):
                warn(warning)
            return module
        held -= {branches[place] for place in released}


def _closing_branches(function: Function) -> list[Instruction]:
    return [i for block in function.blocks for i in block.instructions if i.loop]


@contextmanager
def _labelled(function: Function) -> Generator[dict[Location, Location]]:
    """Gives each held loop, for a while, a location whose line is its number.

    Its true one, which this yields, may be shared with all the other loops of a macro.
    """
    originals = {i: i.loop for i in _closing_branches(function) if i.loop}
    true_places: dict[Location, Location] = {}
    for branch, hints in originals.items():
        if (number := hints.properties.get(HELD)) is not None and hints.location:
            label = Location(HELD, number)
            true_places[label] = hints.location
            branch.loop = replace(hints, location=label)
    try:
        yield true_places
    finally:
        for branch, hints in originals.items():
            branch.loop = hints


def _try(program: Program, module: Module, name: str) -> _Verdict:
    with _labelled(module.functions[name]) as places:
        if not places:
            return _Verdict()
        try:
            found = survey(lower(program, module, program.kernels[name], lambda _: None))
        except SourceError:  # Unrolling may cure it. If not, it is raised again later.
            return _Verdict({label.line for label in places})
    left = {
        op: op.location
        for op in walk(found.kernel.body)
        if isinstance(op, Loop) and op.location and op.location in places and not found.vanishes(op)
    }
    # Unrolling these may give the others the constant indices that they need.
    if others := {label.line for op, label in left.items() if op not in found.swept}:
        return _Verdict(others)
    verdict = _Verdict()
    for op, label in left.items():
        why = _why_a_ram(op, found)
        if why and (trip_count(op) or 0) > MOST_UNROLLED_IN_RAM:
            hint = "With only constant indices elsewhere, a shift or a fill takes no time."
            what = f"this loop is not unrolled: {why}"
            verdict.warnings.append(describe(places[label], "warning", what, hint))
        else:
            verdict.released.add(label.line)
    return verdict


def _why_a_ram(op: Loop, found: Survey) -> str | None:
    """If the loop sweeps an array that would be a RAM even after unrolling."""
    for memory in found.swept[op]:
        for access, _ in found.obstacles.get(memory, ()):
            where = (access.location or memory.location).brief
            return f"'{memory.name}' must be a RAM, since its index at {where} is not a constant"
    return None
