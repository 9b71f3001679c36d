"""The source, cut into coloured pieces line by line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from pygments.lexers.c_cpp import CLexer  # pyright: ignore[reportMissingTypeStubs]
from pygments.token import Comment, Keyword, Name, Number, String

from ndpipe.report.page.places import Place, Places

_COLOURS: dict[Any, str] = {
    Comment.Preproc: "p",
    Comment.PreprocFile: "s",
    Comment: "c",
    String: "s",
    Number: "n",
    Keyword: "k",
}
_OPENCL = re.compile(
    r"(__)?(kernel|global|local|constant|private|attribute(__)?)|channel|bool"
    r"|(u?(char|short|int|long)|half|float|double)(2|3|4|8|16)?"
)
_MOST_COLOURED = 100_000
"""Characters in a file. Colouring a long table would take longer than compiling it."""
_CONTEXT = 3

Piece = tuple[str, str]
"""A CSS class, or none, and text."""


class Row(NamedTuple):
    place: Place
    pieces: list[Piece] | None
    """None if the text could not be read."""
    after_gap: bool


def listings(sources: Mapping[str, Sequence[str]], places: Places) -> dict[str, list[Row]]:
    """All of the main source, and of other files only what is around the lines in use."""
    files: dict[str, list[Row]] = {}
    for file, used in places.lines.items():
        main = file == places.main
        if not used and not main:
            continue
        text = dict(enumerate(_coloured(sources.get(file, ())), 1))
        near = {line + step for line in used for step in range(-_CONTEXT, _CONTEXT + 1)}
        shown = used | (set(text) if main else near.intersection(text))
        files[file] = [
            Row(Place(file, line, main), text.get(line), line > 1 and line - 1 not in shown)
            for line in sorted(shown)
        ]
    return files


def _coloured(lines: Sequence[str]) -> list[list[Piece]]:
    text = "".join(f"{line}\n" for line in lines)
    rows: list[list[Piece]] = [[]]
    pieces = _pieces(text) if len(text) <= _MOST_COLOURED else [("", text)]
    for colour, run in groupby(pieces, key=lambda piece: piece[0]):
        first, *rest = "".join(part for _, part in run).split("\n")
        rows[-1].append((colour, first))
        rows += [[(colour, part)] for part in rest]
    return [[piece for piece in row if piece[1]] for row in rows[:-1]]


def _pieces(text: str) -> Iterator[Piece]:
    lexer: Any = CLexer()
    for _, token, part in lexer.get_tokens_unprocessed(text):
        kind = Keyword if token in Name and _OPENCL.fullmatch(part) else token
        yield next((colour for family, colour in _COLOURS.items() if kind in family), ""), part
