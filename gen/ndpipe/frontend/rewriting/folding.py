"""Stops clang from folding `1 / 0`, `INT_MIN / -1` and `(int)1e20f` to poison.

No option does that for a division, and the poison takes the rest of the expression with it. So a
file whose IR shows any is compiled again, in a form that leaves such operations to ndpipe.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from ndpipe.frontend.rewriting.tokens import Token, text_at

UNFOLDING_FLAGS = ("-fno-strict-float-cast-overflow", "-w")
# clang builds vectors on a base of poison, and pads them with it.
_SCAFFOLDING = re.compile(r"shufflevector .*|insertelement <[^>]*> (?:poison|<[^>]*>)")
_INSTRUCTION = re.compile(r"^  ([^#\n]* poison\b.*), !dbg (!\d+)", re.MULTILINE)
_PLACE = re.compile(r"^(!\d+) = !DILocation\(line: (\d+), column: (\d+)", re.MULTILINE)

Place = tuple[int, int]
"""A line and a column."""


def find_poison(text: str) -> list[Place]:
    """The place of each operand that may be the remains of a folded operation."""
    nodes = [
        node
        for line, node in _INSTRUCTION.findall(text)
        for _ in re.findall(r" poison\b", _SCAFFOLDING.sub("", line))
    ]
    places = {n: (int(line), int(at)) for n, line, at in _PLACE.findall(text)} if nodes else {}
    return [places[node] for node in nodes if node in places]


def unfold_divisions(tokens: Sequence[Token], poison: Collection[Place]) -> Iterator[Token]:
    """In the statements at those places, `a / b` becomes `a * (char){1} / b`.

    clang keeps a compound literal in a variable, so the dividend is no longer a constant.
    """
    for statement in _statements(tokens):
        places = [(token.place.line, token.place.column) for token in statement]
        first, last = min(places), max(places)
        poisoned = any(first <= place <= last for place in poison)
        for index, token in enumerate(statement):
            harmless = re.fullmatch(r"[1-9]\d*", text_at(statement, index + 1))
            if poisoned and token.text in ("/", "%") and not harmless:
                yield token.saying("* (char){1}")
            yield token


def _statements(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    start = 0
    for end, token in enumerate(tokens, 1):
        opens_a_block = token.text == "{" and text_at(tokens, end - 2) == ")"
        if token.text == ";" or opens_a_block or end == len(tokens):
            yield tokens[start:end]
            start = end
