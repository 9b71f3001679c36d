"""Keeps a private variable with the attribute `memory` in RAM, though its indices are constant."""

from __future__ import annotations

import re

PIN = "ndpipe-pin"
"""Does nothing with an address, but LLVM cannot know that, and leaves the variable whole."""

_ASKING = re.compile(r"^(!\d+) = .*!DILocalVariable\(.*\\22memory\\22", re.MULTILINE)
_DECLARED = re.compile(r"^ +#dbg_declare\(ptr (%\S+), (!\d+), .*\n", re.MULTILINE)


def pin_memories(text: str) -> str:
    asking = set(_ASKING.findall(text))

    def pin(found: re.Match[str]) -> str:
        return found[0] + f"  call void @{PIN}(ptr {found[1]})\n" * (found[2] in asking)

    declaration = f"declare void @{PIN}(ptr) nounwind willreturn memory(inaccessiblemem: write)"
    return f"{_DECLARED.sub(pin, text)}\n{declaration}\n" if asking else text
