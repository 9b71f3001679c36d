"""The build options that name a kernel's buffer: `--bank` and `--cache`."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import replace

from ndpipe.errors import OptionError
from ndpipe.frontend.program import Program, Signature
from ndpipe.options import BuildOptions


def assign_masters(program: Program, options: BuildOptions) -> Program:
    """Fills in each argument's `master`, once both options are known to name real buffers."""
    for flag, names in (("--bank", options.banks), ("--cache", options.caches)):
        for name in filter(None, names):
            _check_name(program, flag, name)

    def assigned(kernel: Signature) -> Signature:
        args = (
            replace(arg, master=options.banks.get(f"{kernel.name}.{arg.name}", 0))
            for arg in kernel.args
        )
        return replace(kernel, args=tuple(args))

    return replace(program, kernels={name: assigned(k) for name, k in program.kernels.items()})


def _check_name(program: Program, flag: str, name: str) -> None:
    kernel, _, argument = name.partition(".")
    if kernel not in program.kernels:
        choices = _choices(kernel, program.kernels)
        raise OptionError(f"{flag} {name}: this build has no kernel '{kernel}'; {choices}")
    kinds = {arg.name: arg.kind for arg in program.kernels[kernel].args}
    buffers = [arg for arg, kind in kinds.items() if kind in ("global", "constant")]
    if argument not in buffers:
        what = "is not a __global or __constant pointer" if argument in kinds else "does not exist"
        raise OptionError(
            f"{flag} {name}: argument '{argument}' of {kernel} {what}; "
            + _choices(argument, buffers)
        )


def _choices(name: str, known: Collection[str]) -> str:
    if nearest := difflib.get_close_matches(name, known, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"choose from {', '.join(known)}" if known else "it has no buffer"
