"""Mends the misplaced `#pragma unroll` lines that FPGA compilers accept and clang refuses.

clang is shown an edited copy under the file's own name. No edit moves any other code.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from ndpipe.errors import Location
from ndpipe.frontend.diagnostics import Diagnostic, ignored

_NO_LOOP = re.compile(r"expected a for, while, or do-while loop to follow '#pragma (no)?unroll'")
_PRAGMA = re.compile(rb"\s*#\s*pragma\s+((?:no)?unroll\b(?:[^/\\\r\n]|/(?![/*]))*)")
_COMMENT = re.compile(rb"//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_DIRECTIVES = rb"(?:\s|#[^\r\n]*+)*+"
_LABELLED_LOOP = re.compile(rb"%s(\w+[ \t]*:)%s(?:for|while|do)\b" % (_DIRECTIVES, _DIRECTIVES))
_BLANK = re.compile(rb"[^\r\n]")


class Repairs:
    def __init__(self, folder: Path) -> None:
        self.warnings: list[Diagnostic] = []
        self._folder = folder
        self._lines: dict[str, list[bytes]] = {}

    def flags(self) -> list[str]:
        """Writes the edited copies, and gives the flags that make clang read them."""
        flags: list[str] = []
        for number, (file, lines) in enumerate(self._lines.items()):
            copy = self._folder / f"{number}.cl"
            copy.write_bytes(b"".join(lines))
            flags += ["-Xclang", "-remap-file", "-Xclang", f"{Path(file).absolute()};{copy}"]
        return flags

    def mend(self, errors: Iterable[Diagnostic]) -> bool:
        """Whether any was mended. Each repair removes a `#pragma` line, so retrying must end."""
        places = {each.location for each in errors if each.location and _NO_LOOP.match(each.what)}
        return sum(self._mend(place) for place in sorted(places)) > 0

    def _mend(self, statement: Location) -> bool:
        if ";" in str(Path(statement.file).absolute()) or not Path(statement.file).is_file():
            return False
        if statement.file not in self._lines:
            self._lines[statement.file] = Path(statement.file).read_bytes().splitlines(True)
        lines = self._lines[statement.file]
        code = _COMMENT.sub(lambda m: _BLANK.sub(b" ", m[0]), b"".join(lines)).splitlines(True)
        # Only blank lines and other directives may stand between the pragma and the statement.
        for index in reversed(range(min(statement.line - 1, len(code)))):
            if pragma := _PRAGMA.match(code[index]):
                self._replace(statement.file, index, pragma, b"".join(code[index + 1 :]))
                return True
            if code[index].strip() and not code[index].lstrip().startswith(b"#"):
                break
        return False

    def _replace(self, file: str, index: int, pragma: re.Match[bytes], following: bytes) -> None:
        lines = self._lines[file]
        words = pragma[1].rstrip()
        comment = lines[index][pragma.start(1) + len(words) :]
        if loop := _LABELLED_LOOP.match(following):
            # The label moves in front of the pragma, which then stands right before its loop.
            lines[index] = b'%s _Pragma("%s")%s' % (loop[1], words, comment)
            rest = b"".join(lines[index + 1 :])
            rest = rest[: loop.start(1)] + b" " * len(loop[1]) + rest[loop.end(1) :]
            lines[index + 1 :] = rest.splitlines(True)
        else:
            lines[index] = comment
            location = Location(file, index + 1, pragma.start(1) + 1)
            self.warnings.append(ignored("pragma", "unroll", location, "no loop follows it"))
