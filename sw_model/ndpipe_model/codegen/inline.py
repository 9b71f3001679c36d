"""Prints a lone work-item's accesses as indexing, which is several times faster than a call.

An access that is not plainly aligned and in bounds goes to `Memory`, which judges it.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Literal, cast

from ndpipe.frontend.llvm import Space
from ndpipe_model.kernel.flat import Access, Operation, Site
from ndpipe_model.machine.memory import Memory

_FORMATS: dict[int, Literal["B", "H", "I", "Q"]] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_KINDS = [(writes, size) for writes in (False, True) for size in _FORMATS]
_SLOW_STEPS = 200

Window = tuple[int, int, memoryview]
"""The address of a region's first whole word, the bytes from there on, and a view of the words."""
Windows = list[list[Window]]
"""For each of `WINDOWS`, a window on each region."""
_SHUT: Window = (0, 0, memoryview(b""))


def _table(masks: bool, writes: bool, size: int) -> str:
    return f"{'mask_' * masks}{'writable' if writes else 'readable'}{size}"


WINDOWS = [_table(masks, *kind) for masks in (False, True) for kind in _KINDS]
"""Those on the memory, then those on its masks."""


def windows(memory: Memory) -> Windows:
    """Those of the one running work-item."""
    tables: Windows = [[] for _ in _KINDS]
    for number, region in enumerate(memory.regions):
        data = memory.own_copy(number)
        for table, (writes, size) in zip(tables, _KINDS, strict=True):
            skipped = -region.address % size
            length = (len(data) - skipped) // size * size
            if length <= 0 or (writes and region.space == Space.CONSTANT):
                table.append(_SHUT)
            else:
                words = data[skipped : skipped + length].cast(_FORMATS[size])
                table.append((region.address + skipped, length, words))
    return tables


def shortcut(operation: Operation, slow: str) -> list[str] | None:
    """Statements to stand for `slow`, the operation's own, if it has any."""
    if sys.byteorder != "little" or operation.after_strays:
        return None
    open_ = partial(_open, operation.checks)
    match operation.effect, operation.accesses:
        case "load" | "store", [access]:
            size = access.site.size
            lines, test = open_(access, "a", size)
            word = f"a_view[a >> {size.bit_length() - 1}]" if size > 1 else "a_view[a]"
            stored = operation.operands[-1]
            fast = f"{word} = {stored}" if access.site.writes else f"{operation.result} = {word}"
        case "check", _:
            site, (address, region) = cast(Site, operation.subject), operation.operands
            lines, test = open_(Access(site, address, region, site.size), "a")
            fast = "pass"
        case "leave", _:
            site, _ = cast(tuple[Site, object], operation.subject)
            lines, test = open_(Access(site, *operation.operands), "a")
            size = operation.operands[-1]
            test, fast = f"{test} and a_view[a : a + {size}].tobytes() == bytes({size})", "pass"
        case "fill", [access] if isinstance(byte := operation.operands[2], int):
            lines, test = open_(access, "a")
            fast = f"a_view[a : a + {access.size}] = {bytes([byte])!r} * {access.size}"
        case "copy", [source, target]:
            (lines, test), (more, also) = open_(source, "a"), open_(target, "b")
            lines, test = lines + more, f"{test} and {also}"
            fast = f"b_view[b : b + {target.size}] = a_view[a : a + {source.size}]"
        case _:
            return None
    cost = 0 if operation.checks else _SLOW_STEPS
    return [*lines, f"if {test}: {fast}", f"else: {slow}; steps += {cost}"]


def steps(operation: Operation) -> int:
    """What an operation costs by its shortcut."""
    if operation.checks:
        return 0
    if operation.effect in ("copy", "fill"):
        size = operation.operands[-1]
        return 12 + size // 256 if isinstance(size, int) else _SLOW_STEPS
    return 4


def _open(masks: bool, access: Access, name: str, unit: int = 1) -> tuple[list[str], str]:
    """Statements that set `name` to the offset in a window, and the test that the access fits."""
    site = access.site
    lines = [
        f"{name}, {name}_end, {name}_view = {_table(masks, site.writes, unit)}[{access.region}]",
        f"{name} = {access.address} - {name}",
    ]
    test = f"0 <= {name} < {name}_end"
    if access.size != unit:
        test += f" and {name} + {access.size} <= {name}_end"
    if (align := max(site.align, unit)) > 1:
        test += f" and not {access.address} & {align - 1}"
    return lines, test
