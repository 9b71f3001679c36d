"""Rewrites loop pragmas, which clang does not know, as calls in front of their loops.

Each call has the pragma's number, its argument as clang evaluates it in that scope, and the
address and size of any array that it names, and whether that is a pointer. The loop's keyword moves
to a line that no file has, which tells it from every other loop, even those of the same macro.
`loops.py` undoes both.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ndpipe.frontend import dialect
from ndpipe.frontend.diagnostics import Diagnostic, ignored
from ndpipe.frontend.rewriting.tokens import ATTRIBUTE, Token, after, split, text_at

FIRST_LOOP_LINE = 2_000_000_000
_NATIVE = r"(?:no)?unroll|clang\s+loop"
LOOP_PRAGMA = re.compile(rf"#pragma ({_NATIVE}|II|{'|'.join(dialect.LOOP_PRAGMAS)})\b\s*(.*)")
_UNROLL_HINT = "opencl_unroll_hint"
_DESIGNATOR = re.compile(r"[\w$]+(\s*(\[[^][;{}]*\]|(\.|->)\s*[\w$]+))*")
_POINTER_CLASS = 5
_CLAUSE = re.compile(r"[\s,]*(safelen|array)\s*(?=\()")


class Hint(NamedTuple):
    name: str
    pragma: Token
    loop: int
    """An index into `LoopPragmas.loops`."""
    has_number: bool
    array: str | None


class LoopPragmas:
    def __init__(self) -> None:
        self.hints: list[Hint] = []
        self.loops: list[Token] = []
        """The keyword of each loop with hints."""
        self.warnings: list[Diagnostic] = []

    def rewrite(self, tokens: Sequence[Token]) -> list[Token]:
        result: list[Token] = []
        tokens, index = list(_with_hints_as_pragmas(tokens)), 0
        while index < len(tokens):
            if not LOOP_PRAGMA.match(tokens[index].text):
                result.append(tokens[index])
                index += 1
                continue
            pragmas: list[re.Match[str]] = []
            places: list[Token] = []
            attributes: list[Token] = []
            while (end := _past_preamble(tokens, index)) > index:
                if found := LOOP_PRAGMA.match(tokens[index].text):
                    pragmas.append(found)
                    places.append(tokens[index])
                elif tokens[index].text in ATTRIBUTE:
                    attributes += tokens[index:end]
                else:
                    result += tokens[index:end]
                index = end
            named = [(" ".join(p[1].lower().split()), p[2]) for p in pragmas]
            if text_at(tokens, index) in ("for", "while", "do"):
                *before, keyword = self._loop(named, places, tokens[index])
                result += [*before, *attributes, keyword]
                index += 1
            else:
                result += attributes
                for (name, _), place in zip(named, places, strict=True):
                    why = "no loop follows it"
                    self.warnings.append(ignored("pragma", name, place.location, why))
        return result

    def _loop(
        self, pragmas: Sequence[tuple[str, str]], places: Sequence[Token], keyword: Token
    ) -> list[Token]:
        """The calls, then the pragmas that clang wants next to the loop, then its keyword."""
        calls: list[Token] = []
        native: list[Token] = []
        for (name, argument), place in zip(pragmas, places, strict=True):
            if name in dialect.LOOP_PRAGMAS:
                calls += self._calls(name, argument, place)
            else:
                native.append(place)
        if not calls:
            return [*native, keyword]
        line = FIRST_LOOP_LINE + len(self.loops)
        self.loops.append(keyword)
        moved = Token(keyword.text, replace(keyword.place, line=line))
        # The whole stays one statement, since it may be the body of another.
        return [keyword.saying("if (({"), *calls, keyword.saying("}), 0) {} else"), *native, moved]

    def _calls(self, name: str, argument: str, pragma: Token) -> Iterator[Token]:
        rule = dialect.LOOP_PRAGMAS[name]
        number, arrays = _clauses(argument, pragma) if name == "ivdep" else (argument, [])
        if number and 1 not in rule.counts:
            raise pragma.error(f"pragma '{name}' takes no argument")
        if not number and 0 not in rule.counts:
            raise pragma.error(f"pragma '{name}' needs a number", f"Write `#pragma {name} 1`.")
        if number and (_closing(f"({number})") != len(number) + 1 or re.search("[;{}]", number)):
            raise pragma.error(f"pragma '{name}' takes a constant expression, not `{number}`")
        for array in arrays or [None]:
            if array and not _DESIGNATOR.fullmatch(array):
                why = f"array() takes a variable or a member of one, not `{array}`"
                self.warnings.append(ignored("pragma", name, pragma.location, why))
                continue
            serial = len(self.hints)
            self.hints.append(Hint(name, pragma, len(self.loops), bool(number), array))
            yield pragma.saying("{ enum { __ndpipe_number =")
            yield pragma.saying(f"({number or 0})")
            yield pragma.saying(f"}}; {dialect.HINT}({serial}, (long)__ndpipe_number")
            if array:
                yield from map(pragma.saying, (", &", array, f", (long)sizeof({array})"))
                decayed = f"__typeof_unqual__(((void)0, {array}))"
                yield pragma.saying(f", __builtin_classify_type({array}) == {_POINTER_CLASS} &&")
                yield pragma.saying(f"__builtin_types_compatible_p(__typeof__({array}), {decayed})")
            yield pragma.saying("); }")


def _with_hints_as_pragmas(tokens: Sequence[Token]) -> Iterator[Token]:
    """Beside a label, clang takes the attribute for the label's."""
    index = 0
    while index < len(tokens):
        token, end = tokens[index], index + 1
        if token.text in ATTRIBUTE and text_at(tokens, index + 3) == _UNROLL_HINT:
            whole = tokens[index : after(tokens, index)]
            if len(split(whole[3:-2])) == 1:
                factor = " ".join(each.text for each in whole[4:-2])
                token, end = whole[3].saying(f"#pragma unroll {factor}"), index + len(whole)
        yield token
        index = end


def _past_preamble(tokens: Sequence[Token], index: int) -> int:
    """Steps over one pragma, attribute or label, if there is one."""
    text = text_at(tokens, index)
    if text.startswith("#pragma") or text in ATTRIBUTE:
        return after(tokens, index)
    if text == "case":
        end = index
        while text_at(tokens, end) not in (":", ""):
            end = after(tokens, end)
        return end + 1 if end < len(tokens) else index
    return index + 2 if text_at(tokens, index + 1) == ":" and tokens[index].is_word else index


def _clauses(text: str, pragma: Token) -> tuple[str, list[str]]:
    """Of `ivdep`: its safelen, and its arrays."""
    found: dict[str, list[str]] = {"safelen": [], "array": []}
    while text:
        clause = _CLAUSE.match(text)
        rest = text[clause.end() :] if clause else ""
        end = _closing(rest)
        if not clause or not rest[1:end].strip():
            raise pragma.error(
                f"pragma 'ivdep' takes safelen(N) and array(A), not `{text.strip()}`"
            )
        found[clause[1]].append(rest[1:end].strip())
        text = rest[end + 1 :]
    if len(found["safelen"]) > 1:
        raise pragma.error("pragma 'ivdep' has safelen twice")
    return "".join(found["safelen"]), found["array"]


def _closing(text: str) -> int:
    """Where the bracket that starts the text closes; 0 if it never does."""
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return index
    return 0
