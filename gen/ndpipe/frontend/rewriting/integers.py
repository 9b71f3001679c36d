"""Intel's integers of any width, as C's `_BitInt`. Neither is promoted to `int` in arithmetic."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ndpipe.frontend.rewriting.tokens import ATTRIBUTE, Token, after, text_at

HEADER = "ihc_apint.h"
WIDEST = 64
_EXTENSION = re.compile(r"#pragma OPENCL\s+EXTENSION\s+cl_\w+_arbitrary_precision_integers\b")
_TYPES = {"ap_int": ["_BitInt", "("], "ap_uint": ["unsigned", "_BitInt", "("]}


def header() -> str:
    lines = ["#pragma once", f'#line 1 "<{HEADER}>"']
    lines += [f"typedef _BitInt({n}) int{n}_t;" for n in range(2, WIDEST + 1)]
    lines += [f"typedef unsigned _BitInt({n}) uint{n}_t;" for n in range(1, WIDEST + 1)]
    return "\n".join([*lines, ""])


def spell_widths(tokens: Sequence[Token]) -> list[Token]:
    """Rewrites `ap_int<N>`, `ap_uint<N>` and `int __attribute__((__ap_int(N)))`."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token, end = tokens[index], index + 1
        if token.text in _TYPES and text_at(tokens, end) == "<":
            while text_at(tokens, end) != ">":
                if text_at(tokens, end) in (";", ""):
                    raise token.error(f"'{token.text}<' has no closing '>'")
                end = after(tokens, end)
            result += [*map(token.saying, _TYPES[token.text]), *tokens[index + 2 : end]]
            result.append(tokens[end].saying(")"))
            end += 1
        elif token.text in ATTRIBUTE and text_at(tokens, index + 3) == "__ap_int":
            result[-1:] = _instead_of_int(result[-1], token)
            result += tokens[index + 4 : after(tokens, index + 4)]
            end = after(tokens, index)
        elif not _EXTENSION.match(token.text):
            result.append(token)
        index = end
    return result


def _instead_of_int(before: Token, attribute: Token) -> list[Token]:
    if before.text not in ("int", "uint", "unsigned", "signed"):
        raise attribute.error("'__ap_int' must follow `int` or `unsigned int`", "Write ap_int<N>.")
    sign = {"int": "", "uint": "unsigned"}.get(before.text, before.text)
    return [before.saying(word) for word in (sign, "_BitInt") if word]
