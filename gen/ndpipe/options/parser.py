"""Reads build options from words: our own, OpenCL's and those of `aoc`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from ndpipe import aoc
from ndpipe.choices import Choices, choices_for
from ndpipe.choices_file import read_choices
from ndpipe.errors import OptionError
from ndpipe.options.table import OPTIONS, whole
from ndpipe.options.values import (
    FASTEST_CLOCK,
    LARGEST_CACHE,
    SLOWEST_CLOCK,
    BuildOptions,
)
from ndpipe.target.boards import board_named

_PREPROCESSOR = ("-D", "-U", "-I")
_FLUSH = "-cl-denorms-are-zero"
"""It overrides --subnormals, wherever it stands, and means nothing to clang."""
_OWN = {option.flag: option for option in OPTIONS if option.apply}


def parse_options(words: Iterable[str]) -> BuildOptions:
    """Reads build options, and refuses anything else."""
    if isinstance(words, str):
        raise OptionError(f"options must be a list of words, such as {words.split()!r}")
    words = list(words)
    options = _taking(words, BuildOptions())
    if tuned := options.choices_file and read_choices(options.choices_file):
        words = [*tuned.options, *words]
        options = _taking(words, BuildOptions())
    if options.board:
        try:
            defaults = _taking(options.board.defaults, BuildOptions())
        except OptionError as error:
            raise OptionError(f"{options.board.name}: {error}") from None
        options = _taking(words, defaults)
    if tuned:
        options.tuned_for, options.libraries = tuned.digest, list(dict.fromkeys(options.libraries))
        for name, made in tuned.kernels.items():
            if made != Choices():
                options.choices[name] = choices_for(name, options.choices).over(made)
    if _FLUSH in options.clang:
        options.subnormals = False
        options.clang = [flag for flag in options.clang if flag != _FLUSH]
    return options


def _taking(words: list[str], options: BuildOptions) -> BuildOptions:
    remaining = iter(words)
    for word in remaining:
        if not _take(options, word, remaining):
            raise OptionError(f"unknown build option '{word}'; `ndpipe build --help` lists them")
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
    elif (option := _OWN.get(name)) and option.apply and (option.takes_value or not equals):
        if option.takes_value:
            value = _value_after(name, iter([value]) if equals else remaining)
        option.apply(options, name, value)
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
            options.board = board_named(value or "")
            board = re.sub(r"(?i)^(?:.*/)?(.*)\.toml$", r"\1", value or "")
            options.clang.append("-DAOCL_BOARD_" + re.sub(r"[^A-Za-z0-9]", "_", board))
        case "clock" | "fmax":
            _set_clock(options, word, value or "")
        case "const-cache-bytes":
            options.constant_cache = whole(0, LARGEST_CACHE)(word, value or "")
        case "fp-relaxed" | "ffp-reassoc" | "ffp-reassociate":
            options.fp_relaxed = True
        case "fpc":
            options.fp_contract = True
        case "ffp-contract" if value in ("fast", "on", "off"):
            # `on` allows fusing within an expression, and does not ask for it.
            options.fp_contract = value == "fast"
        case "l" | "L":
            (options.linked if name == "l" else options.library_folders).append(value or "")
        case "W":
            options.clang.append("-w")
        case _:
            if flag.advice and (name, value) not in aoc.ALREADY_SO:
                options.ignored.append(f"{word} is ignored: {flag.advice}")


def _set_clock(options: BuildOptions, word: str, value: str) -> None:
    clock = aoc.megahertz(value)
    if clock is None or not SLOWEST_CLOCK <= clock <= FASTEST_CLOCK:
        raise OptionError(
            f"{word} needs a clock from {SLOWEST_CLOCK} to {FASTEST_CLOCK} MHz, such as 150, "
            f"150MHz or 6.5ns, not '{value}'"
        )
    options.clock = clock


def _value_after(word: str, remaining: Iterator[str]) -> str:
    value = next(remaining, "")
    if not value:
        raise OptionError(f"{word} needs a value")
    return value
