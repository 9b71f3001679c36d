"""Runs LLVM's passes."""

from __future__ import annotations

import re
from pathlib import Path

from ndpipe import tools
from ndpipe.errors import Location, describe
from ndpipe.frontend.llvm import Module
from ndpipe.frontend.reader import parse

_WARNING = re.compile(r"^warning: (?:(.*?):(\d+):(\d+): )?(.*)", re.MULTILINE)
_NOT_UNROLLED = "loop not unrolled"


def optimise(text: str, passes: str, *flags: str) -> tuple[Module, list[str]]:
    """The module after `opt -passes=...`, and opt's warnings in the words of a source message.

    A loop that could not be unrolled as asked is only reported by the pass `transform-warning`.
    """
    result = tools.run("opt", "-S", f"-passes={passes}", *flags, input=text)
    warnings = [_word(*found) for found in _WARNING.findall(result.stderr)]
    return parse(result.stdout), list(dict.fromkeys(warnings))


def _word(file: str, line: str, column: str, what: str) -> str:
    hint = ""
    if what.startswith(_NOT_UNROLLED):
        what = "this loop could not be unrolled as asked, and stays a loop"
        hint = "Unrolling it whole needs a constant trip count; `#pragma unroll N` does not."
    if not int(line or 0):
        return f"warning: {what}"
    return describe(Location(str(Path(file)), int(line), int(column)), "warning", what, hint)
