"""Rewrites pipes as channels: Xilinx's at file scope, and Intel's among a kernel's arguments.

Intel joins the arguments of one name. Each stays as a pointer that nothing uses, so that a host
program's other arguments keep their numbers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ndpipe.frontend import dialect
from ndpipe.frontend.rewriting.channels import is_keyword
from ndpipe.frontend.rewriting.tokens import (
    ATTRIBUTE,
    Token,
    after,
    file_scope_items,
    is_kernel,
    split,
    text_at,
    units,
)

_OPERATION = re.compile(r"(read|write)_pipe(_block)?")
_ACCESS = re.compile(r"(?:__)?(read|write)_only")
# By whether it writes and whether it blocks. Each gives 0 on success, and otherwise -1.
_CALLS = {
    (True, True): "( write_channel_intel ( PIPE , * ( PLACE ) ) , 0 )",
    (False, True): "( * ( PLACE ) = read_channel_intel ( PIPE ) , 0 )",
    (True, False): "( write_channel_nb_intel ( PIPE , * ( PLACE ) ) - 1 )",
    (False, False): "( { bool __ndpipe_got ; __auto_type __ndpipe_place = ( PLACE ) ; "
    "__auto_type __ndpipe_value = read_channel_nb_intel ( PIPE , & __ndpipe_got ) ; "
    "if ( __ndpipe_got ) * __ndpipe_place = __ndpipe_value ; __ndpipe_got - 1 ; } )",
}


@dataclass
class _End:
    """A pipe as one kernel, or the whole file, may use it."""

    name: Token
    writes: bool | None = None
    blocks: bool = False
    type: list[Token] = field(default_factory=list[Token])
    attributes: list[Token] = field(default_factory=list[Token])


def as_channels(tokens: Sequence[Token]) -> list[Token]:
    if not any(token.text == "pipe" for token in tokens):
        return list(tokens)
    items = [_take_arguments(item) for item in file_scope_items(tokens)]
    everywhere: dict[str, _End] = {}
    joined: dict[str, _End] = {}
    result: list[Token] = []
    for item, ends in items:
        outer = [unit[0] for unit in units(item) if unit[0].text not in ATTRIBUTE]
        if keyword := next((t for n, t in enumerate(outer) if is_keyword(outer, n, "pipe")), None):
            everywhere |= {token.text: _End(token) for token in outer if token.is_word}
            item = [token.saying("channel") if token is keyword else token for token in item]
        for name, end in ends.items():
            if (first := joined.setdefault(name, end)) is end:
                stated = [t for _, all in items if name in all for t in all[name].attributes]
                result += [end.name.saying("channel"), *end.type, end.name, *stated]
                result.append(end.name.saying(";"))
            else:
                result += _same_type(first, end)
        result += _operations(item, everywhere | ends)
    return result


def _take_arguments(item: list[Token]) -> tuple[list[Token], dict[str, _End]]:
    """A function with a pointer in place of each pipe, and those pipes by name."""
    ends: dict[str, _End] = {}
    result: list[Token] = []
    for unit in units(item):
        if unit[0].text != "(" or not any(token.text == "pipe" for token in unit):
            result += unit
            continue
        parameters: list[Token] = []
        for parameter in split(unit[1:-1]):
            if end := _end(parameter):
                if not is_kernel(item):
                    what = "only a kernel can take a pipe"
                    raise end.name.error(what, "Read and write the pipe in the kernel.")
                ends[end.name.text] = end
                parameter = [parameter[0].saying(f"__global struct {dialect.PIPE} *"), end.name]
            parameters += [*parameter, unit[-1].saying(",")]
        result += [unit[0], *parameters[:-1], unit[-1]]
    return result, ends


def _end(parameter: list[Token]) -> _End | None:
    plain = [t for unit in units(parameter) if unit[0].text not in ATTRIBUTE for t in unit]
    if not any(is_keyword(plain, n, "pipe") for n in range(len(plain))):
        return None
    end = _End(plain[-1], writes=False)
    for token in plain[:-1]:
        if access := _ACCESS.fullmatch(token.text):
            end.writes = access[1] == "write"
        elif token.text not in ("pipe", "const"):
            end.type.append(token)
    for attribute in (unit for unit in units(parameter) if unit[0].text in ATTRIBUTE):
        for part in filter(None, split(attribute[3:-2])):
            if part[0].text.strip("_") == "blocking":
                end.blocks = True
            else:
                end.attributes += [*attribute[:3], *part, *attribute[-2:]]
    return end


def _same_type(first: _End, other: _End) -> list[Token]:
    say, what = other.name.saying, f"the ends of the pipe '{other.name.text}' differ in type"
    types = [*(say(token.text) for token in first.type), say(","), *other.type]
    return [say("_Static_assert(__builtin_types_compatible_p("), *types, say(f'), "{what}");')]


def _operations(tokens: Sequence[Token], pipes: dict[str, _End]) -> Iterator[Token]:
    index = 0
    while index < len(tokens):
        token, end = tokens[index], index + 1
        operation = _OPERATION.fullmatch(token.text)
        pipe = operation and text_at(tokens, end) == "(" and pipes.get(text_at(tokens, end + 1))
        if not operation or not pipe:
            yield token
        else:
            end, writes = after(tokens, end), operation[1] == "write"
            arguments = split(tokens[index + 2 : end - 1])
            if len(arguments) != 2:
                what = f"'{token.text}' takes a pipe and a pointer"
                raise token.error(what, "Reservations are not supported.")
            if pipe.writes not in (None, writes):
                access = "write_only" if pipe.writes else "read_only"
                raise token.error(f"'{token.text}' is given '{pipe.name.text}', which is {access}")
            given = {"PIPE": arguments[0], "PLACE": list(_operations(arguments[1], pipes))}
            for word in _CALLS[writes, pipe.blocks or bool(operation[2])].split():
                yield from given.get(word) or [token.saying(word)]
        index = end
