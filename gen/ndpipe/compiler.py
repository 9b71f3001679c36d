"""The compiler's driver: from a source file to schedules, and from those to Verilog."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from ndpipe import cache, frontend, progress, tools
from ndpipe.assemble.core import to_verilog
from ndpipe.assemble.probes import probes
from ndpipe.choices import choices_for
from ndpipe.choices_file import ChoicesFile
from ndpipe.errors import OptionError, SourceError
from ndpipe.fitting import fit, needs_fitting
from ndpipe.frontend.libraries import Libraries
from ndpipe.frontend.llvm import Module
from ndpipe.frontend.named import apply_options
from ndpipe.frontend.program import Program, Signature
from ndpipe.ir import Kernel, Loop, every
from ndpipe.job import Hardware, Triple
from ndpipe.options import BuildOptions
from ndpipe.passes.channels import Route, join_kernels
from ndpipe.passes.lower import lower
from ndpipe.passes.pipeline import check_names, improve
from ndpipe.passes.program import prepare_program
from ndpipe.passes.spill import check_on_chip, plan_scratch
from ndpipe.report.advice import Change
from ndpipe.report.area import estimate
from ndpipe.report.data import report
from ndpipe.report.doubles import double_literals
from ndpipe.report.fit import fit_entry, given_up, misfit_warning, slowed_warning
from ndpipe.report.manifest import manifest
from ndpipe.report.warnings import (
    ignored_attributes,
    spinning_lanes,
    unjammed_loops,
    unmet_intervals,
)
from ndpipe.runtime.manifest import Manifest
from ndpipe.schedule import schedule_kernel
from ndpipe.schedule.rates import at_the_highest_clock
from ndpipe.schedule.result import Schedule
from ndpipe.schedule.storage import check_storage
from ndpipe.target import Device
from ndpipe.unrolling import roll_if_faster
from ndpipe.verilog import identifier
from ndpipe.verilog.child import with_room

_LARGE_DESIGN = 3_000
"""Bits in the values of all its operations."""
_OUTLINES = "outlines.zip"
_PORT = re.compile(r"interrupt|ap_clk|ap_rst_n|([sm]_axis?|probe)_\w+")

_Improved = dict[Hashable, tuple[Kernel, Kernel]]
"""Kernels before and after the passes, by what those read of all that fitting changes."""


@dataclass(frozen=True)
class Compiled:
    program: Program
    options: BuildOptions
    top: str
    schedules: tuple[Schedule, ...]
    routes: tuple[Route, ...]
    manifest: Manifest
    warnings: tuple[str, ...]
    module: Module
    """What the kernels were lowered from."""
    given_up: tuple[dict[str, Any], ...] = ()
    """The speed that each kernel lost for the sake of fitting."""
    tuning: dict[str, Any] | None = None
    choices_file: ChoicesFile | None = None
    """These two say what `tune` has decided, if this is its design."""

    @cached_property
    def report(self) -> dict[str, Any]:
        """Made only when asked for, as its advice schedules each kernel several times more."""
        made = report(self.program, self.schedules, self.routes, self._rebuild, lambda: self.area)
        return made | ({"tuning": self.tuning} if self.tuning else {})

    def rescheduled(self, name: str, options: BuildOptions) -> Schedule | None:
        """One kernel with other choices, unless they cannot be built."""
        original = next(s for s in self.schedules if s.kernel.signature.name == name)
        signature = apply_options(self.program, options).kernels[name]
        signature = replace(signature, rolled=original.kernel.signature.rolled)
        return self._rebuild(Change(original, signature, options))

    def _rebuild(self, change: Change, improved: _Improved | None = None) -> Schedule | None:
        source = _Source(self.program, self.module, lambda _: None, change.independent, improved)
        return source.again(change.original, (0, 0, 0), change.options, change.signature)

    def for_device(self, device: Device) -> Compiled:
        if device is self.options.target.device:
            return self
        return compile_program(self.program, replace(self.options, device=device.name))

    @property
    def inputs(self) -> list[Path]:
        """The files that the user named, which no output may replace."""
        return [self.program.source, *Libraries(self.options).files]

    def hardware(self, *, profile: bool = False) -> Hardware:
        """With `profile`, the same design with counters in it, which only a simulator is given."""
        watched = tuple(probe for schedule in self.schedules for probe in probes(schedule))
        verilog = self._generated(profile=profile) / "design.v"
        return Hardware(verilog.read_text(encoding="utf-8"), watched)

    @property
    def outlines(self) -> Path:
        """The archive of the modules' outlines, which say what each piece of hardware serves."""
        return self._generated() / _OUTLINES

    @cached_property
    def area(self) -> dict[str, Any]:
        """An estimate. It needs the hardware, but no synthesis."""
        target = self.options.target
        area = estimate(self.outlines, self.top, self.files, target.family)
        return area | {"fit": fit_entry(area, target, self.given_up)}

    @property
    def files(self) -> dict[str, str]:
        """The name of each kernel's source file."""
        return {name: Path(each.location.file).name for name, each in self.program.kernels.items()}

    @property
    def late_warnings(self) -> tuple[str, ...]:
        """Those that take the area estimate, unless the build has had to make it already."""
        misfit = misfit_warning(self.top, self.area, self.options.target, self.files)
        silent = "-w" in self.options.clang or misfit in self.warnings
        return (misfit,) if misfit and not silent else ()

    def fitted(self) -> Compiled:
        if not needs_fitting(self.schedules):
            return self
        area = functools.cache(lambda schedules: replace(self, schedules=schedules).area)
        schedules = fit(self.schedules, functools.partial(self._rebuild, improved={}), area)
        changed = [(a, b) for a, b in zip(self.schedules, schedules, strict=True) if a is not b]
        lost = tuple(given_up(*pair) for pair in changed)
        described = manifest(self.top, schedules, self.routes, self.options)
        result = replace(self, schedules=schedules, manifest=described, given_up=lost)
        if "-w" in self.options.clang:
            return result
        said = [slowed_warning(b, entry) for (_, b), entry in zip(changed, lost, strict=True)]
        return replace(result, warnings=(*self.warnings, *said, *result.late_warnings))

    def _generated(self, *, profile: bool = False) -> Path:
        def write(folder: Path) -> None:
            outlines = None if profile else folder / _OUTLINES
            verilog = to_verilog(
                self.top,
                self.schedules,
                self.routes,
                self.program.rtl,
                outlines=outlines,
                profile=profile,
            )
            (folder / "design.v").write_text(verilog, encoding="utf-8")

        def generate(folder: Path) -> None:
            bits = sum(op.width for schedule in self.schedules for op in schedule.ops)
            with progress.task(f"Generating {self.top}"):
                with_room(write, large=bits > _LARGE_DESIGN)(folder)

        return cache.cached("verilog", [*self._key(), str(profile)], generate)

    def _key(self) -> list[str]:
        """All that the Verilog depends on. Its comments quote the source."""
        program = self.program
        quoted = {op.location for s in self.schedules for op in [*s.kernel.setup, *s.ops]}
        return [
            cache.code_digest(),
            tools.version("yosys"),
            self.top,
            program.text,
            repr(program.rtl),
            repr((program.kernels, program.channels, program.memory_attributes, self.options)),
            *(repr((s.kernel.signature, s.options.choices)) for s in self.schedules),
            *(location.source_line() for location in sorted(filter(None, quoted))),
        ]


