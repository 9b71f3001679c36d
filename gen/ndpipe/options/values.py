"""What a build is asked for."""

from __future__ import annotations

from dataclasses import dataclass, field

from ndpipe.choices import Choices, choices_for
from ndpipe.target import (
    DEFAULT_CLOCK,
    DEFAULT_DEVICE,
    DEVICES,
    GlobalMemory,
    Target,
)
from ndpipe.target.boards import Board

BUS_WIDTHS = (32, 64, 128, 256, 512)
SLOWEST_CLOCK, FASTEST_CLOCK = 1, 1000
LARGEST_CACHE = 1 << 20


@dataclass(frozen=True)
class Limits:
    """What a build refuses to go past. `--max-source-bytes` sets the first, and so on."""

    source_bytes: int = 4 << 20
    """After preprocessing."""
    operations: int = 1 << 18
    array_bytes: int = 4 << 20
    """Of one copy of an on-chip variable."""
    on_chip_bytes: int = 128 << 20
    """Of the whole design."""

    def allows(self, name: str) -> str:
        """For a refusal: one limit, and the option that raises it."""
        return f"the limit is {getattr(self, name):,}; {limit_flag(name)} raises it"


def limit_flag(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"


@dataclass
class BuildOptions:
    clang: list[str] = field(default_factory=list[str])
    """The `-D`, `-U`, `-I`, `-cl-*` and warning flags, each as one word, in the order given."""
    top: str | None = None
    kernels: list[str] = field(default_factory=list[str])
    """The kernels to build; all of them if empty."""
    board: Board | None = None
    """It has set the defaults of other options."""
    device: str | None = None
    """The name of the one that was asked for."""
    budget: float | None = None
    """The percentage of the device that was allowed."""
    bus_bits: int = GlobalMemory.data_bits
    address_bits: int = GlobalMemory.address_bits
    memory_latency: int = GlobalMemory.latency
    outstanding: int | None = GlobalMemory.outstanding
    longest_burst: int = GlobalMemory.longest_burst
    subnormals: bool = False
    fp_relaxed: bool = False
    fp_contract: bool = False
    private_memory: str = "auto"
    choices: dict[str, Choices] = field(default_factory=dict[str, Choices])
    """By kernel; the key "" stands for them all."""
    choices_file: str | None = None
    tuned_for: str | None = None
    """The digest of the source that the choices of that file were made for."""
    banks: dict[str, int] = field(default_factory=dict[str, int])
    """The AXI master of each `KERNEL.ARGUMENT` that is not on the first."""
    caches: dict[str, int] = field(default_factory=dict[str, int])
    """The bytes of each cache of a `KERNEL.ARGUMENT`; the key "" stands for all the others."""
    constant_cache: int | None = None
    """Stands for `ndpipe_cache` on every `__constant` argument that lacks the attribute."""
    libraries: list[str] = field(default_factory=list[str])
    """Files of OpenCL C that are read before the source, and manifests of RTL libraries."""
    linked: list[str] = field(default_factory=list[str])
    library_folders: list[str] = field(default_factory=list[str])
    """The RTL libraries that `-l` names, and where `-L` says to look for them."""
    ignored: list[str] = field(default_factory=list[str])
    """A warning for each flag that has no effect."""
    clock: float = DEFAULT_CLOCK
    """In MHz: what pipelines are cut for."""
    clock_lowered: bool = False
    """`#pragma ii` has set the clock. An operator that fits in a stage then has no register."""
    limits: Limits = Limits()
    cramped: int | None = None
    """For tests; no flag sets it. The most entries of each link, and the most slots, groups and
    copies, wherever more would only add speed."""
    print_after: tuple[str, ...] = ()
    """The passes after which the IR is printed."""

    @property
    def target(self) -> Target:
        memory = GlobalMemory(
            self.bus_bits,
            self.address_bits,
            self.memory_latency,
            self.outstanding,
            self.longest_burst,
        )
        device = DEVICES[self.device] if self.device else DEFAULT_DEVICE
        reserved = tuple(self.board.reserved.items()) if self.board else ()
        return Target(device, self.clock, memory, self.budget or 100, reserved)

    @property
    def names_a_limit(self) -> bool:
        """Whether the design is meant for a certain chip, and not only to be simulated."""
        return bool(self.device or self.budget)

    @property
    def macros(self) -> dict[str, str]:
        """What the `-D` and `-U` options leave defined."""
        defined: dict[str, str] = {}
        for flag in self.clang:
            name, equals, value = flag[2:].partition("=")
            if flag.startswith("-D"):
                defined[name] = value if equals else "1"
            elif flag.startswith("-U"):
                defined.pop(name, None)
        return defined

    def slowdown(self, kernel: str) -> float:
        return choices_for(kernel, self.choices).slowdown or 1
