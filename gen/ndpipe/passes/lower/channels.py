"""Channel reads and writes. One whose channel is chosen at run time becomes one for each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import ArrayType, Instruction, Local, Value
from ndpipe.frontend.program import Channel
from ndpipe.ir import Equal, Op, Or, Receive, Send
from ndpipe.ir.build import Builder
from ndpipe.passes.channels import OUTSIDE


def transfer(
    b: Builder,
    channels: Mapping[int, tuple[str, Channel]],
    handle: Op,
    data: Op | None,
    enable: Op,
    *,
    blocking: bool,
    among: set[int] | None,
) -> Op:
    """Returns the data of a read, then whether it succeeded.

    `channels` are those that `handle` may point into, by address, each with its variable.
    `among` are the only addresses that it may have, if those are known.
    """
    merged: Op | None = None
    elements = list(_elements(channels, handle, among))
    outside = [(0, *first, OUTSIDE) for first in channels.values()][:1]
    for address, variable, channel, name in elements or outside:
        chosen = b.all(enable, b.binary(Equal, handle, address)) if elements else enable
        start = partial(Send, chosen, data) if data else partial(Receive, chosen)
        answer = b.append(
            start(channel=name, variable=variable, size=channel.size, blocking=blocking)
        )
        # A site that is not enabled answers with zeros.
        merged = b.binary(Or, merged, answer) if merged else answer
    assert merged is not None
    return b.concat([b.slice(merged, 0, merged.width - 1), b.const(1, 1)]) if blocking else merged


def element_addresses(
    handle: Value,
    definitions: Mapping[str, Instruction],
    lowered: Callable[[Value], Op],
    layout: Layout,
) -> set[int] | None:
    """Where a handle may point if each index stays inside its own dimension; None if unknown."""
    if (address := lowered(handle).constant) is not None:
        return {address}
    step = definitions.get(handle.name) if isinstance(handle, Local) else None
    if step is None or step.opcode != "getelementptr" or lowered(step.operands[1]).constant != 0:
        return None
    found = element_addresses(step.operands[0], definitions, lowered, layout)
    whole = step.element_type
    for index in map(lowered, step.operands[2:]):
        if found is None or not isinstance(whole, ArrayType):
            return None
        steps = [k for k in range(whole.count) if _may_be(index, k)]
        whole = whole.element
        found = {address + k * layout.size(whole) for address in found for k in steps}
    return found


def _may_be(op: Op, value: int) -> bool:
    return not (value & op.zeros or ~value & op.ones)


def _elements(
    channels: Mapping[int, tuple[str, Channel]], handle: Op, among: set[int] | None
) -> Iterator[tuple[int, str, Channel, str]]:
    for base, (variable, channel) in channels.items():
        for index in range(math.prod(channel.shape)):
            address = base + index
            if _may_be(handle, address) and (among is None or address in among):
                indices = np.unravel_index(index, channel.shape) if channel.shape else ()
                yield address, variable, channel, channel.name + "".join(f"[{k}]" for k in indices)
