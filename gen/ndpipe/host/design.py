"""A built design: its description, its output files, and ways to run it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ndpipe.errors import DesignError, OptionError, SourceError
from ndpipe.host import outputs
from ndpipe.host.built import MANIFEST, Built, Fresh, for_model, pack, read
from ndpipe.host.device import Device
from ndpipe.host.launch import Launch, NdpipeWarning, Result
from ndpipe.host.settings import DEFAULT_ENGINE, MODEL, Settings
from ndpipe.host.streams import Streams
from ndpipe.options import BuildOptions, parse_options
from ndpipe.runtime.manifest import Manifest
from ndpipe.target import DEFAULT_DEVICE, device_for, device_named

if TYPE_CHECKING:
    from ndpipe.compiler import Compiled
    from ndpipe.frontend.program import Program


def build(source: str | os.PathLike[str], options: Iterable[str] = ()) -> Design:
    """Compiles an OpenCL C file. `options` are the build options of the command line.

    The Verilog is generated later, when something needs it.
    """
    from ndpipe.compiler import compile_source

    if not _is_path(source) or "\n" in str(source):
        raise SourceError("build takes the path of an OpenCL C file, such as 'saxpy.cl'")
    compiled = compile_source(source, parse_options(option_words(options)))
    for message in compiled.warnings:
        warnings.warn(message, NdpipeWarning, stacklevel=2)
    return Design(compiled)


def from_program(program: Program, options: BuildOptions, *, hardware: bool) -> Design:
    """Goes on from the front end. Without `hardware`, only the model is sure to run the design."""
    # Which way a stream flows is known only once its kernels have been lowered.
    if hardware or any(channel.io for channel in program.channels.values()):
        from ndpipe.compiler import compile_program

        return Design(compile_program(program, options))
    return Design(for_model(program, options))


def load(built: str | os.PathLike[str] | bytes) -> Design:
    """Opens a folder that `Design.write` has filled, or an .aocx of `Design.save`, or its bytes.

    It needs neither the source nor the compiler. Like a program, a design runs with your rights.
    """
    if not (_is_path(built) or isinstance(built, bytes)):
        raise DesignError(f"load takes the path of a built folder or an .aocx file, not {built!r}")
    return Design(read(built))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def option_words(options: Any) -> Iterable[str]:
    if isinstance(options, str):
        return options  # parse_options has the better message for this
    words: Iterable[str] = () if options is None else options
    try:
        return [os.fspath(word) for word in words]
    except TypeError:
        raise OptionError(f"options must be a list of strings, not {options!r}") from None


class Design:
    """The hardware for the kernels of one source file. `ndpipe.build` or `ndpipe.load` makes it."""

    def __init__(self, built: Built | Compiled) -> None:
        self._built = built if isinstance(built, Built) else Fresh(built)

    @property
    def _compiled(self) -> Compiled:
        return self._built.compiled

    @property
    def built(self) -> Built:
        """What it stands on, for the rest of ndpipe."""
        return self._built

    @property
    def interface(self) -> Manifest:
        """`manifest` with types, for the rest of ndpipe."""
        return self._built.manifest

    @property
    def program(self) -> Program:
        """What the front end made of the source, for the rest of ndpipe."""
        return self._built.program

    @property
    def clock_mhz(self) -> float | None:
        """The clock that it was built for, or its placed Fmax where that is known and lower."""
        return min(filter(None, (self.interface.clock_mhz, self._built.fmax_mhz)), default=None)

    # These are copies: they equal the files, and changing them cannot change the design.
    @cached_property
    def manifest(self) -> dict[str, Any]:
        """All that a driver needs, as in manifest.json."""
        return self._built.content(MANIFEST)

    @cached_property
    def report(self) -> dict[str, Any]:
        """What was built for each kernel, as in report.json."""
        return self._built.content("report.json")

    @cached_property
    def area(self) -> dict[str, Any]:
        """Estimated LUTs, flip-flops, RAM blocks and DSPs by line and owner, as in area.json."""
        return self._built.content("area.json")

    @property
    def warnings(self) -> tuple[str, ...]:
        """The build's warnings, worded as the command line prints them."""
        return self._built.warnings

    def write(self, directory: str | os.PathLike[str]) -> list[Path]:
        """Writes all that `ndpipe build` does.

        Returns three of the paths: of the Verilog, manifest.json and report.json.
        """
        for message in self._built.late_warnings:
            warnings.warn(message, NdpipeWarning, stacklevel=2)
        # Programs unpack these three, so the list must not grow.
        return outputs.write(Path(directory), self._built.files(), inputs=self._built.inputs)[:3]

    def profiled_files(self, profile: dict[str, Any]) -> dict[str, str | bytes]:
        """What `write` writes, with a device's profile in the report, for the rest of ndpipe."""
        return {**Fresh(self._compiled).files(profile), "profile.json": outputs.as_json(profile)}

    def to_bytes(self) -> bytes:
        """The content of an .aocx file: all that `write` writes, in one archive."""
        return pack(self._built.files())

    def save(self, file: str | os.PathLike[str]) -> Path:
        """Writes the design as one .aocx file, which `ndpipe.load` opens."""
        path = Path(file)
        outputs.write(path.parent, {path.name: self.to_bytes()}, inputs=self._built.inputs)
        return path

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
        speed_grade: 6, 7 or 8; by default the device's slowest.
        seed: of the placer; 1 by default.
        """
        from ndpipe import synth

        compiled = self._compiled
        asked = device or compiled.options.device
        chosen = device_for(target, asked) if target else device_named(asked or DEFAULT_DEVICE.name)
        placing = synth.placing(chosen, place, speed_grade=speed_grade, seed=seed)
        compiled = compiled.for_device(chosen)
        if placing:
            placed = synth.place(compiled, placing)
            if compiled is self._compiled:
                self._built.fmax_mhz = placed["fmax_mhz"]
            return placed
        return synth.synthesize(compiled.hardware().verilog, compiled.top, chosen.family.name)

    def open(
        self,
        *,
        engine: str = DEFAULT_ENGINE,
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
        echo: bool = True,
        endless: bool = False,
        link: str | None = None,
    ) -> Device:
        """A device for many launches. Close it, or use it in a `with` statement.

        engine: `verilator`, `icarus`, `cocotb-icarus`, `cocotb-verilator`, `soc` or `model`.
        link: run on the board at this serial port or `udp://HOST`, in place of an engine.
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
        endless: some kernel never rests, so take its results as they are after a short while.
        echo: write what kernels print to `sys.stdout`. It is in `Result.output` either way.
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
            echo=echo,
            endless=endless,
            link=link,
        )
        if waves is not None:
            outputs.protect([Path(waves)], inputs=self._built.inputs)
        self._built.require(model=check or engine == MODEL, hardware=engine != MODEL)
        return Device(self._built, settings, Streams(self.interface, connect))

    def run(self, *launches: Launch, **options: Any) -> Result:
        """Opens a device with the options of `open`, runs the launches together, and closes it."""
        with self.open(**options) as device:
            return device.run(*launches)
