"""Has LLVM's `opt` inline helpers, turn variables into values, and unroll where asked.

The list is short on purpose. LLVM's other passes shape code for a processor, and the region IR's
builder does the folding that hardware needs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import count

from ndpipe import tools
from ndpipe.errors import Location, ToolError
from ndpipe.frontend import parse
from ndpipe.frontend.bounded import Outcome, run_within
from ndpipe.frontend.limits import check_instructions, for_compiling, too_many_operations
from ndpipe.frontend.llvm import Module
from ndpipe.frontend.program import Program
from ndpipe.frontend.tidy import shield_strings
from ndpipe.options import Limits
from ndpipe.passes.llvm.channel_calls import pass_by_value
from ndpipe.passes.llvm.division import PURE
from ndpipe.passes.llvm.loop_shapes import shape_loops
from ndpipe.passes.llvm.pinning import pin_memories
from ndpipe.passes.llvm.spans import count_spans
from ndpipe.passes.llvm.undefined import define_behaviour

HELD = "ndpipe.held"
UNROLL = "ndpipe.unroll"

_TIDY = "sroa<modify-cfg>,early-cse,simplifycfg"
# Threading jumps can fold a loop's closing branch into an inner loop's, and so lose its pragmas.
_TIDY_LOOPS = f"{_TIDY}<no-simplify-cond-branch>"
_UNROLL = "loop-unroll<no-partial;no-peeling;no-runtime;no-upperbound>"
# An inner loop's trip count may become constant only once the loop around it is unrolled.
_NEST_DEPTH = 4
# Kernels that are not built go at once, and each helper as soon as it has been inlined.
_PRUNING = "internalize,globaldce"
_INLINING = f"forceattrs,always-inline,function({_TIDY},{_TIDY},loop(loop-rotate))"
_UNROLLING = "function({})".format(",".join([_UNROLL, _TIDY_LOOPS] * _NEST_DEPTH))
_PLAIN_FLOW = "function(lower-switch,fix-irreducible)"
_COUNTING = "function(print<scalar-evolution>)"
_FLAGS = (
    "-force-attribute=alwaysinline",
    "-force-remove-attribute=noinline",
    "-unroll-threshold=1",  # so only where a pragma asks; 0 would stop that too
    "-unroll-max-iteration-count-to-analyze=0",
    "-scalar-evolution-classify-expressions=0",  # so _COUNTING prints only the loops
    "-rotation-max-header-size=64",
)

_NODE = re.compile(r"^!(\d+) = (.*)$", re.MULTILINE)
_CLOSING_BRANCH = re.compile(r", !llvm\.loop !(\d+)")

FLOAT_PREFIX = "ndpipe."
REASSOCIATE = "reassoc"
"""It stands in for the predicate where `#pragma clang fp reassociate` is on."""
_FLOAT_INSTRUCTION = re.compile(
    r"^(?P<result>\s+%\S+ = )"
    r"(?P<opcode>fadd|fsub|fmul|fdiv|fcmp|fptosi|fptoui|sitofp|uitofp|fpext|fptrunc) "
    r"(?P<flags>(?:(?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|nneg) )*)"
    r"(?:(?P<predicate>[ou](?:eq|gt|ge|lt|le|ne)|ord|uno|true|false) )?"
    r"(?P<type><[^>]*>|\w+) (?P<operands>.*?)(?: to (?P<target><[^>]*>|\w+))?(?P<metadata>, !.*)?$",
    re.MULTILINE,
)


def unroll_threshold(limits: Limits) -> int:
    """The most instructions that LLVM unrolls one loop into. Past it, the loop stays."""
    return max(limits.operations // 2, 1)


def prepare(text: str, program: Program) -> Module:
    """Both steps in one run of `opt`, on text that has been through `rewrite`."""
    passes = f"{_PRUNING},{_INLINING},{_UNROLLING},{_PLAIN_FLOW}"
    return _read(_opt(text, passes, program).stdout, program)


def inline(text: str, program: Program) -> tuple[str, str]:
    """The first step, after which each loop has its test at the end.

    Also gives what LLVM has to say of trip counts.
    """
    outcome = _opt(text, f"{_PRUNING},{_INLINING},{_PLAIN_FLOW},{_COUNTING}", program)
    _check_size(outcome.stdout, program)
    if (text := count_spans(outcome.stdout)) != outcome.stdout:
        outcome = _opt(text, _COUNTING, program)
    return shield_strings(outcome.stdout), outcome.stderr


def _opt(text: str, passes: str, program: Program) -> Outcome:
    flags = [*_flags(program.limits), f"-internalize-public-api-list={','.join(program.kernels)}"]
    allowance = for_compiling(program.limits)
    outcome = run_within(allowance, "opt", "-S", f"-passes={passes}", *flags, input=text)
    if outcome.exceeded:
        what = "inlining and unrolling give this file too many operations"
        raise too_many_operations(program.limits, _first_kernel(program), what)
    if outcome.status:
        raise ToolError(f"opt failed on {program.source}\n{outcome.stderr.strip()}")
    return outcome


def _flags(limits: Limits) -> list[str]:
    names = "pragma-unroll-threshold", "pragma-unroll-full-max-iterations"
    return [*_FLAGS, *(f"-{name}={unroll_threshold(limits)}" for name in names)]


def _read(text: str, program: Program) -> Module:
    _check_size(text, program)
    return parse(text)


def _check_size(text: str, program: Program) -> None:
    """Up to half of the instructions may be casts, addresses and branches, which are no work."""
    check_instructions(text, 2 * program.limits.operations, program.limits, _first_kernel(program))


def _first_kernel(program: Program) -> Location:
    return next(iter(program.kernels.values())).location


def unroll(inlined: str, instead: Sequence[tuple[str, int] | None], program: Program) -> Module:
    """The second step. It takes, for each loop's closing branch, what is to replace its pragma.

    That is the property HELD, with the loop's place in that list, or UNROLL with a factor.
    """
    nodes = dict(_NODE.findall(inlined))
    numbers = count(max(map(int, nodes), default=0) + 1)
    choices = iter(instead)
    added: list[str] = []

    def hold(found: re.Match[str]) -> str:
        if (choice := next(choices)) is None:
            return found[0]
        number, mark = next(numbers), next(numbers)
        added.append(f'!{mark} = !{{!"{choice[0]}", i32 {choice[1]}}}')
        items = re.findall(r"!(\d+)", nodes[found[1]])[1:]
        kept = [number, *(item for item in items if "llvm.loop.unroll." not in nodes[item]), mark]
        added.append(f"!{number} = distinct !{{{', '.join(f'!{item}' for item in kept)}}}")
        return f", !llvm.loop !{number}"

    text = "\n".join([_CLOSING_BRANCH.sub(hold, inlined), *added, ""])
    return _read(_opt(text, f"{_UNROLLING},{_PLAIN_FLOW}", program).stdout, program)


def flatten(text: str) -> str:
    """Both steps for a file of the library, so that no pragma of its own is left to act on."""
    passes = f"-passes={_INLINING},{_UNROLLING},globaldce"
    # Inlining a function that returns a struct would leave calls that take metadata.
    plain = "-enable-noalias-to-md-conversion=false"
    return tools.run("opt", "-S", passes, *_flags(Limits()), plain, input=text).stdout


def rewrite(text: str) -> str:
    """Makes clang's IR safe for LLVM to work on."""
    # A bare `#pragma unroll` asks for the whole loop, where LLVM would settle for a part.
    text = text.replace('!"llvm.loop.unroll.enable"', '!"llvm.loop.unroll.full"')
    text = pin_memories(pass_by_value(define_behaviour(shape_loops(text))))
    return _hide_float_arithmetic(_free_pure_calls(text))


