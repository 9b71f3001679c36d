"""Each build option: its spelling, its help, and how its value is read."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from ndpipe.choices import Choices
from ndpipe.errors import OptionError
from ndpipe.options.values import (
    BUS_WIDTHS,
    LARGEST_CACHE,
    BuildOptions,
    Limits,
    limit_flag,
)
from ndpipe.target import (
    DEFAULT_CLOCK,
    DEFAULT_DEVICE,
    DEVICES,
    GlobalMemory,
    device_named,
)

_LONGEST_LATENCY = 256
_MOST_BANKS = 32
_MOST_COPIES = 4096
_HIGHEST_LIMIT = (1 << 32) - 1
_HELP_INDENT, _HELP_WIDTH = 24, 80

_Reader = Callable[[str, str], Any]
"""From a flag and the text of its value to that value, or an `OptionError`."""
_Setter = Callable[[BuildOptions, str, str], None]
"""Applies a flag and the text of its value."""


@dataclass(frozen=True)
class Option:
    """One build option, for the parser, the help and `ndpipe sweep --vary`."""

    usage: str
    """The flag, then its value's form if it takes one."""
    about: str
    apply: _Setter | None = None
    """None for the flags of OpenCL and of `aoc`, which have spellings of their own."""
    varied_as: str | None = None
    """What `--vary` calls it, where its plain name stands for a macro."""

    @property
    def flag(self) -> str:
        return re.split("[ =]", self.usage)[0]

    @property
    def takes_value(self) -> bool:
        return self.flag != self.usage


def _text(flag: str, value: str) -> str:
    return value


def whole(least: int, most: int | None = None) -> _Reader:
    def read(flag: str, value: str) -> int:
        digits = value.isascii() and value.isdigit() and len(value) < 20
        if not (digits and least <= int(value) <= (most or int(value))):
            span = f"from {least} to {most}" if most else f"from {least} up"
            raise OptionError(f"{flag} must be a whole number {span}, not '{value}'")
        return int(value)

    return read


def _power_of_two(flag: str, value: str) -> int:
    number: int = whole(1, _MOST_COPIES)(flag, value)
    if number.bit_count() > 1:
        lower = 1 << number.bit_length() - 1
        raise OptionError(f"{flag} must be a power of two, such as {lower}, not '{value}'")
    return number


def _percentage(flag: str, value: str) -> float:
    found = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,6})?)%?", value)
    if not (found and 1 <= float(found[1]) <= 100):
        raise OptionError(f"{flag} must be a percentage from 1 to 100, not '{value}'")
    return float(found[1])


def _one_of(*choices: object) -> _Reader:
    spelled = {str(choice): choice for choice in choices}

    def read(flag: str, value: str) -> object:
        if value not in spelled:
            raise OptionError(f"{flag} must be one of {', '.join(spelled)}, not '{value}'")
        return spelled[value]

    return read


def _sets(name: str, read: _Reader = _text) -> _Setter:
    return lambda options, flag, value: setattr(options, name, read(flag, value))


def _adds_to(name: str) -> _Setter:
    def add(options: BuildOptions, flag: str, value: str) -> None:
        setattr(options, name, type(getattr(options, name))([*getattr(options, name), value]))

    return add


def _for_argument(name: str, form: str, read: _Reader, *, or_all: bool = False) -> _Setter:
    def apply(options: BuildOptions, flag: str, value: str) -> None:
        argument, equals, setting = value.partition("=")
        if or_all and not equals:
            argument, setting = "", value
        elif not (equals and all(argument.partition("."))):
            raise OptionError(f"{flag} takes KERNEL.ARGUMENT={form}, not '{value}'")
        getattr(options, name)[argument] = read(flag, setting)

    return apply


def _chosen(options: BuildOptions, kernel: str) -> Choices:
    return options.choices.get(kernel, Choices())


