"""Launches with copies of their data, which any design of the same source can run again."""

from __future__ import annotations

import io
import json
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ndpipe import cache
from ndpipe.errors import DesignError
from ndpipe.host.call import Call
from ndpipe.host.launch import Launch, Local
from ndpipe.host.memory import View, overlapping
from ndpipe.job import NDRange
from ndpipe.runtime.manifest import check_format, typed

if TYPE_CHECKING:
    from ndpipe.host.device import Device

FORMAT = 1
_INDEX = "launches.json"
_MOST_ALIKE = 8
"""Of the steps that launch the same kernels, at most this many are kept, evenly spread."""
_MOST_IN_ORDER = 64
"""Channels keep values from one step for the next, so of their steps only the first can stay."""


@dataclass(frozen=True)
class Slice:
    """A buffer argument, as bytes of one of its step's memories."""

    memory: int
    start: int
    end: int


@dataclass(frozen=True)
class Recorded:
    kernel: str
    args: tuple[Slice | Local | str | None, ...]
    """A value's bytes are in hexadecimal."""
    ndrange: NDRange
    background: bool


@dataclass
class Step:
    """Launches that run side by side. Data goes by its digest in `Sample.contents`."""

    launches: list[Recorded] = field(default_factory=list[Recorded])
    memories: list[str] = field(default_factory=list[str])
    feeds: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    weight: float = 1
    """How many of the program's steps it stands for."""

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(sorted({launch.kernel for launch in self.launches}))


class Replayed(NamedTuple):
    step: Step
    cycles: int
    results: str
    """A digest of its buffers and of what it printed."""


@dataclass
class Sample:
    steps: list[Step] = field(default_factory=list[Step])
    contents: dict[str, bytes] = field(default_factory=dict[str, bytes])
    connect: dict[str, str] = field(default_factory=dict[str, str])

    def replay(self, device: Device) -> Iterator[Replayed]:
        """The device must have been opened with `connect`."""
        for step in self.steps:
            arrays = [np.frombuffer(self.contents[key], np.uint8).copy() for key in step.memories]

            def given(arg: Slice | Local | str | None, arrays: list[np.ndarray] = arrays) -> object:
                if isinstance(arg, Slice):
                    return arrays[arg.memory][arg.start : arg.end]
                return bytes.fromhex(arg) if isinstance(arg, str) else arg

            for id, key in step.feeds:
                device.feed(id, self.contents[key])
            launches = [
                Launch(
                    each.kernel,
                    [given(arg) for arg in each.args],
                    *_sizes(each.ndrange),
                    background=each.background,
                )
                for each in step.launches
            ]
            result = device.run(*launches)
            printed = sorted(result.output.splitlines())
            results = cache.digest([*(array.tobytes() for array in arrays), *printed])
            yield Replayed(step, result.cycles or 0, results)

    def to_bytes(self) -> bytes:
        index = {"format": FORMAT, "steps": list(map(asdict, self.steps)), "connect": self.connect}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in {_INDEX: json.dumps(index), **self.contents}.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        return packed.getvalue()

    @staticmethod
    def read(file: Path) -> Sample:
        try:
            with zipfile.ZipFile(file) as archive:
                index = json.loads(archive.read(_INDEX))
                check_format(index, FORMAT, str(file))
                sample: Sample = typed(Sample, index, str(file))
                return replace(sample, contents={k: archive.read(k) for k in _used(sample.steps)})
        except OSError as error:
            raise DesignError(f"cannot read {file}: {error.strerror}") from None
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise DesignError(f"{file} is no record of launches: {error}") from None


def _sizes(ndrange: NDRange) -> Iterator[Sequence[int]]:
    for triple in (ndrange.global_size, ndrange.local_size, ndrange.global_offset):
        yield triple[: ndrange.work_dim]


def _used(steps: Sequence[Step]) -> list[str]:
    return [key for step in steps for key in (*step.memories, *(key for _, key in step.feeds))]