def compile_source(source: str | PathLike[str], options: BuildOptions) -> Compiled:
    return schedule_source(source, options).fitted()


def compile_program(program: Program, options: BuildOptions) -> Compiled:
    return schedule_program(program, options).fitted()


def schedule_source(source: str | PathLike[str], options: BuildOptions) -> Compiled:
    """Finds all that can be wrong with the source. Only `fitted` and `hardware` are slow."""
    check_names(options)
    return schedule_program(apply_options(frontend.load(source, options), options), options)


def schedule_program(program: Program, options: BuildOptions) -> Compiled:
    top = _top_name(program, options)
    warnings = list(program.warnings)
    with progress.task(f"Compiling {program.source.name}"):
        module = prepare_program(program, warnings.append, subnormals=options.subnormals)
        prepared = _Source(program, module, warnings.append)
        schedules, routes = at_the_highest_clock(prepared.schedules, options, warnings.append)
    options = schedules[0].options
    check_storage(schedules, routes, options.limits)
    warnings += ignored_attributes(program, schedules)
    warnings += unmet_intervals(schedules)
    warnings += unjammed_loops(schedules)
    warnings += spinning_lanes(schedules)
    warnings += double_literals(program, schedules)
    return Compiled(
        program,
        options,
        top,
        schedules,
        tuple(routes),
        manifest(top, schedules, routes, options),
        () if "-w" in options.clang else tuple(dict.fromkeys(warnings)),
        module,
    )


