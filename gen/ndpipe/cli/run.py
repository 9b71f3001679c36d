"""`ndpipe run`."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndpipe.cli.commands import compile_file
from ndpipe.cli.launches import make_launches
from ndpipe.cli.values import Reader
from ndpipe.errors import RunError
from ndpipe.host import outputs
from ndpipe.host.call import Call, check_launch
from ndpipe.host.design import Design
from ndpipe.host.launch import Result
from ndpipe.host.settings import MODEL
from ndpipe.host.wording import count, shape
from ndpipe.job import Finding

_PASSED_ON = (
    *("engine", "memory", "check", "rtol", "atol"),
    *("profile", "waves", "max_cycles", "max_steps", "seed"),
)


def run(args: Namespace) -> None:
    compiled = compile_file(args)
    with Design(compiled).open(**{name: getattr(args, name) for name in _PASSED_ON}) as device:
        reader = Reader(args.seed)
        requests = [request for stage in args.stages for request in stage]
        launches = make_launches(compiled.program, requests, reader)
        # All that can be refused is refused now, not after the first stage has been simulated.
        calls = [check_launch(compiled.program, launch) for launch in launches]
        written = _written_buffers(calls)
        inputs: list[Path] = [args.source, *reader.files]
        targets = [args.output / name for name in written] + ([args.waves] if args.waves else [])
        outputs.protect(targets, inputs=inputs)

        waiting = iter(launches)
        results = [device.run(*islice(waiting, len(stage))) for stage in args.stages]
    _print_cycles(calls, results)
    _judge_findings([finding for result in results for finding in result.findings], args.allow)
    if args.check:
        print(f"check: {_verdict(args)}")
    files = {name: _as_npy(array) for name, array in written.items()}
    paths = outputs.write(args.output, files, inputs=inputs)
    for path, array in zip(paths, written.values(), strict=True):
        print(f"wrote {path}: {_preview(array)}")


def _written_buffers(calls: list[Call]) -> dict[str, NDArray[Any]]:
    """By file name. Of several launches of one kernel, the last one's buffers are kept."""
    return {
        f"{view.kernel}/{view.argument.name}.npy": view.array
        for call in calls
        for view in call.views
        if view.written
    }


def _print_cycles(calls: list[Call], results: list[Result]) -> None:
    launches = [launch for result in results for launch in result.launches]
    for call, launch in zip(calls, launches, strict=True):
        ndrange = call.ndrange
        line = f"{launch.kernel}: {count(ndrange.work_items, 'work-item')}"
        if call.kernel.kind == "ndrange":
            line += f" in groups of {shape(ndrange.local_size[: ndrange.work_dim])}"
        print(
            f"{line}, {'on the model' if launch.cycles is None else count(launch.cycles, 'cycle')}"
        )
    if len(launches) > 1 and results[0].cycles is not None:
        print(f"in all: {count(sum(result.cycles or 0 for result in results), 'cycle')}")


def _judge_findings(findings: list[Finding], allowed: list[str]) -> None:
    errors: list[str] = []
    for finding in dict.fromkeys(findings):
        severity = "warning" if finding.kind in allowed else finding.severity
        print(f"ndpipe: {severity}: {finding.message} [{finding.kind}]", file=sys.stderr)
        if severity == "error":
            errors.append(f"--allow={finding.kind}")
    if errors:
        raise RunError(
            f"the model found {count(len(errors), 'error')}, so nothing was written\n"
            f"To go on regardless, add {' '.join(dict.fromkeys(errors))}."
        )


def _verdict(args: Namespace) -> str:
    if args.engine == MODEL:
        return "nothing to compare, since only the model ran"
    if args.rtol or args.atol:
        return (
            f"passed, every buffer is within rtol {args.rtol} and atol {args.atol} of the model's"
        )
    return "passed, every buffer equals the model's bit for bit"


def _as_npy(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _preview(array: NDArray[Any]) -> str:
    if array.dtype.names:
        return count(array.size, "record")
    first = [str(value) for value in array.flat[:4]] + ["..."] * (array.size > 4)
    return f"{shape(array.shape or (1,))} {array.dtype} [{', '.join(first)}]"
