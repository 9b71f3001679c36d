"""What one launch prints, from the hardware's buffer or from the model."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ndpipe.frontend.formats import HEADER_BYTES, NUMBER_BYTES, conversions, record_bytes
from ndpipe.host.formatting import render
from ndpipe.job import Buffer
from ndpipe.runtime.manifest import Printed, Printf

_SHOWN = 3


@dataclass
class _Calls:
    texts: list[bytes] = field(default_factory=list[bytes])
    asked: int = HEADER_BYTES
    """The size of a buffer that would hold every call."""


class Printout:
    """`described` is the kernel's `printf` in the manifest. With no `buffer`, the model prints."""

    def __init__(
        self, kernel: str, described: Printf, buffer: Buffer | None, *, subnormals: bool
    ) -> None:
        self.buffer = buffer
        self._kernel = kernel
        self._bytes = described.bytes
        self._records = described.formats
        self._subnormals = subnormals
        self._modelled = _Calls()

    def printf(self, format: bytes, values: Sequence[bytes]) -> int:
        """The model's call, which finds the buffer full just when the hardware's would."""
        self._modelled.asked += record_bytes(format)
        if self._modelled.asked > self._bytes:
            return -1
        self._modelled.texts.append(render(format, values, subnormals=self._subnormals))
        return 0

    def show(self, *, echo: bool) -> tuple[str, str | None]:
        """Returns the text, and a warning if some of it was lost. `echo` writes it to stdout."""
        calls = self._decoded()
        if not calls.texts:  # in a checked run, the model may have failed before the hardware began
            calls = self._modelled
        text = b"".join(calls.texts).decode(errors="replace")
        if echo and text:
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)
        if calls.asked <= self._bytes:
            return text, None
        return text, (
            f"the printf buffer of {self._kernel} is full, so output is lost after "
            f"{len(calls.texts)} calls: it holds {self._bytes} bytes, and {calls.asked} were "
            "needed\nPrint less, or split the launch."
        )

    def difference(self) -> str | None:
        """Words how the hardware's calls differ from the model's, in whatever order they came.

        Which calls a full buffer has kept, and where variables lie, is for each to choose.
        """
        ours, theirs = self._decoded(), self._modelled
        formats = (_as_bytes(record.format) for record in self._records)
        addresses = any(c.letter == "p" for format in formats for c in conversions(format))
        if addresses or min(ours.asked, theirs.asked) > self._bytes:
            return None
        hardware, model = Counter(ours.texts), Counter(theirs.texts)
        lines = [
            f"    only in the {side}: {text.decode(errors='replace')!r}"
            for side, texts in (("hardware", hardware - model), ("model", model - hardware))
            for text in list(texts)[:_SHOWN]
        ]
        heading = f"what {self._kernel} printed differs from the model"
        return "\n".join([heading, *lines]) if lines else None

    def _decoded(self) -> _Calls:
        """Reads the buffer by the manifest alone, as any driver would."""
        if self.buffer is None:
            return _Calls()
        data = self.buffer.data.tobytes()
        calls = _Calls(asked=HEADER_BYTES + _number(data[:HEADER_BYTES]))
        at = HEADER_BYTES
        while 0 < (kind := _number(data[at : at + NUMBER_BYTES])) <= len(self._records):
            record = self._records[kind - 1]
            if at + record.bytes > min(calls.asked, len(data)):
                break
            values = [_value(data, at, arg) for arg in record.args]
            format = _as_bytes(record.format)
            calls.texts.append(render(format, values, subnormals=self._subnormals))
            at += record.bytes
        return calls


def _value(data: bytes, record: int, arg: Printed) -> bytes:
    start = record + arg.offset
    value = data[start : start + arg.size]
    if arg.text is None:
        return value
    return _as_bytes(arg.text)[_number(value) :].partition(b"\0")[0]


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _as_bytes(text: str) -> bytes:
    return text.encode("latin-1")