@dataclass(frozen=True)
class _Source:
    program: Program
    module: Module
    warn: Callable[[str], None]
    independent: int | None = None
    """The number of a loop that is taken to have `#pragma ivdep`."""
    improved: _Improved | None = None

    def schedules(self, options: BuildOptions) -> tuple[tuple[Schedule, ...], list[Route]]:
        instances = list(_instances(self.program))
        kernels = [self.kernel(*instance, options) for instance in instances]
        kernels, routes = join_kernels(self.program, kernels)
        schedules: list[Schedule] = []
        for kernel, (_, compute_id) in zip(kernels, instances, strict=True):
            first = schedule_kernel(kernel, options)
            again = functools.partial(self.again, first, compute_id, options)
            schedules.append(roll_if_faster(first, again))
        return tuple(schedules), routes

    def again(
        self, original: Schedule, compute_id: Triple, options: BuildOptions, signature: Signature
    ) -> Schedule | None:
        """A kernel of the design with other choices, unless they cannot be built."""
        options = replace(options, print_after=())
        try:
            kernel = self.kernel(signature, compute_id, options)
            return schedule_kernel(replace(kernel, signalling=original.kernel.signalling), options)
        except SourceError:
            return None

    def kernel(self, signature: Signature, compute_id: Triple, options: BuildOptions) -> Kernel:
        known = {} if self.improved is None else self.improved
        sharing = choices_for(signature.name, options.choices).sharing
        key = (
            signature.name,
            signature.simd,
            signature.compute_units,
            options.fp_contract and sharing,
        )
        if key not in known:
            lowered = self._lower(signature, compute_id)
            known[key] = lowered, improve(lowered, options)
        lowered, kernel = known[key]
        if scratch := plan_scratch(lowered, kernel, options):
            kernel = improve(self._lower(replace(signature, scratch=scratch), compute_id), options)
        check_on_chip(kernel, options.limits)
        return kernel

    def _lower(self, signature: Signature, compute_id: Triple) -> Kernel:
        kernel = lower(self.program, self.module, signature, self.warn, compute_id)
        for loop in every(Loop, kernel.body):
            if loop.number == self.independent:
                loop.hints = replace(loop.hints, ivdep=(("", None),))
        return kernel


def _instances(program: Program) -> Iterator[tuple[Signature, Triple]]:
    """The copies of an autorun kernel may differ, as each knows its compute ID."""
    for signature in program.kernels.values():
        if signature.kind != "autorun":
            yield signature, (0, 0, 0)
            continue
        for x, y, z in product(*map(range, signature.compute_shape)):
            yield replace(signature, compute_units=1), (x, y, z)


def _top_name(program: Program, options: BuildOptions) -> str:
    legal = identifier(options.top or program.source.stem)
    # Verilator refuses a module that has a port of its own name.
    if _PORT.fullmatch(legal) or legal in program.rtl.modules:
        legal = f"top_{legal}"
    if options.top not in (None, legal):
        raise OptionError(f"--top={options.top} is not a legal Verilog name; try --top={legal}")
    return legal