class Recorder:
    """Takes a sample of what devices run. Its size is bounded, however long they run."""

    def __init__(self) -> None:
        self._contents: dict[str, bytes] = {}
        self._kept: list[tuple[int, Step]] = []
        """Each with its number among the steps that are alike."""
        self._seen = Counter[tuple[str, ...]]()
        self._feeds: list[tuple[str, str]] = []
        self._step: Step | None = None
        self._views: list[tuple[View, int]] = []
        """Of the latest step: each memory, as a view that starts it and its length."""

    def fed(self, id: str, data: bytes) -> None:
        self._feeds.append((id, self._keep(data)))

    def started(self, calls: Sequence[Call], *, beside: bool = False) -> None:
        """`beside` says that earlier launches are still running."""
        if any(call.kernel.uses_channels for call in calls):
            self._seen[()] += not beside
            if self._seen[()] > _MOST_IN_ORDER:
                self._step = None
            elif not (beside and self._step):
                self._begin(-1)
        elif self._is_due(kernels := tuple(sorted({call.name for call in calls}))):
            self._begin(self._seen[kernels] - 1)
        else:
            self._step = None
        if self._step:
            self._add(self._step, calls)

    def sample(self) -> Sample:
        steps = [step for _, step in self._kept]
        if steps:
            steps[-1].feeds += self._feeds
            self._feeds = []
        alike = Counter(step.kernels for number, step in self._kept if number >= 0)
        for step in (step for number, step in self._kept if number >= 0):
            step.weight = self._seen[step.kernels] / alike[step.kernels]
        return Sample(steps, {key: self._contents[key] for key in _used(steps)})

    def _is_due(self, kernels: tuple[str, ...]) -> bool:
        """Whenever there are too many, every other one goes, and half as many are taken."""
        number = self._seen[kernels]
        self._seen[kernels] += 1
        spacing = 1 << (number // _MOST_ALIKE).bit_length()
        if number == spacing * _MOST_ALIKE // 2 and spacing > 1:
            self._kept = [
                (n, step)
                for n, step in self._kept
                if n < 0 or step.kernels != kernels or n % spacing == 0
            ]
            used = [*_used([step for _, step in self._kept]), *(key for _, key in self._feeds)]
            self._contents = {key: self._contents[key] for key in used}
        return number % spacing == 0

    def _begin(self, number: int) -> None:
        self._step, self._views = Step(), []
        self._kept.append((number, self._step))

    def _add(self, step: Step, calls: Sequence[Call]) -> None:
        step.feeds, self._feeds = step.feeds + self._feeds, []
        groups = overlapping([view for call in calls for view in call.views])
        slices = {view: self._slice(step, view) for group in groups for view in group}
        for call in calls:
            args = tuple(
                slices[given] if isinstance(given, View) else _value(arg.kind, given)
                for arg, given in zip(call.kernel.args, call.args, strict=True)
            )
            step.launches.append(Recorded(call.name, args, call.ndrange, call.background))

    def _slice(self, step: Step, view: View) -> Slice:
        """Arrays that overlap stay so. Those come in the order of their addresses."""
        for memory, (first, length) in enumerate(self._views):
            start = view.start - first.start
            if first.resident is view.resident and 0 <= start < length:
                if rest := view.raw[length - start :].tobytes():
                    whole = self._contents[step.memories[memory]] + rest
                    step.memories[memory] = self._keep(whole)
                    self._views[memory] = first, len(whole)
                return Slice(memory, start, start + view.array.nbytes)
        self._views.append((view, view.array.nbytes))
        step.memories.append(self._keep(view.raw.tobytes()))
        return Slice(len(step.memories) - 1, 0, view.array.nbytes)

    def _keep(self, data: bytes) -> str:
        self._contents[key := cache.digest([data])] = data
        return key


def _value(kind: str, packed: bytes) -> Local | str | None:
    if kind == "local":
        return Local(int.from_bytes(packed, "little"))
    return packed.hex() if kind == "value" else None