def _choose(options: BuildOptions, kernel: str, **made: Any) -> None:
    options.choices[kernel] = replace(_chosen(options, kernel), **made)


def _chooses(name: str, read: _Reader) -> _Setter:
    def apply(options: BuildOptions, flag: str, value: str) -> None:
        kernel, _, number = value.rpartition("=")
        _choose(options, kernel, **{name: read(flag, number)})

    return apply


def _chooses_lanes(options: BuildOptions, flag: str, value: str) -> None:
    kernel, _, shape = value.rpartition("=")
    across, by, down = shape.partition("x")
    rows = _power_of_two(flag, down) if by else 1
    lanes = _power_of_two(flag, str(_power_of_two(flag, across) * rows))
    _choose(options, kernel, simd=lanes, simd_rows=rows if rows > 1 else None)


def _chooses_unrolling(options: BuildOptions, flag: str, value: str) -> None:
    kernel, _, setting = value.rpartition("=")
    line, colon, copies = setting.partition(":")
    if not colon:
        raise OptionError(f"{flag} takes [KERNEL=]LINE:N, not '{value}'")
    asked = {whole(1)(flag, line): whole(1, _MOST_COPIES)(flag, copies)}
    asked = dict(_chosen(options, kernel).unroll or ()) | asked
    _choose(options, kernel, unroll=tuple(sorted(asked.items())))


def _holds(options: BuildOptions, flag: str, value: str) -> None:
    kernel, _, argument = value.partition(".")
    if not (kernel and argument):
        raise OptionError(f"{flag} takes KERNEL.ARGUMENT, not '{value}'")
    held = {*(_chosen(options, kernel).held or ()), argument}
    _choose(options, kernel, held=tuple(sorted(held)))


def _raises_limit(name: str) -> Option:
    def apply(options: BuildOptions, flag: str, value: str) -> None:
        options.limits = replace(options.limits, **{name: whole(1, _HIGHEST_LIMIT)(flag, value)})

    about = f"raise this limit from {getattr(Limits, name):,}"
    return Option(f"{limit_flag(name)}=N", about, apply)


