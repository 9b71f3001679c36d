"""Runs one random kernel in several ways, and says where they part. The model is the reference."""

import itertools
import signal
import traceback
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from ir_interpreter import interpret
from pocl_rig import PoclCrash
from random_kernels.case import KERNEL, STREAM, arrays

import ndpipe
from ndpipe import passes
from ndpipe.compiler import compile_source
from ndpipe.ir.ops import ACCESSES, WIRING, Kind
from ndpipe.options import parse_options
from ndpipe.passes.lower import lower

STAGES = ("report", "interpreter", "hardware", "pocl")
"""What may follow the build and the model."""
_LAUNCHES = {"hostile": (0, 1, 2), "ideal": (3, 4)}
"""For each memory, those that one device runs in a row. Quick answers make other races."""
_PAGE = 4096
_MOST_SECONDS = 60
"""Of this process's own processor time, for one stage."""
_MOST_CYCLES = 100_000
_ENOUGH_CYCLES = 2000
"""A device that has run so long starts no further launch. Other seeds would find more."""


class Failure(Exception):
    def __init__(self, stage, symptom, detail):
        super().__init__(f"{stage}: {symptom}\n{detail}")
        self.stage = stage
        self.kind = stage, symptom
        """Shrinking keeps this the same, so that it does not slip from one fault to another."""


@contextmanager
def _blamed_on(stage):
    def give_up(_, frame):
        raise Failure(stage, "a hang", "".join(traceback.format_stack(frame, 8)))

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raised = traceback.extract_tb(error.__traceback__)[-1]
        symptom = f"{type(error).__name__} in {Path(raised.filename).name}:{raised.name}"
        raise Failure(
            stage, symptom, "".join(traceback.format_exception(error, limit=-4))
        ) from error
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def check(case, folder, stages, pocl=None):
    """Raises `Failure`, or returns the names of what the design is made of."""
    source = folder / "random.cl"
    source.write_text(case.saved())
    with _blamed_on("build"):
        compiled = compile_source(
            source, replace(parse_options(case.options), cramped=case.cramped)
        )
    design = ndpipe.Design(compiled)
    with _blamed_on("model"):
        wanted = {m: _on_device(design, case, ns, engine="model") for m, ns in _LAUNCHES.items()}
    if "report" in stages:
        with _blamed_on("report"):
            assert design.report["kernels"]
    covered = {name for schedule in compiled.schedules for name in _parts(schedule)}
    if "interpreter" in stages and not case.has_channels:
        with _blamed_on("interpreter"):
            _compare_all("interpreter", case, _interpreter(compiled), wanted)
    if "hardware" in stages:
        # Buffers then straddle a page, where bursts must end and caches watch for stores.
        settings = {"buffer_offset": _PAGE - 16 * (case.seed % 20), "seed": case.seed}
        settings |= {"engine": "icarus", "max_cycles": _MOST_CYCLES}
        for memory, numbers in _LAUNCHES.items():
            with _blamed_on("hardware"):
                got = _on_device(design, case, numbers, memory=memory, **settings)
            _compare("hardware", got, wanted[memory])
    if "pocl" in stages:
        with _blamed_on("pocl"):
            covered.add(("PoCL", _ask_pocl(pocl, case, wanted)))
    return covered


def _results(case, numbers, run):
    results = {}
    for number in numbers:
        run(launch := case.launch(number))
        for array in arrays(launch):
            named = zip(case.parameters, launch.args, strict=True)
            names = [
                name for name, arg in named if arg is array or getattr(arg, "base", 0) is array
            ]
            results[f"{'/'.join(names)} after launch {number}"] = array.view(np.uint8)
    return results


def _on_device(design, case, numbers, **settings):
    results, cycles = {}, 0

    def run(launch):
        nonlocal cycles
        cycles += device.run(launch).cycles or 0

    with design.open(**settings) as device:
        for number in itertools.takewhile(lambda _: cycles < _ENOUGH_CYCLES, numbers):
            results |= _results(case, [number], run)
            if STREAM in case.text:
                results[f"the stream after launch {number}"] = device.drain(STREAM).view(np.uint8)
        if device.findings:
            raise Failure("model", device.findings[0].kind, device.findings[0].message)
    return results


def _interpreter(compiled):
    signature = compiled.program.kernels[KERNEL]
    kernel = passes.improve(lower(compiled.program, compiled.module, signature, lambda _: None))
    return lambda launch: interpret(kernel, launch)


def _ask_pocl(pocl, case, wanted):
    """Its second try is the worse one, as it then takes different types never to overlap."""
    if case.has_channels:
        return "lacks channels"
    # PoCL 7.1 runs a loop of uniform length in step if every work-item comes to it once. That is
    # wrong inside a loop of varying length, so it is told that some might not come.
    text, failure = case.text.replace("do {", "if (get_local_id(0) < 256) do {"), None
    for outcome, options in (("agrees", ["-cl-opt-disable"]), ("agrees when optimising", [])):
        try:
            _compare_all("pocl", case, partial(pocl.run, text, options=options), wanted)
        except PoclCrash:
            continue
        except Failure as mismatch:
            failure = mismatch
        else:
            return outcome
    if failure:
        raise failure
    return "crashes"


def _compare_all(stage, case, run, wanted):
    for memory, numbers in _LAUNCHES.items():
        _compare(stage, _results(case, numbers, run), wanted[memory])


def _compare(stage, got, wanted):
    for name, ours in got.items():
        theirs = wanted[name]
        if len(ours) != len(theirs):
            raise Failure(stage, "a mismatch", f"{name} has {len(ours)} bytes, not {len(theirs)}")
        if len(wrong := np.flatnonzero(ours != theirs)[:12]):
            detail = f"{name}: bytes {wrong} are {ours[wrong]}, and the model has {theirs[wrong]}"
            raise Failure(stage, "a mismatch", detail)


def _parts(schedule):
    for op in (*schedule.kernel.setup, *schedule.ops):
        if op.kind not in WIRING:
            yield "operation", str(op.kind)
        if op.kind in ACCESSES:
            access = op.detail
            if access.atomic:
                yield "atomic", access.atomic
            for trait in ("slide", "merged", "speculative", "spilled"):
                if getattr(access, trait):
                    yield "access", trait
        if op.kind is Kind.LOOP and op.detail.hints.restarts:
            yield "loop", "restarted"
    yield from (("unit", unit.block.kind.__name__) for unit in schedule.units)
    yield from (("unit", "watching stores") for unit in schedule.units if unit.watched)
    yield from (("loop", pace.control.kind.__name__) for pace in schedule.paces.values())
    for dependences in schedule.constraints.dependences.values():
        yield from (("dependence", str(d.remedy)) for d in dependences)