def _free_pure_calls(text: str) -> str:
    """clang marks every call convergent, which stops partial unrolling. Only a barrier is."""
    text = re.sub(r"^(attributes #\d+ = \{.*?) convergent\b", r"\1", text, flags=re.MULTILINE)
    gathering = r"^(declare .*(?:barrier|wait_group_events)\w*\(.*\).*) #"
    return re.sub(gathering, r"\1 convergent #", text, flags=re.MULTILINE)


def _hide_float_arithmetic(text: str) -> str:
    """Turns each float instruction into a call of `ndpipe.<opcode>.<predicate>.<types>`.

    LLVM would fold `x * 1.0f` to `x`, and constants by its own rules. Either can differ from the
    operators on subnormals, on NaN and out of range.
    """
    declared: dict[str, str] = {}

    def to_call(found: re.Match[str]) -> str:
        operands = _split_operands(found["operands"])
        compared = re.sub(r"half|float|double", "i1", found["type"])
        result = found["target"] or (compared if found["predicate"] else found["type"])
        manner = found["predicate"] or REASSOCIATE * (REASSOCIATE in found["flags"])
        stem = f"{FLOAT_PREFIX}{found['opcode']}.{manner}"
        callee = re.sub("[< >]", "", f"{stem}.{found['type']}.{result}")
        types = ", ".join([found["type"]] * len(operands))
        declared[callee] = f"declare {result} @{callee}({types}) {PURE}"
        args = ", ".join(f"{found['type']} {operand}" for operand in operands)
        debug = re.search(r", !dbg !\d+", found["metadata"] or "")
        return f"{found['result']}call {result} @{callee}({args}){debug[0] if debug else ''}"

    text = _FLOAT_INSTRUCTION.sub(to_call, text)
    return "\n".join([text, *declared.values(), ""])


def _split_operands(text: str) -> list[str]:
    depth = 0
    for at, character in enumerate(text):
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            return [text[:at], text[at + 1 :].strip()]
    return [text]
