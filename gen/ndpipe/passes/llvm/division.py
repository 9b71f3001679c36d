"""Keeps LLVM from reasoning about division by zero, and about `INT_MIN / -1`.

To LLVM they cannot happen, so after `a / b` it would fold `b == 0` to false. OpenCL allows both,
and leaves only the result open. So each division is guarded in a way that LLVM folds once the
divisor is a harmless constant, and that lowering takes off again where it is not.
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
    r"(?P<a><[^>]*>|[^,(]+(?:\(.*?\))?), (?P<b>(?!\d*[1-9])[^!\n]*?)(?P<metadata>, !.*)?$",
    re.MULTILINE,
)


def guard_divisions(text: str) -> str:
    declarations: dict[str, str] = {}

    def guard(found: re.Match[str]) -> str:
        result, opcode, type, a, b, metadata = found.groups("")
        callee = f"@{BY_ZERO_PREFIX}{opcode}.{re.sub(r'[^0-9x]', '', type)}"
        declarations[callee] = f"declare {type} {callee}({type}, {type}) {PURE}"
        stem = f"%division-{found.start()}"
        flags, element = re.sub(r"i\d+", "i1", type), re.findall(r"i\d+", type)[0]
        lines = [f"{stem}.zero = icmp eq {type} {b}, zeroinitializer"]
        fault = f"{stem}.zero"
        if opcode.startswith("s"):
            spelling = "{}" if type == element else f"splat ({element} {{}})"
            lowest, fault = -(1 << int(element[1:]) - 1), f"{stem}.fault"
            lines += [
                f"{stem}.lowest = icmp eq {type} {a}, {spelling.format(lowest)}",
                f"{stem}.negates = icmp eq {type} {b}, {spelling.format(-1)}",
                f"{stem}.overflows = and {flags} {stem}.lowest, {stem}.negates",
                f"{fault} = or {flags} {stem}.zero, {stem}.overflows",
            ]
        if_fault = f"select {flags} {fault}, {type} {stem}.open, {type}"
        lines += [
            f"{stem}.open = call {type} {callee}({type} {a}, {type} {b})",
            f"{stem}.divisor = {if_fault} {b}",
            f"{stem}.plain = {opcode} {type} {a}, {stem}.divisor",
            f"{stem}.either = {if_fault} {stem}.plain",
            f"{result} = freeze {type} {stem}.either",  # so no select of the source sees the call
        ]
        return "\n".join(f"  {line}{metadata}" for line in lines)

    return "\n".join([_DIVISION.sub(guard, text), *declarations.values(), ""])
