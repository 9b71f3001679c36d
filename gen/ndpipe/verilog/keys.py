"""Naming a call that makes a block, so that its Verilog can be kept from one design to the next."""

from __future__ import annotations

import dataclasses
import enum
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import amaranth
from amaranth.hdl import Shape
from amaranth.lib import data

from ndpipe import cache
from ndpipe.target import Family

_HARDWARE = ("ndpipe.hw.", "ndpipe.target")
_SOURCE = ("hw", "target", "verilog", "job.py", "options.py")
"""All that a hardware block may import and that could shape it."""


class _Unfaithful(Exception):
    """No text is known to tell this value from every other that gives different hardware."""


def block_key(block: object, args: Iterable[object], kwargs: Mapping[str, object]) -> str | None:
    """Equal keys mean equal hardware. None if that cannot be promised of this call."""
    try:
        call = _spell([block, tuple(args), dict(kwargs)])
    except _Unfaithful:
        return None
    # Amaranth names signals by reading bytecode, which differs between versions of Python.
    versions = [vars(amaranth)["__version__"], sys.version]
    return cache.digest([cache.code_digest(*_SOURCE), *versions, call])


def _spell(value: Any) -> str:
    # Types are matched exactly, as a subclass may hold more or act otherwise.
    kind: Any = type(value)
    if kind is Family:
        return repr(value)  # its data is among the source
    if kind is int:
        return hex(value)  # `repr` refuses very long numbers
    if kind in (type(None), bool, float, str, bytes, range, Shape):
        return repr(value)
    if kind in (tuple, list):
        return _applied(kind.__name__, value)
    if kind is dict:
        return _applied("dict", value.items())
    if kind is frozenset:
        return _applied("frozenset", sorted(map(_spell, value)))
    if kind in (data.StructLayout, data.UnionLayout):
        return _applied(kind.__name__, value.members.items())
    if kind is data.ArrayLayout:
        return _applied("ArrayLayout", (value.elem_shape, value.length))
    if isinstance(value, enum.Enum):
        return _applied(_name(kind), [value.value])
    if isinstance(value, tuple) and not hasattr(value, "__dict__"):
        return _applied(_name(kind), value)
    if "__dataclass_params__" in vars(kind) and kind.__dataclass_params__.frozen:
        return _applied(_name(kind), (getattr(value, f.name) for f in dataclasses.fields(kind)))
    return _name(value)


def _applied(name: str, parts: Iterable[object]) -> str:
    return f"{name}({', '.join(map(_spell, parts))})"


def _name(definition: object) -> str:
    """Of a class or function that this name alone leads to, in the source that the key covers."""
    module, name = (getattr(definition, word, "") for word in ("__module__", "__qualname__"))
    if not (isinstance(module, str) and isinstance(name, str) and module.startswith(_HARDWARE)):
        raise _Unfaithful
    if getattr(sys.modules.get(module), name, None) is not definition:
        raise _Unfaithful
    return f"{module}.{name}"
