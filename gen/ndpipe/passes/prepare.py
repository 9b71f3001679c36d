"""Has LLVM's `opt` inline helpers, turn variables into values, and unroll where asked.

The list is short on purpose. LLVM's other passes shape code for a processor, and the region IR's
builder does the folding that hardware needs.
"""

from __future__ import annotations

import re

from ndpipe.frontend import optimise
from ndpipe.frontend.llvm import Module

UNROLL_LIMIT = 1 << 17
"""The most LLVM instructions that one loop may unroll into."""

_TIDY = "sroa<modify-cfg>,early-cse,simplifycfg"
_UNROLL = "loop-unroll<no-partial;no-peeling;no-runtime;no-upperbound>"
# An inner loop's trip count may become constant only once the loop around it is unrolled.
_NEST_DEPTH = 4
_PASSES = "forceattrs,always-inline,function({})".format(
    ",".join(
        [_TIDY, _TIDY, "loop(loop-rotate)"]
        + [_UNROLL, _TIDY] * _NEST_DEPTH
        + ["lower-switch", "fix-irreducible"]
    )
)
_FLAGS = (
    "-force-attribute=alwaysinline",
    "-force-remove-attribute=noinline",
    "-unroll-threshold=1",  # so only where a pragma asks; 0 would stop that too
    "-unroll-max-iteration-count-to-analyze=0",
    f"-pragma-unroll-threshold={UNROLL_LIMIT}",
    f"-pragma-unroll-full-max-iterations={UNROLL_LIMIT}",
    "-rotation-max-header-size=64",
)

FLOAT_PREFIX = "ndpipe."
_FLOAT_INSTRUCTION = re.compile(
    r"^(?P<result>\s+%\S+ = )"
    r"(?P<opcode>fadd|fsub|fmul|fdiv|fcmp|fptosi|fptoui|sitofp|uitofp|fpext|fptrunc) "
    r"(?:(?:fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|nneg) )*"
    r"(?:(?P<predicate>[ou](?:eq|gt|ge|lt|le|ne)|ord|uno|true|false) )?"
    r"(?P<type><[^>]*>|\w+) (?P<operands>.*?)(?: to (?P<target><[^>]*>|\w+))?(?P<metadata>, !.*)?$",
    re.MULTILINE,
)


def prepare(text: str) -> Module:
    # A bare `#pragma unroll` asks for the whole loop, where LLVM would settle for a part.
    text = text.replace('!"llvm.loop.unroll.enable"', '!"llvm.loop.unroll.full"')
    return optimise(_hide_float_arithmetic(_free_pure_calls(text)), _PASSES, *_FLAGS)[0]


def _free_pure_calls(text: str) -> str:
    """clang marks every call convergent, which stops partial unrolling. Only a barrier is."""
    text = re.sub(r"^(attributes #\d+ = \{.*?) convergent\b", r"\1", text, flags=re.MULTILINE)
    return re.sub(r"^(declare .*barrier\w*\(.*\).*) #", r"\1 convergent #", text, flags=re.M)


def _hide_float_arithmetic(text: str) -> str:
    """Turns each float instruction into a call of `ndpipe.<opcode>.<predicate>.<number>`.

    LLVM would fold `x * 1.0f` to `x`, and constants by its own rules. Either can differ from the
    operators on subnormals, on NaN and out of range.
    """
    declared: dict[tuple[str, str, str], str] = {}

    def to_call(found: re.Match[str]) -> str:
        operands = _split_operands(found["operands"])
        compared = re.sub(r"half|float|double", "i1", found["type"])
        result = found["target"] or (compared if found["predicate"] else found["type"])
        stem = f"{FLOAT_PREFIX}{found['opcode']}.{found['predicate'] or ''}"
        key = (stem, result, ", ".join([found["type"]] * len(operands)))
        callee = declared.setdefault(key, f"{stem}.{len(declared)}")
        args = ", ".join(f"{found['type']} {operand}" for operand in operands)
        debug = re.search(r", !dbg !\d+", found["metadata"] or "")
        return f"{found['result']}call {result} @{callee}({args}){debug[0] if debug else ''}"

    text = _FLOAT_INSTRUCTION.sub(to_call, text)
    pure = "nounwind willreturn speculatable memory(none)"
    lines = [
        f"declare {result} @{name}({args}) {pure}" for (_, result, args), name in declared.items()
    ]
    return "\n".join([text, *lines, ""])


def _split_operands(text: str) -> list[str]:
    depth = 0
    for at, character in enumerate(text):
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            return [text[:at], text[at + 1 :].strip()]
    return [text]
