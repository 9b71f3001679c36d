"""Tells LLVM three things about clang's loops that it would otherwise get wrong for hardware."""

from __future__ import annotations

import math
import re
from collections import Counter

_DEFINITION = re.compile(r"^define .*?^\}", re.MULTILINE | re.DOTALL)
_LABEL = re.compile(r"^([-\w.$]+):.*\n(?!.* = phi )", re.MULTILINE)
_JUMP = re.compile(r"label %([-\w.$]+)")
_LOOP = re.compile(r", !llvm\.loop !\d+")
_ALLOCA = re.compile(r"^  (%\S+) = alloca ([^,]+), ", re.MULTILINE)
_STRUCT = re.compile(r"^(%\S+) = type (.*)", re.MULTILINE)
_CLOSING = re.compile(r"^  br .*?label %([-\w.$]+).*, !llvm\.loop !\d+.*$", re.MULTILINE)
KEPT = "llvm.sideeffect"
"""A call that does nothing, and that LLVM does not remove."""
_MOST_PARTS = 64
"""LLVM splits the store that unsets a variable into one for each of its parts."""
_BEGINNING = re.compile(
    r"^  call void @llvm\.lifetime\.start[\w.]*\(.*ptr (%[^)]+)\).*\n", re.MULTILINE
)


def shape_loops(text: str) -> str:
    structs = dict(_STRUCT.findall(text))

    def shaped(function: re.Match[str]) -> str:
        return _own_latches(_one_latch(_forget_unset(function[0], structs)))

    text = _DEFINITION.sub(shaped, text)
    return text + f"\ndeclare void @{KEPT}()\n" * (f"@{KEPT}(" in text)


def _parts(type: str, structs: dict[str, str]) -> int:
    """At least as many as it has."""
    members = (
        _parts(structs[name], structs) for name in re.findall(r"%[\w.$]+", type) if name in structs
    )
    return math.prod(map(int, re.findall(r"\[(\d+) x", type))) * (
        1 + type.count(",") + sum(members)
    )


def _forget_unset(function: str, structs: dict[str, str]) -> str:
    """A variable that a loop declares and does not set would keep its last iteration's value."""
    found = _ALLOCA.findall(function)
    types = {name: type for name, type in found if _parts(type, structs) <= _MOST_PARTS}

    def forget(found: re.Match[str]) -> str:
        type = types.get(found[1])
        return found[0] + (f"  store {type} undef, ptr {found[1]}\n" if type else "")

    return _BEGINNING.sub(forget, function)


def _one_latch(function: str) -> str:
    """LLVM makes a nest of a loop with several ways back, as `continue` gives a `while`.

    clang writes blocks in the source's order, so those are the jumps to an earlier label.
    """
    starts = {found[1]: found.start() for found in _LABEL.finditer(function)}
    back = Counter(j[1] for j in _JUMP.finditer(function) if starts.get(j[1], j.end()) < j.start())
    for header in (label for label, jumps in back.items() if jumps > 1):
        start = function.index(f"\n{header}:")
        jump = re.compile(rf"label %{re.escape(header)}(?![-\w.$])")
        lines, marks = function[start:].split("\n"), ""
        for k in (k for k, line in enumerate(lines) if jump.search(line)):
            if _LOOP.search(lines[k]):
                marks = "".join(re.findall(r", !(?:dbg|llvm\.loop) !\d+", lines[k]))
            lines[k] = jump.sub(f"label %{header}-latch", _LOOP.sub("", lines[k]))
        lines[-1:] = [f"{header}-latch:", f"  br label %{header}{marks}", "}"]
        function = function[:start] + "\n".join(lines)
    return function


def _own_latches(function: str) -> str:
    """An outer loop's last block may become empty, as `for (j = i + 1;` takes over its `i++`.

    LLVM would then close both loops with one branch, which has room for the pragmas of only one.
    """

    def kept(branch: re.Match[str]) -> str:
        header = function.find(f"\n{branch[1]}:")
        outer = 0 <= header < branch.start() and _LOOP.search(function, header, branch.start())
        return f"  call void @{KEPT}()\n{branch[0]}" if outer else branch[0]

    return _CLOSING.sub(kept, function)
