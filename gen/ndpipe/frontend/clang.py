"""Runs clang on one source file."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ndpipe.errors import Error, Location, OptionError, SourceError, ToolError
from ndpipe.frontend import dialect, rewriting
from ndpipe.frontend.bounded import Outcome, run_within
from ndpipe.frontend.diagnostics import Diagnostic, Marker, failure, file_name, read_clang
from ndpipe.frontend.libraries import Libraries
from ndpipe.frontend.limits import (
    INSTRUCTIONS_PER_OPERATION,
    check_instructions,
    for_compiling,
    for_preprocessing,
    too_much_source,
)
from ndpipe.frontend.rewriting import folding, helper_locals, integers, preprocess
from ndpipe.frontend.rewriting.channels import Declared
from ndpipe.frontend.rewriting.pragmas import LoopPragmas
from ndpipe.frontend.rewriting.tokens import Token, lay_out
from ndpipe.frontend.tidy import tidy
from ndpipe.options import BuildOptions, Limits

_FLAGS = (
    *("-x", "cl", "-cl-std=CL1.2"),
    # -O0 would forbid all later optimisation; this gives the same code without that mark.
    *("-O1", "-Xclang", "-disable-llvm-passes"),
    # Or every loop would look as if it had `#pragma nounroll`.
    "-funroll-loops",
    *("-Xclang", "-fdeclare-opencl-builtins", "-cl-kernel-arg-info"),
    *("-g", "-fstandalone-debug", "-fno-discard-value-names"),
    # Otherwise file names are cut where they part from the working directory.
    "-fdebug-compilation-dir=.",
    # Under C99's rule an `inline` function need not be emitted at all.
    "-fgnu89-inline",
    # Arguments of different types may be one buffer, and their accesses must keep their order.
    "-fno-strict-aliasing",
    # Integers wrap, an unset value may be passed on, and a stray read may be through null.
    *("-fwrapv", "-Xclang", "-no-enable-noundef-analysis", "-fno-delete-null-pointer-checks"),
    "-nostdlibinc",
    # A warning before clang 22, and kernels do write `__global float4 *p = floats;`.
    "-Wno-error=incompatible-pointer-types",
    *("-fno-caret-diagnostics", "-fno-color-diagnostics", "-fno-crash-diagnostics"),
)
_MACROS = ("-DALTERA_CL=1", "-DINTELFPGA_CL=191", "-DNDPIPE=1")
_COMPILE = ("-S", "-emit-llvm", "-o", "-", "-Wunknown-pragmas", "-Wsource-uses-openmp")
# Rewritten text trips these: clang no longer sees what came from a macro, or was generated.
_QUIET = ("parentheses-equality", "constant-logical-operand", "unused-value", "dangling-else")
# Warnings carry the dialect's markers, so clang must neither hide them nor stop at them.
_KEPT_FROM_CLANG = ("-w", "-Werror", "-cl-opt-disable")


class Compilation(NamedTuple):
    text: str
    warnings: list[Diagnostic]
    markers: dict[int, Marker]
    channels: dict[str, Declared]
    pragmas: LoopPragmas


def compile_file(source: Path, options: BuildOptions, libraries: Libraries) -> Compilation:
    options = replace(options, libraries=list(map(str, libraries.sources)))
    with _prelude(source, options) as prelude:
        compilation = _compile(source, options, prelude)
    if "-cl-opt-disable" in options.clang:
        what = f"-cl-opt-disable is ignored: {dialect.why_ignored('optnone')}"
        compilation.warnings.append(Diagnostic("warning", None, what))
    return compilation


def files_read(source: Path, options: BuildOptions) -> list[Path]:
    """The source, its libraries and all their headers, spelled as clang opens them.

    Faults in their text, a missing header among them, are left for `compile_file` to find.
    """
    libraries = Libraries(options)
    options = replace(options, libraries=list(map(str, libraries.sources)))
    with _prelude(source, options) as prelude:
        original = _arguments(source, options, prelude)[1]
        allowance = for_preprocessing(options.limits)
        rule = run_within(allowance, "clang", "-MM", "-MG", "-MT", "-", *original).stdout
        words = re.findall(r"(?:\\.|[^\s\\])+", file_name(rule))[1:]
        found = (Path(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)) for word in words)
        files = dict.fromkeys([source, *libraries.files, *found])
        return [file for file in files if file.is_file() and not file.samefile(prelude)]


@contextmanager
def _prelude(source: Path, options: BuildOptions) -> Generator[Path]:
    for file in (source, *options.libraries):
        _check_readable(Path(file))
    try:
        with tempfile.TemporaryDirectory(prefix="ndpipe-") as folder:
            prelude = Path(folder, "ndpipe.h")
            prelude.write_text(dialect.prelude())
            prelude.with_name(integers.HEADER).write_text(integers.header())
            yield prelude
    except OSError as error:
        raise ToolError(f"cannot write a temporary file for clang: {error}") from error


def _arguments(source: Path, options: BuildOptions, prelude: Path) -> tuple[list[str], list[str]]:
    """Those for preprocessed text, and those for the source as it was written."""
    given = [flag for flag in options.clang if flag not in _KEPT_FROM_CLANG]
    macros = [flag for flag in given if flag.startswith(("-D", "-U"))]
    common = [
        *("-target", "spir64" if options.address_bits == 64 else "spir"),
        *_FLAGS,
        *(flag for flag in given if flag not in macros),
        # After the user's flags, since -cl-fast-relaxed-math would turn it back on.
        "-ffp-contract=off",
    ]
    headers = [
        word for file in (prelude, *options.libraries) for word in ("-include", _header(file))
    ]
    return common, [
        *common,
        *_MACROS,
        *macros,
        *headers,
        "-idirafter",
        str(prelude.parent),
        _name(source),
    ]


def _compile(source: Path, options: BuildOptions, prelude: Path) -> Compilation:
    common, original = _arguments(source, options, prelude)
    rewriter = rewriting.Rewriting()
    clang = _Clang(source, options.limits)
    plain = clang.preprocess(original)
    compiled = None
    if not rewriting.is_needed(plain.output):
        try:
            compiled = clang.compile(original)
        except SourceError as error:
            if not rewriting.may_cure(plain.output, str(error)):
                raise

    @cache
    def rewritten() -> list[Token]:
        return rewriter.apply(clang.tokens(original, plain.output))

    if compiled is None:
        quiet = [f"-Wno-{warning}" for warning in _QUIET]
        compiled = clang.compile([*common, *quiet, "-"], lay_out(rewritten()))
        compiled.warnings.extend(plain.warnings + rewriter.warnings)
    if poison := folding.find_poison(compiled.output):
        text = lay_out(list(folding.unfold_divisions(rewritten(), poison)))
        unfolded = clang.compile([*common, *folding.UNFOLDING_FLAGS, "-"], text).output
        if len(folding.find_poison(unfolded)) < len(poison):
            compiled = compiled._replace(output=unfolded)
    most = INSTRUCTIONS_PER_OPERATION * options.limits.operations
    check_instructions(compiled.output, most, options.limits, Location(str(source), 1))
    text, warnings = tidy(compiled.output)
    text = helper_locals.move_to_local(text) if dialect.IN_LOCAL in text else text
    warnings += compiled.warnings
    return Compilation(
        text, warnings, compiled.markers, rewriter.channels.declared, rewriter.pragmas
    )


def _name(file: str | Path) -> str:
    """A leading dash would make it an option, and a leading @ a file of options."""
    return f"./{file}" if str(file).startswith(("-", "@")) else str(file)


def _header(file: str | Path) -> str:
    """clang pastes the name into an #include line, where nothing can be escaped."""
    if re.search('["\r\n]', str(file)):
        raise OptionError(
            f"clang cannot include {str(file)!r}, as its path has a quote or a line break\n"
            "Rename it; or, if it is ndpipe's own header, set TMPDIR to another folder."
        )
    return _name(file)


