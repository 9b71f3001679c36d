"""A compiled source file: its description, its output files, and ways to run it."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ndpipe.errors import OptionError, SourceError
from ndpipe.host import outputs
from ndpipe.host.device import Device
from ndpipe.host.launch import Launch, NdpipeWarning, Result
from ndpipe.host.settings import Settings
from ndpipe.host.streams import Streams
from ndpipe.options import parse_options
from ndpipe.target import DEFAULT_DEVICE, device_for, device_named

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled


def build(source: str | os.PathLike[str], options: Iterable[str] = ()) -> Design:
    """Compiles an OpenCL C file. `options` are the build options of the command line.

    The Verilog is generated later, when something needs it.
    """
    from ndpipe.compiler import compile_source

    if not _is_path(source) or "\n" in str(source):
        raise SourceError("build takes the path of an OpenCL C file, such as 'saxpy.cl'")
    compiled = compile_source(source, parse_options(_words(options)))
    for message in compiled.warnings:
        warnings.warn(message, NdpipeWarning, stacklevel=2)
    return Design(compiled)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _words(options: Any) -> Iterable[str]:
    if isinstance(options, str):
        return options  # parse_options has the better message for this
    words: Iterable[str] = () if options is None else options
    try:
        return [os.fspath(word) for word in words]
    except TypeError:
        raise OptionError(f"options must be a list of strings, not {options!r}") from None


class Design:
    """The hardware for the kernels of one source file. `ndpipe.build` makes it."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled

    # Copies by way of JSON: they equal the files, and changing them cannot change the design.
    @cached_property
    def manifest(self) -> dict[str, Any]:
        """All that a driver needs, as in manifest.json."""
        return json.loads(json.dumps(self._compiled.manifest))

    @cached_property
    def report(self) -> dict[str, Any]:
        """What was built for each kernel, as in report.json."""
        return json.loads(json.dumps(self._compiled.report))

    @cached_property
    def area(self) -> dict[str, Any]:
        """Estimated LUTs, flip-flops, RAM blocks and DSPs by line and owner, as in area.json."""
        return json.loads(json.dumps(self._compiled.area))

    @property
    def warnings(self) -> tuple[str, ...]:
        """The build's warnings, worded as the command line prints them."""
        return self._compiled.warnings

    def write(self, directory: str | os.PathLike[str]) -> list[Path]:
        """Writes all that `ndpipe build` does.

        Returns three of the paths: of the Verilog, manifest.json and report.json.
        """
        files = outputs.design_files(self._compiled)
        # Programs unpack these three, so the list must not grow.
        return outputs.write(Path(directory), files, inputs=self._compiled.inputs)[:3]

    def synthesize(
        self,
        target: str | None = None,
        *,
        place: bool = False,
        device: str | None = None,
        speed_grade: int | None = None,
        seed: int | None = None,
    ) -> dict[str, Any]:
        """Maps the Verilog to an FPGA family with Yosys, and returns the content of synth.json.

        target: `ecp5`, `xilinx` or `intel`; by default the family of the design's device.
        place: also place and route it with nextpnr, for `fmax_mhz`. Only for `ecp5`.
        device: as `--device`. With this or `target` naming another device than the design's, the
            figures are those of the same source built for that one.
        speed_grade: 6, the slowest and the default, 7 or 8.
        seed: of the placer; 1 by default.
        """
        from ndpipe import synth

        compiled = self._compiled
        asked = device or compiled.options.device
        chosen = device_for(target, asked) if target else device_named(asked or DEFAULT_DEVICE.name)
        placing = synth.placing(chosen, place, speed_grade=speed_grade, seed=seed)
        compiled = compiled.for_device(chosen)
        if placing:
            return synth.place(compiled, placing)
        return synth.synthesize(compiled.hardware().verilog, compiled.top, chosen.family.name)

    def open(
        self,
        *,
        engine: str = "verilator",
        memory: str = "ideal",
        check: bool = False,
        rtol: float = 0.0,
        atol: float = 0.0,
        profile: bool = False,
        waves: str | os.PathLike[str] | None = None,
        max_cycles: int | None = None,
        max_steps: int | None = None,
        seed: int = 1,
        buffer_offset: int = 0,
        connect: Mapping[str, str] | None = None,
    ) -> Device:
        """A device for many launches. Close it, or use it in a `with` statement.

        engine: `verilator`, `icarus`, `cocotb-icarus`, `cocotb-verilator` or `model`.
        memory: the simulated global memory, `ideal`, `ddr` or `hostile`. The model has none.
        check: also run the model, and raise `CheckError` if any buffer or stream differs.
        rtol, atol: how far floats may differ in that check. With neither, every bit counts,
            but results that depend on an inexact math function get an allowance for its error.
        waves: a .vcd or .fst file in which to record the signals.
        max_cycles: raise `RunError` rather than wait longer for one launch.
        max_steps: the same for the model, which counts steps and not cycles.
        seed: decides the random stalls of the memory and the streams.
        buffer_offset: start every buffer this many bytes past its 64 KiB boundary.
        connect: feeds what each output stream gives to an input stream, as {OUT: IN}.
        profile: count stalls and traffic in the simulated Verilog, for `Result.profile`.
        """
        settings = Settings(
            engine=engine,
            memory=memory,
            check=check,
            rtol=rtol,
            atol=atol,
            profile=profile,
            waves=waves,
            max_cycles=max_cycles,
            max_steps=max_steps,
            seed=seed,
            buffer_offset=buffer_offset,
        )
        if waves is not None:
            outputs.protect([Path(waves)], inputs=self._compiled.inputs)
        return Device(self._compiled, settings, Streams(self._compiled.manifest, connect))

    def run(self, *launches: Launch, **options: Any) -> Result:
        """Opens a device with the options of `open`, runs the launches together, and closes it."""
        with self.open(**options) as device:
            return device.run(*launches)
