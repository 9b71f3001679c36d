"""Reads clang's preprocessed tokens.

No one output has all that is needed. The token dump has exact places but no pragmas. `-E` has
the pragmas, but expands the macros in them only under `-fms-extensions`, and then also in those
where it must not.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

from ndpipe.errors import Location
from ndpipe.frontend.diagnostics import file_name
from ndpipe.frontend.dialect import PRELUDE_NAME
from ndpipe.frontend.rewriting.tokens import Token

DUMP_FLAGS = ("-fsyntax-only", "-w", "-Xclang", "-dump-tokens")
EXPANDING_FLAGS = ("-E", "-w", "-fms-extensions")

_DUMPED = re.compile(
    r"""^\w+ '(?P<text>\w*"(?:\\.|[^"\\\n])*"|.*?)'\t"""
    r"(?: \[\w+\])*(?: \[UnClean='(?s:.*?)'\])?\t"
    r"Loc=<(?P<file>.*?):(?P<line>\d+):(?P<column>\d+)"
    r"(?: <Spelling=(?P<origin>.*):(?P<origin_line>\d+):(?P<origin_column>\d+)>)?>$",
    re.MULTILINE,
)
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"[ \d]*')
_LITERAL = re.compile(rb"""\w*(["'])(?:\\.|(?!\1).)*\1""")
_CLANGS_HEADER = "opencl-c-base.h"
_TAIL = 1 << 16
_UNEXPANDED = ("OPENCL", "STDC")


def read_tokens(dump: str, plain: str, expanded: str) -> list[Token]:
    """The tokens and pragmas from the prelude on. clang's own header comes before that."""
    pragmas = deque(_with_macros_expanded(plain, expanded))
    tokens: list[Token] = []
    offset = 0
    for found in _DUMPED.finditer(dump):
        while pragmas and pragmas[0][0] <= offset:
            tokens.append(pragmas.popleft()[1])
        offset += _printing(found["text"])
        if found["text"]:
            tokens.append(_token(found))
    start = next(n for n, token in enumerate(tokens) if token.place.file == PRELUDE_NAME)
    return tokens[start:]


def _token(found: re.Match[str]) -> Token:
    place = origin = Location(file_name(found["file"]), int(found["line"]), int(found["column"]))
    if found["origin"]:
        file = file_name(found["origin"])
        origin = Location(file, int(found["origin_line"]), int(found["origin_column"]))
    # A macro's body is written before its use, and its arguments after its name.
    token = Token(found["text"], max(place, origin) if origin.file == place.file else place)
    return _with_raw_bytes(token, origin) if "\ufffd" in token.text else token


def _with_raw_bytes(literal: Token, origin: Location) -> Token:
    """Bytes that are not UTF-8 were lost in reading the dump, so they are fetched again."""
    found = _LITERAL.match(origin.line_bytes(), origin.column - 1)
    if not found or found[0].decode(errors="replace") != literal.text:
        raise literal.error("this text is not valid UTF-8", "Save the file as UTF-8.")
    return literal.saying("".join(chr(b) if b < 128 else f"\\{b:03o}" for b in found[0]))


def _with_macros_expanded(plain: str, expanded: str) -> Iterator[tuple[int, Token]]:
    choices = defaultdict[tuple[int, Location, str], deque[str]](deque)
    for offset, line, words in _pragmas(expanded):
        choices[offset, line, _name(words)].append(words)
    for offset, line, words in _pragmas(plain):
        name = _name(words)
        if name not in _UNEXPANDED and (choice := choices[offset, line, name]):
            words = choice.popleft()
        yield offset, Token(f"#pragma {words}", _place(line, name))


def _pragmas(output: str) -> Iterator[tuple[int, Location, str]]:
    """Each pragma of `-E`, after the number of printing characters of code that precede it."""
    offset = 0
    for file, line, text in _lines(output):
        if text.startswith("#pragma"):
            yield offset, Location(file, line), text.removeprefix("#pragma").strip()
        elif not text.startswith("#ident"):
            offset += _printing(text)


def line_past(output: str, most: int) -> Location | None:
    """The line of `-E` at which the user's text has more than `most` bytes, bar white space."""
    size = 0
    for file, line, text in _lines(output):
        # clang's own header comes before the prelude, and counts no more than that does.
        size = 0 if file == PRELUDE_NAME else size + _printing(text)
        if size > most and not file.endswith(_CLANGS_HEADER):
            return Location(str(Path(file)), line)
    return None


def last_token(dump: str) -> Location | None:
    """Of a token dump that was cut short: how far it came in the user's files."""
    for found in reversed(list(_DUMPED.finditer(dump[-_TAIL:]))):
        if not found["file"].endswith((_CLANGS_HEADER, PRELUDE_NAME)):
            return Location(str(Path(file_name(found["file"]))), int(found["line"]))
    return None


def _lines(output: str) -> Iterator[tuple[str, int, str]]:
    """Each line of `-E`, after the file and the number that it had."""
    file, line = "", 0
    for text in output.split("\n"):
        if marker := _LINE_MARKER.fullmatch(text):
            file, line = file_name(_unescaped(marker[2])), int(marker[1])
        else:
            yield file, line, text
            line += 1


def _place(line: Location, name: str) -> Location:
    """That of the pragma's name; if a macro hides it, that of the line's first word."""
    text = line.line_bytes()
    found = re.search(rb"\b%s\b" % name.encode(), text) or re.search(rb"\S", text)
    return Location(line.file, line.line, found.start() + 1 if found else 1)


def _name(words: str) -> str:
    return re.split(r"\W", words, maxsplit=1)[0]


def _printing(text: str) -> int:
    return len("".join(text.split()))


def _unescaped(name: str) -> str:
    return name.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
