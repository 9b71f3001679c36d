"""Build options, spelled the same on the command line and in `ndpipe.build`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ndpipe.errors import OptionError

BUS_WIDTHS = (32, 64, 128, 256, 512)

_PREPROCESSOR = ("-D", "-U", "-I")
_RELAXED_MATH = ("-fp-relaxed", "--fp-relaxed", "-cl-fast-relaxed-math")
_WITH_VALUE = (
    "--top",
    "--kernel",
    "--bus-bits",
    "--address-bits",
    "--private-memory",
    "--groups-in-flight",
    "--bank",
    "--cache",
)
_MOST_BANKS = 32
_LARGEST_CACHE = 1 << 24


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


def parse_options(words: Iterable[str]) -> BuildOptions:
    """Reads build options, and refuses anything else."""
    if isinstance(words, str):
        raise OptionError(f"options must be a list of words, such as {words.split()!r}")
    options = BuildOptions()
    remaining = iter(words)
    for word in remaining:
        if not _take(options, word, remaining):
            raise OptionError(f"unknown build option '{word}'; `ndpipe build --help` lists them")
    return options


def split_options(words: Iterable[str]) -> tuple[list[str], list[str]]:
    """Separates a command line into its build options and all its other words."""
    build: list[str] = []
    others: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if word in _PREPROCESSOR or word in _WITH_VALUE:
            build += [word, _value_after(word, remaining)]
        else:
            (build if _take(BuildOptions(), word, iter(())) else others).append(word)
    return build, others


def _take(options: BuildOptions, word: str, remaining: Iterator[str]) -> bool:
    """Applies one option, with its value if that is the next word. False if it is not one."""
    name, equals, value = word.partition("=")
    if word.startswith(_PREPROCESSOR):
        options.clang.append(word[:2] + (word[2:] or _value_after(word, remaining)))
    elif word in _RELAXED_MATH:
        options.fp_relaxed = True
        if word.startswith("-cl-"):
            options.clang.append(word)
    elif word.startswith("-cl-") or word in ("-w", "-Werror"):
        options.clang.append(word)
    elif word == "--subnormals":
        options.subnormals = True
    elif name in _WITH_VALUE:
        _set(options, name, value if equals else _value_after(word, remaining))
    else:
        return False
    return True


def _set(options: BuildOptions, name: str, value: str) -> None:
    if not value:
        raise OptionError(f"{name} needs a value")
    match name:
        case "--top":
            options.top = value
        case "--kernel":
            options.kernels.append(value)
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
            options.caches[argument] = _whole(name, size, 0, _LARGEST_CACHE)
        case _:
            options.groups_in_flight = _whole(name, value, 1)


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
