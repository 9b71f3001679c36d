"""Build options, spelled the same on the command line and in `ndpipe.build`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace

from ndpipe import aoc
from ndpipe.errors import OptionError

BUS_WIDTHS = (32, 64, 128, 256, 512)
DEFAULT_CLOCK = 125.0
SLOWEST_CLOCK, FASTEST_CLOCK = 1, 1000

_PREPROCESSOR = ("-D", "-U", "-I")
_FLUSH = "-cl-denorms-are-zero"
"""It overrides --subnormals, wherever it stands, and means nothing to clang."""
_WITH_VALUE = (
    "--top",
    "--kernel",
    "--bus-bits",
    "--address-bits",
    "--private-memory",
    "--groups-in-flight",
    "--bank",
    "--cache",
    "--library",
)
_MOST_BANKS = 32
_HIGHEST_LIMIT = (1 << 32) - 1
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
        return f"the limit is {getattr(self, name):,}; {_limit_flag(name)} raises it"


def _limit_flag(name: str) -> str:
    return f"--max-{name.replace('_', '-')}"


_LIMIT_FLAGS = {_limit_flag(limit.name): limit.name for limit in fields(Limits)}


@dataclass
class BuildOptions:
    clang: list[str] = field(default_factory=list[str])
    """The `-D`, `-U`, `-I`, `-cl-*` and warning flags, each as one word, in the order given."""
    top: str | None = None
    kernels: list[str] = field(default_factory=list[str])
    """The kernels to build; all of them if empty."""
    bus_bits: int = 128
    address_bits: int = 32
    subnormals: bool = False
    fp_relaxed: bool = False
    private_memory: str = "auto"
    groups_in_flight: int | None = None
    banks: dict[str, int] = field(default_factory=dict[str, int])
    """The AXI master of each `KERNEL.ARGUMENT` that is not on the first."""
    caches: dict[str, int] = field(default_factory=dict[str, int])
    """The bytes of each cache of a `KERNEL.ARGUMENT`; the key "" stands for all the others."""
    constant_cache: int | None = None
    """Stands for `ndpipe_cache` on every `__constant` argument that lacks the attribute."""
    libraries: list[str] = field(default_factory=list[str])
    """Files of OpenCL C that are read before the source."""
    ignored: list[str] = field(default_factory=list[str])
    """A warning for each flag that has no effect."""
    clock: float = DEFAULT_CLOCK
    """In MHz: what pipelines are cut for."""
    limits: Limits = Limits()
    cramped: int | None = None
    """For tests; no flag sets it. The most entries of each link, and the most slots, groups and
    copies, wherever more would only add speed."""


def parse_options(words: Iterable[str]) -> BuildOptions:
    """Reads build options, and refuses anything else."""
    if isinstance(words, str):
        raise OptionError(f"options must be a list of words, such as {words.split()!r}")
    options = BuildOptions()
    remaining = iter(words)
    for word in remaining:
        if not _take(options, word, remaining):
            raise OptionError(f"unknown build option '{word}'; `ndpipe build --help` lists them")
    if _FLUSH in options.clang:
        options.subnormals = False
        options.clang = [flag for flag in options.clang if flag != _FLUSH]
    return options


def split_options(words: Iterable[str], own: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """Separates a command line into its build options and all its other words.

    The command keeps the options in `own`, though `aoc` has flags that are spelled the same.
    """
    build: list[str] = []
    others: list[str] = []
    remaining = iter(words)

    def values(taken: list[str]) -> Iterator[str]:
        for value in remaining:
            taken.append(value)
            yield value

    for word in remaining:
        taken = [word]
        is_build = word.partition("=")[0] not in own and _take(BuildOptions(), word, values(taken))
        (build if is_build else others).extend(taken)
    return build, others


def _take(options: BuildOptions, word: str, remaining: Iterator[str]) -> bool:
    """Applies one option, with its value if that is the next word. False if it is not one."""
    name, equals, value = word.partition("=")
    if word.startswith(_PREPROCESSOR):
        options.clang.append(word[:2] + (word[2:] or _value_after(word, remaining)))
    elif word.startswith("-cl-") or word in ("-w", "-Werror"):
        options.clang.append(word)
        options.fp_relaxed |= word == "-cl-fast-relaxed-math"
    elif word == "--subnormals":
        options.subnormals = True
    elif name in _WITH_VALUE or name in _LIMIT_FLAGS:
        _set(options, name, value if equals else _value_after(word, remaining))
    elif flag := aoc.spelled(word):
        _take_from_aoc(options, word, *flag, remaining)
    else:
        return False
    return True


def _take_from_aoc(
    options: BuildOptions, word: str, name: str, value: str | None, remaining: Iterator[str]
) -> None:
    flag, word = aoc.FLAGS[name], word[: word.index(name) + len(name)]
    if flag.value == "needed":
        value = _value_after(word, remaining if value is None else iter([value]))
    match name:
        case "board":
            options.clang.append("-DAOCL_BOARD_" + re.sub(r"[^A-Za-z0-9]", "_", value or ""))
        case "clock" | "fmax":
            _set_clock(options, word, value or "")
        case "const-cache-bytes":
            options.constant_cache = _whole(word, value or "", 0, LARGEST_CACHE)
        case "fp-relaxed" | "ffp-reassoc" | "ffp-reassociate":
            options.fp_relaxed = True
        case "W":
            options.clang.append("-w")
        case _:
            if flag.advice and (name, value) not in aoc.ALREADY_SO:
                options.ignored.append(f"{word} is ignored: {flag.advice}")


def _set_clock(options: BuildOptions, word: str, value: str) -> None:
    """A bad value is no error, as released command lines could give these flags any value."""
    clock = aoc.megahertz(value)
    if clock is not None and SLOWEST_CLOCK <= clock <= FASTEST_CLOCK:
        options.clock = clock
        return
    options.ignored.append(
        f"{word} is ignored: '{value}' is not a clock from {SLOWEST_CLOCK} to {FASTEST_CLOCK} MHz, "
        "such as 150, 150MHz or 6.5ns"
    )


def _set(options: BuildOptions, name: str, value: str) -> None:
    if not value:
        raise OptionError(f"{name} needs a value")
    match name:
        case "--top":
            options.top = value
        case "--kernel":
            options.kernels.append(value)
        case "--library":
            options.libraries.append(value)
        case "--bus-bits":
            options.bus_bits = int(_one_of(name, value, BUS_WIDTHS))
        case "--address-bits":
            options.address_bits = int(_one_of(name, value, (32, 64)))
        case "--private-memory":
            options.private_memory = _one_of(name, value, ("auto", "on-chip", "global"))
        case "--bank":
            argument, number = _for_argument(name, value, "N")
            options.banks[argument] = _whole(name, number, 0, _MOST_BANKS - 1)
        case "--cache":
            argument, size = _for_argument(name, value, "BYTES") if "=" in value else ("", value)
            options.caches[argument] = _whole(name, size, 0, LARGEST_CACHE)
        case "--groups-in-flight":
            options.groups_in_flight = _whole(name, value, 1)
        case _:
            limit = {_LIMIT_FLAGS[name]: _whole(name, value, 1, _HIGHEST_LIMIT)}
            options.limits = replace(options.limits, **limit)


def _for_argument(name: str, value: str, what: str) -> tuple[str, str]:
    argument, equals, setting = value.partition("=")
    if not (equals and all(argument.partition("."))):
        raise OptionError(f"{name} takes KERNEL.ARGUMENT={what}, not '{value}'")
    return argument, setting


def _whole(name: str, value: str, least: int, most: int | None = None) -> int:
    digits = value.isascii() and value.isdigit() and len(value) < 20
    if not (digits and least <= int(value) <= (most or int(value))):
        span = f"from {least} to {most}" if most else f"from {least} up"
        raise OptionError(f"{name} must be a whole number {span}, not '{value}'")
    return int(value)


def _one_of(name: str, value: str, choices: Iterable[object]) -> str:
    spelled = [str(choice) for choice in choices]
    if value not in spelled:
        raise OptionError(f"{name} must be one of {', '.join(spelled)}, not '{value}'")
    return value


def _value_after(word: str, remaining: Iterator[str]) -> str:
    value = next(remaining, "")
    if not value:
        raise OptionError(f"{word} needs a value")
    return value
