"""Rewrites the few forms in clang's IR that the compiler and the model should never meet."""

from __future__ import annotations

import re

from ndpipe.frontend import dialect
from ndpipe.frontend.diagnostics import Diagnostic

_LINE_WITH_STRING = re.compile(r'^[@ ].* x i8\] c".*', re.MULTILINE)
_STRING = re.compile(r'( x i8\] c")([^"]*")')
_ESCAPES = {ord(character): f"\\{ord(character):02X}" for character in " @!_"}

# SPIR leaves the value of a null pointer open, so clang writes it as a cast that LLVM cannot
# fold. Here it is 0 in every address space.
_NULL = re.compile(r"addrspacecast \(ptr addrspace\(4\) null to ptr(?: addrspace\(\d\))?\)")

# `#pragma OPENCL FP_CONTRACT ON` overrides -ffp-contract=off. It allows fusing and does not ask
# for it, so a multiplication and an addition honour it.
_TYPE = r"(?:half|float|double|<\d+ x \w+>)"
_OPERAND = r"(?:<[^>]*>|[^,])+"
_MULTIPLY_ADD = re.compile(
    rf"^  (?P<result>%\S+) = call (?P<flags>[a-z ]*?)(?P<type>{_TYPE}) @llvm\.fmuladd\.\w+\("
    rf"(?P=type) (?P<a>{_OPERAND}), (?P=type) (?P<b>{_OPERAND}), (?P=type) (?P<c>.*)\)"
    r"(?P<attached>.*)",
    re.MULTILINE,
)

# Every cast of ours saturates, so the intrinsic that `folding` asks for is a plain one.
_SATURATING_CAST = re.compile(r"= call (i\d+) @llvm\.(fpto[su]i)\.sat\.[\w.]+\((.*)\)(?: #\d+)?")

# clang pads vectors with poison, which LLVM spreads to all that is computed from it.
_POISON = re.compile(r"(?<= )poison\b")
_INSTRUCTION = re.compile(r"^  [^#\n]* poison\b.*", re.MULTILINE)

# The attribute `optnone` never reaches clang, so this comes from `#pragma clang optimize off`.
_UNOPTIMISED = re.compile(r"^(attributes .*) noinline (.*)optnone ", re.MULTILINE)


def shield_strings(text: str) -> str:
    """The same IR, in which no pattern for code can match what the user wrote in a string."""

    def escaped(string: re.Match[str]) -> str:
        return string[1] + string[2].translate(_ESCAPES)

    return _LINE_WITH_STRING.sub(lambda line: _STRING.sub(escaped, line[0]), text)


def tidy(text: str) -> tuple[str, list[Diagnostic]]:
    text = shield_strings(text)
    text = _MULTIPLY_ADD.sub(_unfuse, _NULL.sub("null", text))
    text = _SATURATING_CAST.sub(r"= \2 \3 to \1", text)
    text = _INSTRUCTION.sub(lambda line: _POISON.sub("zeroinitializer", line[0]), text)
    text, unoptimised = _UNOPTIMISED.subn(r"\1 \2", text)
    what = f"pragma 'clang optimize' is ignored: {dialect.why_ignored('optnone')}"
    return text, [Diagnostic("warning", None, what)] if unoptimised else []


def _unfuse(call: re.Match[str]) -> str:
    product = f"%product-{call.start()}"
    typed = call["flags"] + call["type"]
    return (
        f"  {product} = fmul {typed} {call['a']}, {call['b']}{call['attached']}\n"
        f"  {call['result']} = fadd {typed} {product}, {call['c']}{call['attached']}"
    )
