"""Preprocessed source as a list of tokens, and the way back to text.

Macros and headers can hide any part of a channel declaration or a loop pragma, so those are
rewritten after preprocessing. The text that clang then compiles has every token at the line and
column where the user wrote it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.diagnostics import in_characters

ATTRIBUTE = ("__attribute__", "__attribute")
_WORD = re.compile(r"(?!\d)[\w$]+")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    """One token, a run of generated ones, or a whole `#pragma` line."""
    place: Location
    """Its column counts bytes, as clang's do."""

    @property
    def is_word(self) -> bool:
        return bool(_WORD.fullmatch(self.text))

    @property
    def is_pragma(self) -> bool:
        return self.text.startswith("#pragma")

    @property
    def location(self) -> Location:
        """The place as a message gives it."""
        return in_characters(replace(self.place, file=str(Path(self.place.file))))

    def saying(self, text: str) -> Token:
        return Token(text, self.place)

    def error(self, what: str, hint: str = "") -> SourceError:
        return SourceError.at(self.location, what, hint)


def text_at(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""


def after(tokens: Sequence[Token], index: int) -> int:
    """The index past one unit: a token, a bracketed group, or an attribute with its list."""
    if text_at(tokens, index) in ATTRIBUTE and text_at(tokens, index + 1) == "(":
        index += 1
    depth = 0
    for end in range(index, len(tokens)):
        depth += (tokens[end].text in _CLOSERS) - (tokens[end].text in _CLOSERS.values())
        if depth <= 0:
            return end + 1
    return len(tokens)


def units(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    index = 0
    while index < len(tokens):
        end = after(tokens, index)
        yield list(tokens[index:end])
        index = end


def split(tokens: Sequence[Token]) -> list[list[Token]]:
    """The parts between the commas that no bracket encloses."""
    parts: list[list[Token]] = [[]]
    for unit in units(tokens):
        if unit[0].text == ",":
            parts.append([])
        else:
            parts[-1] += unit
    return parts


def file_scope_items(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    """Each declaration, function or pragma."""
    item: list[Token] = []
    previous = ""
    for unit in units(tokens):
        item += unit
        first = unit[0]
        if first.text == ";" or first.is_pragma or (first.text, previous) == ("{", "("):
            yield item
            item = []
        if first.text not in ATTRIBUTE:
            previous = first.text
    yield item


def is_kernel(item: Sequence[Token]) -> bool:
    return any(unit[0].text in ("kernel", "__kernel") for unit in units(item))


def lay_out(tokens: Sequence[Token]) -> str:
    """Text for clang. Where a token's place is already taken, `#line` starts its line again."""
    parts: list[str] = []
    file, line, column = "", 0, 1
    previous = ""
    for token in tokens:
        place = token.place
        # A pragma is placed by its name, and has the rest of its line to itself.
        wanted = max(place.column - len("#pragma "), 1) if token.is_pragma else place.column
        crowded = wanted < column or (wanted == column and _might_join(previous, token.text))
        if place.file != file:
            name = "".join(f"\\{byte:03o}" for byte in os.fsencode(place.file))
            parts.append(f'\n#line {place.line} "{name}"\n')
            column = 1
        elif place.line != line or crowded or token.is_pragma:
            parts.append("\n" if place.line == line + 1 else f"\n#line {place.line}\n")
            column = 1
        parts += [" " * (wanted - column), token.text]
        file, line, column = place.file, place.line, wanted + len(token.text.encode())
        previous = token.text
        if token.is_pragma:
            file = ""
    return "".join(parts) + "\n"


def _might_join(left: str, right: str) -> bool:
    return not (left[-1:] in "()[]{},;" or right[:1] in "()[]{},;")
