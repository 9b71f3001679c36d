"""The tokens of one statement of LLVM IR."""

from __future__ import annotations

import os
import re

from ndpipe.errors import ToolError

# A string holds no bare quote: LLVM prints one as \22.
_TOKEN = re.compile(r'[%@!c$]?"[^"]*"|[%@!#$]?[-+\w.$]+|;.*|\S')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")
_OPENING = frozenset("([{")
_CLOSING = frozenset(")]}")
_CHARACTERS_QUOTED = 200


def string_bytes(token: str) -> bytes:
    """The content of a quoted token, whatever comes before its first quote."""
    content = token[token.index('"') + 1 : -1].encode()
    return _ESCAPE.sub(lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), content)


def string(token: str) -> str:
    return os.fsdecode(string_bytes(token))


def name(token: str) -> str:
    """`%x` or `@"x y"` without its sigil and quotes."""
    return string(token) if token[-1] == '"' else token[1:]


class Tokens:
    """A cursor. At the end of the statement, `next` is empty."""

    __slots__ = ("_rest", "_text", "next")

    def __init__(self, text: str) -> None:
        self._text = text
        self._rest: list[str] = [token for token in _TOKEN.findall(text) if token[0] != ";"]
        self._rest.append("")
        self._rest.reverse()
        self.next = self._rest.pop()

    def take(self) -> str:
        token = self.next
        if not token:
            raise self.error("more")
        self.next = self._rest.pop()
        return token

    def accept(self, token: str) -> bool:
        if self.next != token:
            return False
        self.next = self._rest.pop()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"'{token}'")

    def integer(self) -> int:
        if not self.next.removeprefix("-").isdigit():
            raise self.error("a number")
        return int(self.take())

    def comma(self) -> bool:
        """Takes a comma, unless what follows it is an alignment or attached metadata."""
        if self.next != "," or self._rest[-1].startswith(("!", "align", "addrspace")):
            return False
        self.take()
        return True

    def skip(self) -> list[str]:
        """Passes one token, or a whole bracketed group, and gives what it passed."""
        passed = [self.take()]
        depth = int(passed[0] in _OPENING)
        while depth:
            passed.append(self.take())
            depth += (passed[-1] in _OPENING) - (passed[-1] in _CLOSING)
        return passed

    def error(self, wanted: str) -> ToolError:
        statement = self._text.strip()[:_CHARACTERS_QUOTED]
        return ToolError(f"cannot read LLVM IR: expected {wanted} at '{self.next}' in\n{statement}")
