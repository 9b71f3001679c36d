"""What all the parts of one compute unit share while it is being built."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from amaranth import Module, Signal, Value

from ndpipe.assemble import owners
from ndpipe.assemble.relays import Relays
from ndpipe.assemble.walk import Walk
from ndpipe.errors import Location
from ndpipe.hw.copies import CopyPool
from ndpipe.hw.dispatch import ItemCounter
from ndpipe.ir import IsolatedLoop, Op
from ndpipe.schedule.blocks import Block
from ndpipe.schedule.feeds import Feed
from ndpipe.schedule.model import Pipeline
from ndpipe.schedule.result import Schedule
from ndpipe.verilog import NOTE, Library, Tag, tagged


def identifier_of(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def label(op: Op) -> str:
    """A name for a signal or a submodule, from the source variable or else the line."""
    if op.name:
        return identifier_of(op.name) + "_"
    return f"{op.mnemonic}_line{op.location.line}" if op.location else f"{op.mnemonic}_"


def attach(m: Module, name: str, part: Any, tag: Tag | None = None) -> Any:
    """Adds a submodule, numbering its name so that it is unique.

    Without a tag, its area counts with the operation that it feeds, or else with `m`.
    """
    names = vars(m).setdefault("_ndpipe_names", {})
    names[name] = names.get(name, -1) + 1
    m.submodules[f"{name}_{names[name]}"] = part
    return tagged(part, tag) if tag else part


@dataclass
class Context:
    schedule: Schedule
    library: Library
    group_size: Value
    """Pipeline items along each dimension, 32 bits each."""
    build_loop: Callable[[Context, Module, IsolatedLoop], Any]
    relays: Relays
    walk: Walk
    feeds: dict[Op, Feed]
    group_items: Signal = field(init=False)
    """What the compute unit's first counter has found."""
    invariant: dict[Op, Value] = field(default_factory=dict[Op, Value])
    ports: dict[Op, Any] = field(default_factory=dict[Op, Any])
    """The unit or site that serves each access, channel operation and dependence check."""
    units: dict[Op, Any] = field(default_factory=dict[Op, Any])
    """The whole unit behind each global access and channel operation."""
    pools: dict[int, CopyPool] = field(default_factory=dict[int, CopyPool])
    unfinished: list[Value] = field(default_factory=list[Value])
    """Each is set while a loop still has iterations under way, even ones that do not count."""
    moving: list[Value] = field(default_factory=list[Value])
    waiting: dict[Op, Value] = field(default_factory=dict[Op, Value])
    clusters: dict[Pipeline, list[Any]] = field(default_factory=dict[Pipeline, list[Any]])
    controls: dict[Op, Any] = field(default_factory=dict[Op, Any])
    """Of each loop."""
    _notes: dict[tuple[str, int], str] = field(default_factory=dict[tuple[str, int], str])

    def make(self, block: Block) -> Any:
        return self.library.make(block.kind, *block.args, **dict(block.keywords))

    def __post_init__(self) -> None:
        self.group_items = Signal(self.schedule.kernel.position_bits["index"], name="group_items")

    def counter(self, m: Module, step: Value, *, follows: bool = True) -> ItemCounter:
        """One that `follows` is at least two cycles behind the compute unit's first cluster."""
        kernel, bits = self.schedule.kernel, self.schedule.kernel.position_bits
        # Comparing with constants costs next to nothing.
        follows &= not (kernel.single or kernel.signature.reqd_work_group_size)
        widths = self.walk.item_bits(bits), bits["index"]
        counter = attach(m, "position", self.library.make(ItemCounter, *widths, follows=follows))
        if follows:
            m.d.comb += counter.items.eq(self.group_items)
        m.d.comb += [Value.cast(counter.size).eq(self.group_size), counter.step.eq(step)]
        return counter

    def wire(self, m: Module, op: Op, value: Value) -> Signal:
        """A named signal, with its source line as a comment in the Verilog."""
        attrs = {NOTE: self._note(op.location)} if op.location else {}
        signal = Signal(len(value), name=label(op), attrs=attrs)
        m.d.comb += signal.eq(value)
        return tagged(signal, owners.of_op(op))

    def _note(self, location: Location) -> str:
        key = location.file, location.line
        if key not in self._notes:
            self._notes[key] = f"{location.brief}: {location.source_line().strip()}"
        return self._notes[key]
