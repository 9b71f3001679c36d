"""A design's `io` channels as the host sees them: checks their IDs, and types their data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ndpipe.errors import Error, LaunchError, OptionError
from ndpipe.host import layouts
from ndpipe.host.arguments import Misfit, as_array
from ndpipe.job import Member
from ndpipe.runtime.manifest import Manifest
from ndpipe.wording import count, suggest

IN, OUT = "in", "out"


@dataclass(frozen=True)
class Stream:
    name: str
    """Its ID."""
    direction: str
    type: str
    scalar: str | None
    element_size: int
    members: tuple[Member, ...] = ()
    kind = "stream"

    def __str__(self) -> str:
        return f"stream '{self.name}' ({self.type})"

    def refusal(self, misfit: Misfit) -> LaunchError:
        return LaunchError(f"{self} {misfit}")

    def pack(self, given: object) -> bytes:
        """The bytes to feed."""
        try:
            data = given if isinstance(given, bytes) else self._checked(given).tobytes()
            if len(data) % self.element_size:
                raise Misfit(
                    f"has elements of {self.element_size} bytes, "
                    f"but is given {count(len(data), 'byte')}"
                )
        except Misfit as misfit:
            raise self.refusal(misfit) from None
        return data

    def row(self, dtype: DTypeLike | None = None) -> np.dtype[Any]:
        """The type of one element, as a row of `dtype` if it holds several."""
        try:
            item = np.dtype((self.scalar or np.uint8) if dtype is None else dtype)
        except (TypeError, ValueError):
            raise LaunchError(f"{self} cannot be read as {dtype!r}, which is no dtype") from None
        if item.hasobject or not item.itemsize or self.element_size % item.itemsize:
            raise LaunchError(
                f"{self} has elements of {count(self.element_size, 'byte')}, "
                f"which cannot be read as {item}"
            )
        items = self.element_size // item.itemsize
        is_bytes = dtype is None and self.scalar is None
        return np.dtype((item, (items,))) if items > 1 or is_bytes else item

    def _checked(self, given: object) -> NDArray[Any]:
        if not isinstance(given, np.ndarray | np.generic):
            raise Misfit(f"needs a NumPy array or bytes, not {type(given).__name__}")
        array = as_array(np.asarray(cast(Any, given)))
        if array.dtype.kind not in "SUMm":
            fitting = array if layouts.fits(self, array) else layouts.repacked(self, array)
            if fitting is not None:
                return fitting
        raise Misfit(layouts.misfit(self, array, "is given an array of"))


class Streams:
    """The manifest's streams, and which of them are joined to each other."""

    def __init__(self, manifest: Manifest, connect: object) -> None:
        self._streams = [
            Stream(each.id, each.direction, each.type, each.scalar, each.bytes, each.members)
            for each in manifest.streams
        ]
        self.connect: dict[str, str] = {}
        if connect is not None and not isinstance(connect, Mapping):
            raise OptionError(f"connect must be a dict such as {{'OUT': 'IN'}}, not {connect!r}")
        for output, input_ in cast(Mapping[object, object], connect or {}).items():
            self._join(self._find(output, OUT, OptionError), self._find(input_, IN, OptionError))

    @property
    def drainable(self) -> list[Stream]:
        return [s for s in self._streams if s.direction == OUT and s.name not in self.connect]

    def to_feed(self, id: object) -> Stream:
        stream = self._find(id, IN, LaunchError)
        for output, input_ in self.connect.items():
            if input_ == stream.name:
                raise LaunchError(f"{stream} cannot be fed, since '{output}' is connected to it")
        return stream

    def to_drain(self, id: object) -> Stream:
        stream = self._find(id, OUT, LaunchError)
        if stream.name in self.connect:
            input_ = self.connect[stream.name]
            raise LaunchError(f"{stream} cannot be drained, since it is connected to '{input_}'")
        return stream

    def _join(self, output: Stream, input_: Stream) -> None:
        if output.element_size != input_.element_size:
            raise OptionError(
                f"{output} cannot be connected to {input_}: their elements have "
                f"{output.element_size} and {count(input_.element_size, 'byte')}"
            )
        if input_.name in self.connect.values():
            raise OptionError(f"{input_} cannot be connected to two outputs")
        self.connect[output.name] = input_.name

    def _find(self, id: object, direction: str, error: type[Error]) -> Stream:
        named = [stream for stream in self._streams if isinstance(id, str) and stream.name == id]
        for stream in named:
            if stream.direction == direction:
                return stream
        if named:
            verb = "writes" if direction == IN else "reads"
            raise error(
                f"{named[0]} is an {named[0].direction}put, not an {direction}put: "
                f"a kernel {verb} it"
            )
        choices = [stream.name for stream in self._streams if stream.direction == direction]
        raise error(
            f"the design has no {direction}put stream {id!r}; {suggest(id, choices)}\n"
            'A stream has the ID in its channel\'s __attribute__((io("ID"))).'
        )
