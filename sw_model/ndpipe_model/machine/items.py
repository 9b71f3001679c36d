"""Which work-items are running, what their IDs are, and whether they meet at a barrier."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from ndpipe.errors import Location, RunError, describe
from ndpipe.job import NDRange, Triple
from ndpipe_model.numerics.words import Word, first, mask, where

Lanes = NDArray[np.int64]
"""Positions in a batch, in rising order. A batch lists its groups in turn, each by local ID."""


class Items:
    """The running part of a batch of whole work-groups."""

    def __init__(self, ndrange: NDRange, size_bits: int, owner: str | None = None) -> None:
        """Messages name `owner`, if there is one, instead of a work-item."""
        self._owner = owner
        self.ndrange = ndrange
        self.group_size = math.prod(ndrange.local_size)
        self._size_bits = size_bits
        self._size_mask = mask(size_bits)
        self.begin(0, 1)

    def begin(self, first_group: int, groups: int) -> None:
        self._first_group = first_group
        self.everyone: Lanes = np.arange(groups * self.group_size, dtype=np.int64)
        self.lanes = self.everyone[:0]
        self.select(self.everyone)

    def select(self, lanes: Lanes) -> None:
        if lanes is not self.lanes:
            self.lanes = lanes
            self.lane: Word = int(lanes[0]) if len(lanes) == 1 else lanes.view(np.uint64)
            self._group: Word = None

    def one_by_one(self, words: Sequence[Word]) -> Iterator[list[int]]:
        """Selects each running work-item in turn, and gives its values of the words."""
        lanes = self.lanes
        for at in range(len(lanes)):
            self.select(lanes[at : at + 1])
            yield [word if isinstance(word, int) else int(word[at]) for word in words]
        self.select(lanes)

    def among(
        self, chosen: NDArray[np.bool_], function: Callable[..., Word], words: Sequence[Word]
    ) -> Word:
        """Calls a function of the words with only some of the running work-items selected."""
        lanes = self.lanes
        self.select(lanes[chosen])
        some = [word if isinstance(word, int) else word[chosen] for word in words]
        if len(self.lanes) == 1:
            some = [word if isinstance(word, int) else word.item() for word in some]
        result = function(*some)
        self.select(lanes)
        return result

    @property
    def group(self) -> Word:
        """Counted from the start of the batch."""
        if self._group is None:
            low, high = (int(self.lanes[end]) // self.group_size for end in (0, -1))
            self._group = low if low == high else self.lane // self.group_size
        return self._group

    @property
    def position(self) -> Word:
        """Counted from the start of the launch, by group and then by local ID."""
        return self.lane + self.first_position

    @property
    def first_position(self) -> int:
        return self._first_group * self.group_size

    def local_id(self, dimension: int) -> Word:
        return _digit(self.lane, self.ndrange.local_size, dimension)

    def group_id(self, dimension: int) -> Word:
        return _digit(self.group + self._first_group, self.ndrange.num_groups, dimension)

    def global_id(self, dimension: int) -> Word:
        start = self.group_id(dimension) * self.ndrange.local_size[dimension]
        offset = self.ndrange.global_offset[dimension]
        return (start + self.local_id(dimension) + offset) & self._size_mask

    def query(self, function: str, dimension: Word) -> Word:
        """Calls a work-item function."""
        answer, result = QUERIES[function]
        if type(dimension) is int:
            return answer(self, dimension) if dimension < 3 else result
        for each in range(3):
            result = where(dimension == each, answer(self, each), result)
        return result

    def barrier(self, location: Location) -> None:
        """Work-items run in step, so any that is not here now has gone another way."""
        if len(self.lanes) == len(self.everyone):
            return
        arrived = np.zeros(len(self.everyone), np.bool_)
        arrived[self.lanes] = True
        groups = arrived.reshape(-1, self.group_size)
        counts = groups.sum(axis=1)
        if len(split := np.flatnonzero(counts % self.group_size)):
            group = int(split[0])
            self.diverge(location, groups[group].tolist(), group)

    def diverge(self, location: Location, arrived: list[bool], group: int = 0) -> NoReturn:
        """Ends the run, since only some of a group have arrived at a barrier."""
        start = (self._first_group + group) * self.group_size
        present, absent = (self.describe(start + arrived.index(each)) for each in (True, False))
        what = (
            f"barrier divergence: {sum(arrived)} of the {self.group_size} work-items of a "
            f"group reach this barrier; {present} does, but {absent} does not"
        )
        hint = "Every work-item of a group must reach the same barrier, in the same iteration."
        raise RunError(describe(location, "error", what, hint))

    def unreachable(self, location: Location) -> NoReturn:
        self.fail(location, "control reaches code that is marked unreachable")

    def fail(self, location: Location, what: str, hint: str = "", guilty: Word = True) -> NoReturn:
        """Ends the run, naming the first running work-item that is `guilty`."""
        who = self.describe(first(self.position, guilty))
        raise RunError(describe(location, "error", f"{what}, in {who}", hint))

    def describe(self, position: int) -> str:
        if self._owner:
            return self._owner
        item = Items(self.ndrange, self._size_bits)
        group, lane = divmod(position, self.group_size)
        item.begin(group, 1)
        item.select(item.everyone[lane : lane + 1])

        def ids(function: Callable[[int], Word]) -> str:
            text = ", ".join(str(function(each)) for each in range(self.ndrange.work_dim))
            return text if self.ndrange.work_dim == 1 else f"({text})"

        place = f"group {ids(item.group_id)}, local ID {ids(item.local_id)}"
        return f"work-item {ids(item.global_id)} ({place})"


QUERIES: dict[str, tuple[Callable[[Items, int], Word], int]] = {
    "get_global_id": (Items.global_id, 0),
    "get_local_id": (Items.local_id, 0),
    "get_group_id": (Items.group_id, 0),
    "get_global_offset": (lambda items, d: items.ndrange.global_offset[d], 0),
    "get_global_size": (lambda items, d: items.ndrange.global_size[d], 1),
    "get_local_size": (lambda items, d: items.ndrange.local_size[d], 1),
    "get_num_groups": (lambda items, d: items.ndrange.num_groups[d], 1),
}
"""Each work-item function, and what it gives for a dimension that does not exist."""


def _digit(number: Word, sizes: Triple, dimension: int) -> Word:
    if sizes[dimension] == 1:
        return 0
    return number // math.prod(sizes[:dimension]) % sizes[dimension]
