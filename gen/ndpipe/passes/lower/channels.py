"""Channel reads and writes. One whose channel is chosen at run time becomes one for each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ndpipe.frontend.program import Channel
from ndpipe.ir.build import Builder
from ndpipe.ir.ops import Kind, Op, Transfer


def transfer(
    b: Builder,
    channels: Mapping[int, tuple[str, Channel]],
    handle: Op,
    data: Op | None,
    enable: Op,
    *,
    blocking: bool,
) -> Op:
    """Returns the data of a read, then whether it succeeded.

    `channels` are those that `handle` may point into, by address, each with its variable.
    """
    merged: Op | None = None
    for address, variable, channel, name in _elements(channels, handle):
        chosen = b.all(enable, b.binary(Kind.EQ, handle, address))
        detail = Transfer(name, variable, channel.size, blocking)
        if data is None:
            answer = b.make(Kind.RECEIVE, 8 * channel.size + 1, (chosen,), detail)
        else:
            answer = b.make(Kind.SEND, 1, (chosen, data), detail)
        # A site that is not enabled answers with zeros.
        merged = b.binary(Kind.OR, merged, answer) if merged else answer
    assert merged is not None
    return b.concat([b.slice(merged, 0, merged.width - 1), b.const(1, 1)]) if blocking else merged


def reaches_any(channels: Mapping[int, tuple[str, Channel]], handle: Op) -> bool:
    return any(True for _ in _elements(channels, handle))


def _elements(
    channels: Mapping[int, tuple[str, Channel]], handle: Op
) -> Iterator[tuple[int, str, Channel, str]]:
    for base, (variable, channel) in channels.items():
        for index in range(math.prod(channel.shape)):
            address = base + index
            if not (address & handle.zeros or ~address & handle.ones):
                indices = np.unravel_index(index, channel.shape) if channel.shape else ()
                yield address, variable, channel, channel.name + "".join(f"[{k}]" for k in indices)
