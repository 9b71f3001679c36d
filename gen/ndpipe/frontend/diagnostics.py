"""clang's messages, and ours, as the user should read them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from ndpipe.errors import Location, SourceError, describe
from ndpipe.frontend import dialect

_MESSAGE = re.compile(
    r"^(?:(.*?):(\d+):(\d+): |[\w.-]+: )?(?:fatal )?(error|warning|note): "
    r"(.*?)(?: \[-[\w=,#+-]+\])?$",
    re.MULTILINE,
)
_UNKNOWN_ATTRIBUTE = re.compile(r"unknown attribute '(.*?)' ignored")
_MARKER = re.compile(rf"{dialect.MARKER}(\w+)_(\d+)")
_PRAGMA_NAME = re.compile(r'(?:#\s*pragma\s+|_Pragma\s*\(\s*")(\w+)')
_NEEDS_HALF = re.compile(
    r"requires cl_khr_fp16|type '[\w ]*half' is not allowed|undeclared \w+ 'convert_half"
)
_CHANNEL_AS_VALUE = re.compile(rf"'(.*)' is unavailable: {dialect.NOT_A_VALUE}")
# What the rewriting of channels adds to clang's words, such as `'__ndpipe_element_1' (aka 'int')`.
_GENERATED = re.compile(r"'[^']*__ndpipe_element_\d+\)?' \((?:aka ('[^']*')|(vector of [^)]*))\)")
_MOST_ERRORS = 5


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    location: Location | None
    what: str
    hint: str = ""

    def __str__(self) -> str:
        if self.location:
            return describe(self.location, self.severity, self.what, self.hint)
        return f"{self.severity}: {self.what}\n{self.hint}".rstrip()


@dataclass(frozen=True)
class Marker:
    """Where one of the dialect's attributes was written."""

    name: str
    location: Location


def ignored(kind: str, name: str, location: Location | None, why: str = "") -> Diagnostic:
    what = f"{kind} '{name}' is ignored: {why or dialect.why_ignored(name)}"
    return Diagnostic("warning", location, what)


def failure(errors: Iterable[Diagnostic]) -> SourceError:
    """One error for them all. After the first few, most are only its echoes."""
    texts = list(dict.fromkeys(map(str, errors)))
    if len(texts) > _MOST_ERRORS:
        texts[_MOST_ERRORS:] = ["More errors follow these."]
    return SourceError("\n".join(texts))


def read_clang(output: str) -> tuple[list[Diagnostic], dict[int, Marker]]:
    """clang's errors and warnings, and the markers among them by serial number."""
    diagnostics: list[Diagnostic] = []
    markers: dict[int, Marker] = {}
    for file, line, column, severity, what in _MESSAGE.findall(output):
        what = _GENERATED.sub(lambda found: found[1] or found[2], what)
        location = None
        if file and not file.startswith("<"):
            location = Location(str(Path(file_name(file))), int(line), int(column))
        if severity == "note":
            if diagnostics and location and what.startswith(("previous", "to match")):
                hint = f"{location}: note: {what}"
                diagnostics[-1] = replace(diagnostics[-1], hint=diagnostics[-1].hint or hint)
        elif location and (marker := _MARKER.search(what)):
            markers[int(marker[2])] = Marker(marker[1], in_characters(location))
        elif severity == "warning":
            diagnostics.append(_warning(location and in_characters(location), what))
        else:
            diagnostics.append(_error(location and in_characters(location), what))
    return diagnostics, markers


def _warning(location: Location | None, what: str) -> Diagnostic:
    if attribute := _UNKNOWN_ATTRIBUTE.match(what):
        return ignored("attribute", attribute[1], location)
    if what.startswith(("unknown pragma ignored", "unexpected '#pragma omp")):
        name = _PRAGMA_NAME.search(location.source_line()) if location else None
        if name:
            return ignored("pragma", name[1], location)
        return Diagnostic("warning", location, "a pragma is ignored: ndpipe does not support it")
    return Diagnostic("warning", location, what)


def _error(location: Location | None, what: str) -> Diagnostic:
    pragma = _PRAGMA_NAME.match(location.source_line().lstrip()) if location else None
    if location and pragma and pragma[0][0] == "#" and pragma[1].lower() in dialect.LOOP_PRAGMAS:
        name = replace(
            location, column=location.source_line().index(pragma[0]) + pragma.start(1) + 1
        )
        return Diagnostic("error", name, f"pragma '{pragma[1]}' has a bad argument: {what}")
    hint = ""
    if channel := _CHANNEL_AS_VALUE.match(what):
        what = f"'{channel[1]}' is a channel, and cannot be used as a value"
        hint = "Only the first argument of read_channel_intel and its like can name a channel."
    elif _NEEDS_HALF.search(what):
        hint = "Put `#pragma OPENCL EXTENSION cl_khr_fp16 : enable` before it."
    elif re.search(r"undeclared \w+ '(read|write)_pipe(_block)?'", what):
        hint = "Its first argument must be a pipe of the kernel, or one declared at file scope."
    elif what == "unknown type name 'channel'":
        hint = "A channel is declared as `channel TYPE NAME;` outside any function."
    elif what.startswith("'annotate' attribute requires"):
        what = "this attribute's arguments must be constant expressions"
    elif dialect.NUMBERS in what:
        what = "this attribute needs a number in brackets"
    elif re.match(r"call to '\w+' is ambiguous", what):
        hint = "Cast the arguments to one type that the function takes."
    elif what.endswith("file not found"):
        hint = "Name the folder that holds it with -I."
    elif "byte order mark" in what:
        hint = "Save the file as UTF-8."
    return Diagnostic("error", location, what, hint)


def file_name(printed: str) -> str:
    """clang's output is read as UTF-8, but Python opens a file by its name in the locale's code."""
    return os.fsdecode(printed.encode())


def in_characters(location: Location) -> Location:
    """clang counts columns in bytes, those of a byte order mark included."""
    if not (line := location.line_bytes()):
        return location
    before = line[: location.column - 1].decode("utf-8-sig", "replace")
    return replace(location, column=len(before) + 1)
