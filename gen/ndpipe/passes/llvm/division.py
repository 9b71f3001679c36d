"""Keeps LLVM from reasoning about division by zero.

To LLVM it cannot happen, so after `a / b` it would fold `b == 0` to false. OpenCL allows it, and
leaves only the result open. So each division is guarded in a way that LLVM folds once the divisor
is a constant, and that lowering takes off again where it is not.
"""

from __future__ import annotations

import re

BY_ZERO_PREFIX = "ndpipe-by-zero."
"""Starts the name of a function that stands for a division, and goes on with its opcode. A select
whose first choice is a call of one is a guard, and means its second choice."""
PURE = "nounwind willreturn speculatable memory(none)"
"""The attributes of a function that LLVM may move, share and drop like an addition."""

_DIVISION = re.compile(
    r"^  (?P<result>%\S+) = (?P<opcode>[su]div|[su]rem) (?P<type><\d+ x i\d+>|i\d+) "
    r"(?P<a><[^>]*>|[^,]+), (?P<b>%[^,\s]+|<[^>]*>|zeroinitializer|0)(?P<metadata>, !.*)?$",
    re.MULTILINE,
)


def guard_divisions(text: str) -> str:
    declarations: dict[str, str] = {}

    def guard(found: re.Match[str]) -> str:
        result, opcode, type, a, b, metadata = found.groups("")
        callee = f"@{BY_ZERO_PREFIX}{opcode}.{re.sub(r'[^0-9x]', '', type)}"
        declarations[callee] = f"declare {type} {callee}({type}, {type}) {PURE}"
        stem = f"%division-{found.start()}"
        if_zero = f"select {re.sub(r'i[0-9]+', 'i1', type)} {stem}.zero, {type} {stem}.open, {type}"
        lines = [
            f"{stem}.zero = icmp eq {type} {b}, zeroinitializer",
            f"{stem}.open = call {type} {callee}({type} {a}, {type} {b})",
            f"{stem}.divisor = {if_zero} {b}",
            f"{stem}.plain = {opcode} {type} {a}, {stem}.divisor",
            f"{stem}.either = {if_zero} {stem}.plain",
            f"{result} = freeze {type} {stem}.either",  # so no select of the source sees the call
        ]
        return "\n".join(f"  {line}{metadata}" for line in lines)

    return "\n".join([_DIVISION.sub(guard, text), *declarations.values(), ""])
