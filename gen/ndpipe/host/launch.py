"""What a caller asks for, and what comes back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ndpipe.job import Finding


class NdpipeWarning(UserWarning):
    """Something in a source file or a launch that is allowed, but probably not what was meant."""


@dataclass(frozen=True)
class Local:
    """The argument for a `__local` pointer: how many bytes each work-group gets."""

    bytes: int


@dataclass(frozen=True, eq=False)
class Launch:
    """One call of a kernel. It is checked when it starts, and may be started many times.

    A buffer is a NumPy array, which is updated in place, what `Device.buffer` gives, or None for a
    null pointer.
    A value is a number or, for a vector or struct, an array or record of its size.
    With no `local_size` the host picks a legal one.
    A `background` launch is never waited for, and holds its arrays until the device closes.
    """

    kernel: str
    args: Sequence[object]
    global_size: Sequence[int] | int = (1,)
    local_size: Sequence[int] | int | None = None
    global_offset: Sequence[int] | int | None = None
    _: KW_ONLY
    background: bool = False


@dataclass(frozen=True, kw_only=True)
class LaunchResult:
    """How one launch went."""

    kernel: str
    cycles: int | None
    """Clock cycles from its start to its done; None from the model, or in the background."""
    started: int | None = None
    finished: int | None = None
    """These two count the device's clock cycles since reset, where `cycles` is known."""
    output: str = ""
    """What it printed. A background launch prints only when the device closes."""
    output_lost: bool = False
    """Its printf buffer was full, so that later calls printed nothing."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """How some launches that started together went."""

    cycles: int | None
    """Clock cycles from the first start to the last done; None from the model."""
    launches: tuple[LaunchResult, ...]
    findings: tuple[Finding, ...]
    """What the model found wrong without stopping. Empty if the model did not run."""
    profile: dict[str, Any] | None = field(default=None, repr=False)
    """With `profile=True`: all that the device did from the first start to the last done."""

    @property
    def limit(self) -> int | None:
        """With `profile=True`: the fewest cycles that the launches' work allows."""
        found = self.profile and self.profile["limit"]
        return found["cycles"] if found else None

    @property
    def output(self) -> str:
        """What the launches printed, one after another."""
        return "".join(launch.output for launch in self.launches)