OPTIONS = (
    Option("-D NAME[=VALUE], -U NAME, -I DIR", "define or undefine a macro; add a header folder"),
    Option(
        "--library FILE",
        "functions that the source only declares: their bodies in a .cl file, or their Verilog "
        "modules by way of an .xml manifest",
        _adds_to("libraries"),
    ),
    Option("-l NAME.aoclib, -L DIR", "an RTL library, as for aoc; a folder that holds it"),
    Option(
        "--kernel=NAME",
        "build only this kernel; may be repeated",
        _adds_to("kernels"),
        varied_as="--kernel",
    ),
    Option(
        "--top=NAME",
        "name of the top module (default: the file's stem)",
        _sets("top"),
        varied_as="--top",
    ),
    Option("--board=B", "one of `ndpipe boards` or a .toml file; sets device, bus, memory, clock"),
    Option(
        "--device=D",
        f"the FPGA to build for (default: {DEFAULT_DEVICE.name}): {', '.join(DEVICES)}",
        _sets("device", lambda flag, value: device_named(value).name),
    ),
    Option(
        "--budget=PERCENT",
        "the share of the device that the design may take (default: 100)",
        _sets("budget", _percentage),
    ),
    Option(
        "--bus-bits=N",
        "AXI data width: 32, 64, 128 (default), 256 or 512",
        _sets("bus_bits", _one_of(*BUS_WIDTHS)),
    ),
    Option(
        "--address-bits=N",
        "AXI address width: 32 (default) or 64",
        _sets("address_bits", _one_of(32, 64)),
    ),
    Option(
        "--memory-latency=N",
        f"cycles until global memory answers (default: {GlobalMemory.latency}); sizes the queues",
        _sets("memory_latency", whole(1, _LONGEST_LATENCY)),
    ),
    Option(
        "--memory-bursts=N",
        "the bursts that global memory takes at a time, if they are few; makes them longer",
        _sets("outstanding", whole(1)),
    ),
    Option(
        "--longest-burst=N",
        f"the most beats in a burst, a power of two up to {GlobalMemory.longest_burst} (default)",
        _sets("longest_burst", _one_of(1, 2, 4, 8, 16, 32, 64)),
    ),
    Option(
        "--clock=MHZ",
        f"the clock that pipelines are cut for (default: {DEFAULT_CLOCK:g})",
        varied_as="clock-mhz",
    ),
    Option(
        "--subnormals",
        "keep float subnormals instead of flushing them to zero",
        _sets("subnormals", lambda flag, value: True),
    ),
    Option("-fp-relaxed", "allow floating-point operations to be reordered"),
    Option("-fpc, -ffp-contract=fast", "keep chains of products and sums wide, and round once"),
    Option(
        "--private-memory=P",
        "where private arrays go: on-chip, global (a scratch buffer in external memory), or auto "
        "(default), by size",
        _sets("private_memory", _one_of("auto", "on-chip", "global")),
    ),
    Option(
        "--bank KERNEL.ARG=N",
        "put a buffer on AXI master N; the default is 0",
        _for_argument("banks", "N", whole(0, _MOST_BANKS - 1)),
    ),
    Option(
        "--cache [KERNEL.ARG=]BYTES",
        "size of one argument's cache, or of all the others'; a power of two, at least the "
        "smallest cache; 0 is none",
        _for_argument("caches", "BYTES", whole(0, LARGEST_CACHE), or_all=True),
    ),
    Option(
        "--simd [KERNEL=]N[xM]",
        "work-items that enter side by side: N along X in each of M rows, both powers of two; "
        "groups may have any size",
        _chooses_lanes,
    ),
    Option(
        "--unroll [KERNEL=]LINE:N",
        "build N iterations at once of the loop that starts on that line; those of an outer loop "
        "share its inner loops",
        _chooses_unrolling,
    ),
    Option(
        "--hold KERNEL.ARG",
        "keep a copy on the chip of a buffer that a single work-item walks within constant bounds",
        _holds,
    ),
    Option(
        "--compute-units [KERNEL=]N",
        "copies of the kernel, which share out the work-groups",
        _chooses("compute_units", whole(1, _MOST_COPIES)),
    ),
    Option(
        "--groups-in-flight [KERNEL=]N",
        "work-groups that a compute unit holds at once",
        _chooses("groups_in_flight", whole(1)),
    ),
    Option(
        "--share-operators [KERNEL=]N",
        "let the kernel take up to N times its cycles, for fewer operators; 1 (default) shares "
        "only where that costs no speed, and 0 nowhere",
        _chooses("sharing", whole(0, _MOST_COPIES)),
    ),
    Option(
        "--choices FILE",
        "build as `ndpipe tune` decided, with the options that it had; others override them",
        _sets("choices_file"),
        varied_as="--choices",
    ),
    *(_raises_limit(limit.name) for limit in fields(Limits)),
    Option(
        "--print-after PASS",
        "print the IR after a named pass, or after all; may be repeated",
        _adds_to("print_after"),
    ),
    Option("-cl-*, -w, -Werror", "OpenCL's own compiler options"),
    Option(
        "-board=X, -report ...",
        "aoc's flags, with one dash or two; each is honoured or gets a warning that says what "
        "to use",
    ),
)


def options_help() -> str:
    lines, indent = ["build options:"], " " * _HELP_INDENT
    for option in OPTIONS:
        usage = f"  {option.usage} ".ljust(_HELP_INDENT)
        if len(usage) > _HELP_INDENT:
            lines.append(usage.rstrip())
            usage = indent
        lines += textwrap.wrap(
            option.about,
            _HELP_WIDTH,
            initial_indent=usage,
            subsequent_indent=indent,
            break_on_hyphens=False,
        )
    return "\n".join([*lines, ""])
