"""Runs clang on one source file."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import NamedTuple

from ndpipe import tools
from ndpipe.errors import OptionError, SourceError, ToolError
from ndpipe.frontend import dialect
from ndpipe.frontend.diagnostics import Diagnostic, Marker, failure, read_clang
from ndpipe.frontend.repair import Repairs
from ndpipe.frontend.tidy import tidy
from ndpipe.options import BuildOptions

_FLAGS = (
    *("-x", "cl", "-cl-std=CL1.2", "-S", "-emit-llvm", "-o", "-"),
    # -O0 would forbid all later optimisation; this gives the same code without that mark.
    *("-O1", "-Xclang", "-disable-llvm-passes"),
    *("-Xclang", "-fdeclare-opencl-builtins", "-cl-kernel-arg-info"),
    *("-g", "-fstandalone-debug", "-fno-discard-value-names"),
    # Otherwise file names are cut where they part from the working directory.
    "-fdebug-compilation-dir=.",
    # Under C99's rule an `inline` function need not be emitted at all.
    "-fgnu89-inline",
    # Arguments of different types may be one buffer, and their accesses must keep their order.
    "-fno-strict-aliasing",
    "-nostdlibinc",
    *("-Wunknown-pragmas", "-Wsource-uses-openmp"),
    *("-fno-caret-diagnostics", "-fno-color-diagnostics", "-fno-crash-diagnostics"),
    *("-DALTERA_CL=1", "-DINTELFPGA_CL=191", "-DNDPIPE=1"),
)
# Warnings carry the dialect's markers, so clang must neither hide them nor stop at them.
_KEPT_FROM_CLANG = ("-w", "-Werror", "-cl-opt-disable")


class Compilation(NamedTuple):
    text: str
    warnings: list[Diagnostic]
    markers: dict[int, Marker]


def compile_file(source: Path, options: BuildOptions) -> Compilation:
    _check_readable(source)
    try:
        with tempfile.TemporaryDirectory(prefix="ndpipe-") as folder:
            compilation = _compile(source, options, Path(folder))
    except OSError as error:
        raise ToolError(f"cannot write a temporary file for clang: {error}") from error
    if "-cl-opt-disable" in options.clang:
        what = f"-cl-opt-disable is ignored: {dialect.why_ignored('optnone')}"
        compilation.warnings.append(Diagnostic("warning", None, what))
    return compilation


def _compile(source: Path, options: BuildOptions, folder: Path) -> Compilation:
    prelude = folder / "ndpipe.h"
    prelude.write_text(dialect.prelude())
    arguments = [
        *("-target", "spir64" if options.address_bits == 64 else "spir"),
        *_FLAGS,
        *(flag for flag in options.clang if flag not in _KEPT_FROM_CLANG),
        # After the user's flags, since -cl-fast-relaxed-math would turn it back on.
        "-ffp-contract=off",
        *("-include", str(prelude)),
        # A leading dash would make it an option, and a leading @ a file of options.
        f"./{source}" if str(source).startswith(("-", "@")) else str(source),
    ]
    repairs = Repairs(folder)
    while True:
        result = tools.run("clang", *repairs.flags(), *arguments, check=False)
        diagnostics, markers = read_clang(result.stderr, prelude)
        if not result.returncode:
            text, warnings = tidy(result.stdout)
            return Compilation(text, diagnostics + repairs.warnings + warnings, markers)
        errors = [each for each in diagnostics if each.severity == "error"]
        if not errors or result.returncode != 1:
            raise ToolError(f"clang failed on {source}\n{result.stderr.strip()}")
        if not errors[0].location and "-cl-" in errors[0].what:
            raise OptionError(errors[0].what)
        if not repairs.mend(errors):
            raise failure(errors)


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