class _Result(NamedTuple):
    output: str
    warnings: list[Diagnostic]
    markers: dict[int, Marker]


class _Clang:
    def __init__(self, source: Path, limits: Limits) -> None:
        self._source, self._limits = source, limits
        self._start = Location(str(source), 1)

    def preprocess(self, arguments: Sequence[str]) -> _Result:
        allowance = for_preprocessing(self._limits)
        outcome = run_within(allowance, "clang", "-E", *arguments)
        if place := preprocess.line_past(outcome.stdout, self._limits.source_bytes):
            what = "by this line the preprocessed source has too many bytes"
            raise too_much_source(self._limits, place, what)
        if outcome.exceeded:
            # What `-E` had in its buffer is lost, but the dump has none.
            dump = run_within(allowance, "clang", *preprocess.DUMP_FLAGS, *arguments).stderr
            what = "what follows here takes more preprocessing than so many bytes of source may"
            raise too_much_source(self._limits, preprocess.last_token(dump) or self._start, what)
        return self._read(outcome)

    def tokens(self, arguments: Sequence[str], preprocessed: str) -> list[Token]:
        dump = self.checked(self.run(*preprocess.DUMP_FLAGS, *arguments)).stderr
        expanded = self.run(*preprocess.EXPANDING_FLAGS, *arguments).stdout
        return preprocess.read_tokens(dump, preprocessed, expanded)

    def compile(self, arguments: Sequence[str], input: str = "") -> _Result:
        return self._read(self.run(*_COMPILE, *arguments, input=input))

    def run(self, *arguments: str, input: str = "") -> Outcome:
        outcome = run_within(for_compiling(self._limits), "clang", *arguments, input=input)
        if outcome.exceeded:
            what = "this file takes clang more memory than so many bytes of source may"
            raise too_much_source(self._limits, self._start, what)
        return outcome

    def checked(self, outcome: Outcome) -> Outcome:
        if outcome.status:
            raise self._failure(outcome)
        return outcome

    def _read(self, outcome: Outcome) -> _Result:
        return _Result(self.checked(outcome).stdout, *read_clang(outcome.stderr))

    def _failure(self, outcome: Outcome) -> Error:
        errors = [each for each in read_clang(outcome.stderr)[0] if each.severity == "error"]
        if not errors or outcome.status != 1:
            return ToolError(f"clang failed on {self._source}\n{outcome.stderr.strip()}")
        if not errors[0].location and "-cl-" in errors[0].what:
            return OptionError(errors[0].what)
        return failure(errors)


def _check_readable(source: Path) -> None:
    try:
        if source.is_dir():
            raise SourceError(f"{source}: error: this is a folder; name an OpenCL C file in it")
        if source.exists() and not source.is_file():
            raise SourceError(f"{source}: error: this is not a regular file")
        source.open("rb").close()
    except FileNotFoundError:
        raise SourceError(f"{source}: error: no such file") from None
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise SourceError(f"{source}: error: cannot read this file: {why}") from None
