"""The built-in functions that are written in OpenCL C. Only the hardware is made from them.

A file defines scalar overloads, which also serve every vector width, or the exact overloads of a
function that does not work element by element. It must spell out the name of each function that
it defines, bar a `native_` or `half_` in front, since only files that mention a name are searched.
"""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import NamedTuple

from ndpipe import tools
from ndpipe.frontend.tidy import tidy

_FOLDER = Path(__file__).parent
_INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")
_FLAGS = (
    *("-x", "cl", "-cl-std=CL1.2", "-O1", "-Xclang", "-disable-llvm-passes"),
    *("-fgnu89-inline", "-fno-strict-aliasing", "-ffp-contract=off", "-nostdlibinc"),
    # Without the whole header, defining one overload would hide all the others of that name.
    *("-cl-no-stdinc", "-include", "opencl-c.h"),
    # There is no -g, so LLVM gives each inlined instruction the line of the user's call.
    *("-S", "-emit-llvm", "-o", "-"),
)


class Target(NamedTuple):
    pointer_bits: int
    subnormals: bool


class Source(NamedTuple):
    path: Path
    text: str
    """With the headers that it includes."""
    words: frozenset[str]

    def arguments(self, target: Target) -> list[str]:
        triple = "spir64" if target.pointer_bits == 64 else "spir"
        return ["-target", triple, *_FLAGS, f"-D__NDPIPE_SUBNORMALS__={target.subnormals:d}"]

    def compile(self, target: Target) -> str:
        """Unoptimised IR."""
        return tidy(tools.run("clang", *self.arguments(target), self.path).stdout)[0]


def mentioning(name: str) -> list[Source]:
    """The files that might define a function, likeliest first."""
    spellings = {name, re.sub("^(native|half)_", "", name)}
    found = [source for source in _sources() if spellings & source.words]
    # A definition starts at the margin, and a call is indented.
    at_margin = re.compile(rf"^\w[^\n{{=]*\b{re.escape(name)}\b", re.MULTILINE)
    return sorted(found, key=lambda source: not at_margin.search(source.text))


@functools.cache
def _sources() -> list[Source]:
    texts = {path: _with_headers(path) for path in sorted(_FOLDER.rglob("*.cl"))}
    return [
        Source(path, text, frozenset(re.findall(r"\w+", _COMMENT.sub("", text))))
        for path, text in texts.items()
    ]


def _with_headers(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    headers = dict.fromkeys(_INCLUDE.findall(text))
    return "\n".join([text, *(_with_headers(path.parent / header) for header in headers)])
