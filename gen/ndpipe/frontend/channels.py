"""Describes the channels in clang's IR, and gives their variables the user's names."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ndpipe.frontend import dialect
from ndpipe.frontend.annotations import Annotations
from ndpipe.frontend.ctype import variable_type
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import ArrayType, Module, PointerType
from ndpipe.frontend.program import Channel
from ndpipe.frontend.reader import Metadata
from ndpipe.frontend.rewriting.channels import Declared

_SAMPLE_LINE = re.compile(rf'^@"?{dialect.SAMPLE}.*\n', re.MULTILINE)


def describe_channels(
    declared: Mapping[str, Declared], module: Module, metadata: Metadata, annotations: Annotations
) -> dict[str, Channel]:
    channels: dict[str, Channel] = {}
    for name, (token, _, _, io) in declared.items():
        sample = module.variables[dialect.SAMPLE + name]
        size = Layout(module.pointer_bits).size(sample.type)
        if isinstance(sample.type, ArrayType | PointerType):
            kind = "an array" if isinstance(sample.type, ArrayType) else "a pointer"
            hint = "Put it in a struct." if kind == "an array" else "Send an index instead."
            raise token.error(f"a channel cannot carry {kind}", hint)
        shape: list[int] = []
        handles = module.variables[dialect.HANDLE + name].type
        while isinstance(handles, ArrayType):
            shape.append(handles.count)
            handles = handles.element
        if not size or 0 in shape:
            fault = "needs an array size from 1" if size else "has a type of no bytes"
            raise token.error(f"the channel '{name}' {fault}")
        assert sample.source is not None
        type = variable_type(metadata, sample.source)
        stated = annotations.channels[name].get("depth")
        depth = stated.values[0] if stated else 0
        channels[name] = Channel(
            name,
            token.location,
            tuple(shape),
            size,
            type.name,
            type.scalar,
            depth,
            io,
            type.members,
        )
    return channels


def with_plain_names(text: str) -> str:
    return _SAMPLE_LINE.sub("", text).replace(dialect.HANDLE, "")
