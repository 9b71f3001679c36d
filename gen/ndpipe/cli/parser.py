"""The grammar of the command line, and its help."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from ndpipe.errors import OptionError
from ndpipe.options import options_help, parse_options, split_options
from ndpipe.target import FAMILIES, device_for

_VALUES = """\
kernel arguments, NAME=VALUE, which take their types from the kernel:
  2.5  -3  0xff         a number
  1,2,3                 a vector, or a buffer's elements (7, for only one)
  FILE.npy              a NumPy array; like every file, it is never changed
  FILE.csv  .tsv  .txt  numbers between commas, tabs or spaces
  FILE.bin  .raw        raw bytes; raw:FILE for a file of any other name
  zeros:COUNT           COUNT elements of zero
  random:COUNT[:LOW:HIGH]
                        from LOW up to but not including HIGH (default: 0 to 1
                        for floats, every value for integers)
  local:BYTES           the size of a __local pointer's memory
  @KERNEL.NAME          the buffer that another launch has as its argument NAME
  null                  a null pointer
"""

_RUN_EXAMPLES = """\
examples:
  ndpipe run saxpy.cl --global 4096 a=2 x=random:4096 y=zeros:4096 --check
  ndpipe run two.cl --launch fill --global 64 out=zeros:64 \\
      --then --launch add --global 64 in=@fill.out out=zeros:64
"""

_SWEEP_EXAMPLES = """\
In sizes and values, a macro or arithmetic on macros (+ - * /) is worked out for
each point.

examples:
  ndpipe sweep matmul.cl --vary BLOCK=4,8 --vary bus-bits=128,512 --estimate \\
      --global 32,32 --local BLOCK,BLOCK n=32 \\
      a=random:1024 b=random:1024 c=zeros:1024
  ndpipe sweep bfs.cl --vary cache=0,4096 --host search.py --send graph.npy
"""

_TUNE_EXAMPLES = """\
examples:
  ndpipe tune saxpy.cl --global 4096 a=2 x=random:4096 y=zeros:4096
  ndpipe exec --engine model --record launches.zip -- ./host
  ndpipe tune bfs.cl --recorded launches.zip --memory ddr --time-limit 600
"""

_ASSIGNMENT = re.compile(r"[\w$]+=")
# argparse keeps the order of options but not of positionals among them, so NAME=VALUE is passed
# to it as the value of this option.
_ARGUMENT = "--argument"
# Of the options' values, only these can look like NAME=VALUE.
_BEFORE_EQUALS = ("-o", "--waves", "--feed", "--connect", "--host", "--send", "--recorded")


@dataclass
class Request:
    """One launch, as it was typed."""

    kernel: str | None = None
    global_size: tuple[int, ...] | None = None
    local_size: tuple[int, ...] | None = None
    values: dict[str, str] = field(default_factory=dict[str, str])
    background: bool = False


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(allow_abbrev=False, formatter_class=formatter, **settings)

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}\nSee `{self.prog} --help`.")

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        # Refused here and not by the caller, so that the hint names the subcommand.
        parsed, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return parsed, unknown


class _InOrder(argparse.Action):
    """Collects the options whose meaning depends on where they stand."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        namespace.steps = [*(namespace.steps or []), (option, value)]


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The command and its options.

    `options` holds the build options, `build` their words, and `stages` the launches.
    """
    command = words[0] if words else None
    launches = command in ("run", "sweep", "tune")
    builds = launches or command in ("build", "synth", "bitstream")
    places = command == "bitstream" or "--place" in words
    own = ("--seed", "--profile") if launches else ("--seed",) if places else ()
    if command == "exec":
        words = list(_join_value(words, "--options"))
    build, others = split_options(_join_value(words, "--vary"), own) if builds else ([], words)
    args = _grammar().parse_args(_mark_assignments(others) if launches else others)
    args.build, args.options = build, parse_options(build)
    if getattr(args, "target", None):
        args.options.device = device_for(args.target, args.options.device).name
        args.build = [*build, f"--device={args.options.device}"]
    if launches:
        args.stages = _stages(args.steps or [])
    return args


def parse_run(source: Path, words: Sequence[str]) -> argparse.Namespace:
    """`ndpipe run`, for a source whose name may look like an option or an argument."""
    args = parse(["run", "K.cl", *words])
    args.source = source
    return args


def _grammar() -> _Parser:
    parser = _Parser(
        prog="ndpipe",
        description="Compiles OpenCL C kernels to pipelined Verilog, and simulates them.",
        epilog="`ndpipe COMMAND --help` describes a command.\n"
        "Exit status: 0 success, 1 a fault in the input or a failed check, 2 wrong usage.",
    )
    parser.add_argument("--version", action="version", version=f"ndpipe {version('ndpipe')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, usage: str, output: str, epilog: str = "") -> _Parser:
        sub = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"ndpipe {name} K.cl [-o DIR] [BUILD OPTIONS]{usage}",
            epilog=options_help() + epilog,
        )
        built = ", or a folder or .aocx file that was built from one" if name == "run" else ""
        sub.add_argument("source", metavar="K.cl", type=Path, help=f"the OpenCL C file{built}")
        about = f"folder for {output} (default: out)"
        sub.add_argument("-o", dest="output", metavar="DIR", type=Path, default="out", help=about)
        return sub

    command("build", "compile a file to Verilog", "", "K.v, its manifest, reports and driver")
    run = command(
        "run",
        "simulate launches of a file's kernels",
        " [LAUNCHES] [STREAMS] [SIMULATION]",
        "the written buffers and streams, as KERNEL/NAME.npy and streams/ID.npy",
        f"\n{_VALUES}\n{_RUN_EXAMPLES}",
    )
    _add_launches(run, _sizes)
    _add_streams(run)
    _add_simulation(run, sweeping=False)
    synth = command(
        "synth",
        "count FPGA resources with Yosys, and find Fmax with nextpnr",
        " [--target T] [--place]",
        "synth.json and the build",
    )
    _add_synthesis(synth, sweeping=False)
    sweep = command(
        "sweep",
        "measure run time and area over a grid of macros and options",
        " --vary NAME=V1,V2... [LAUNCHES | --host SCRIPT.py]",
        "sweep.json, sweep.csv and sweep.svg",
        f"\n{_VALUES}\n{_SWEEP_EXAMPLES}",
    )
    _add_sweep(sweep)
    tune = command(
        "tune",
        "find the design that runs a sample of launches soonest",
        " [LAUNCHES | --host SCRIPT.py | --recorded FILE]",
        "choices.json and the build",
        f"\n{_VALUES}\n{_TUNE_EXAMPLES}",
    )
    _add_tune(tune)
    bitstream = command(
        "bitstream",
        "build a board's whole system around the kernels, and place it",
        " --board B [--link LINK]",
        "K.bit, board.json and the build",
    )
    _add_boards(commands, bitstream)
    _add_platform(commands)
    tools = commands.add_parser(
        "tools",
        help="show or fetch the external programs",
        description="Show the external programs in use. Each is fetched when first needed.",
        epilog="Set NDPIPE_TOOLS=path to use the programs on PATH instead.",
    )
    tools.add_argument("action", nargs="?", choices=["install"], help="fetch them all now")
    return parser


def _add_boards(commands: Any, bitstream: _Parser) -> None:
    link = "serial (default, where the board has one), or udp://ADDRESS for the board's Ethernet"
    bitstream.add_argument("--link", metavar="LINK", help=link)
    seed = "of the first placement; three more are tried (default: 1)"
    bitstream.add_argument("--seed", metavar="N", type=int, default=1, help=seed)
    commands.add_parser("boards", help="list the boards that --board knows")
    about = "load a bitstream into its board, through openFPGALoader"
    program = commands.add_parser("program", help=about, description=f"L{about[1:]}.")
    program.add_argument("folder", metavar="DIR", type=Path, help="what `ndpipe bitstream` wrote")
    program.add_argument("--cable", metavar="NAME", help="a JTAG cable other than the board's own")


def _add_platform(commands: Any) -> None:
    execute = commands.add_parser(
        "exec",
        help="run a program with ndpipe as its OpenCL platform",
        description="Run a program with ndpipe as its only OpenCL platform, and with stand-ins\n"
        "for aoc and aocl on its PATH.",
        usage="ndpipe exec [OPTIONS] -- PROGRAM [ARGUMENTS]",
        epilog="examples:\n  ndpipe exec -- make\n  ndpipe exec --check --profile -- ./host",
    )

    def add(option: str, about: str, name: str = "", **settings: Any) -> None:
        name = name or option.lstrip("-").replace("-", "_")
        execute.add_argument(option, dest=f"exec_{name}", default=None, help=about, **settings)

    add("--engine", "verilator (default), icarus, or model for no hardware", metavar="E")
    add("--memory", "ideal (default), ddr, ddr:BURSTS or hostile", metavar="M")
    add("--check", "also run the model, and compare the results", action="store_true")
    add("--profile", "measure each design, and write its report.html", action="store_true")
    add("--link", "run on the board at this serial port or udp://HOST", metavar="LINK")
    add("--max-cycles", "fail a launch rather than wait longer", metavar="N", type=int)
    add("--max-steps", "the same for the model, which has no clock", metavar="N", type=int)
    add("--options", "build options, added to those of the program", metavar='"OPTIONS"')
    add("--platform-name", "for a program that looks for an exact name", metavar="NAME")
    types = ["gpu", "cpu", "accelerator"]
    add("--device-type", "by default an accelerator that is also found as a GPU", choices=types)
    patience = "how long blocked kernels await a launch from another thread (default: 10)"
    add("--patience", patience, metavar="SECONDS", type=int)
    add("--record", "save a sample of the launches, for `ndpipe tune --recorded`", metavar="FILE")
    add("-o", "folder for the profiles (default: out)", "output", metavar="DIR")
    execute.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    icd = commands.add_parser(
        "icd",
        help="show or install the OpenCL driver",
        description="Print the path of ndpipe.icd, for OCL_ICD_VENDORS. Each option of\n"
        "`ndpipe exec` then has a variable: NDPIPE_ENGINE for --engine, and so on.",
    )
    icd.add_argument(
        "action", nargs="?", choices=["install"], help="copy it to /etc/OpenCL/vendors"
    )


def _add_synthesis(synth: _Parser, *, sweeping: bool) -> None:
    add = synth.add_argument_group("synthesis").add_argument
    target = f"the family, for its default device: {', '.join(FAMILIES)} (default: the device's)"
    add("--target", metavar="T", help=target)
    add("--place", action="store_true", help="also place and route, for Fmax; only for ecp5")
    add("--speed-grade", metavar="G", type=int, help="6, 7 or 8; default: the device's slowest")
    if not sweeping:  # there the simulation's seed serves both
        add("--seed", metavar="N", type=int, help="of the placer (default: 1)")


def _add_sweep(sweep: _Parser) -> None:
    _add_synthesis(sweep, sweeping=True)
    add = sweep.add_argument_group("sweep").add_argument
    vary = (
        "a macro, or a build option such as bus-bits=64,128, clock-mhz=100,125 or "
        "subnormals=off,on; repeatable"
    )
    add("--vary", metavar="NAME=V1,V2...", action="append", required=True, help=vary)
    add("--estimate", action="store_true", help="estimate the area, and skip Yosys")
    predict = "take cycles and area from the cost model, and generate no hardware"
    add("--predict", action="store_true", help=predict)
    resources = ["luts", "flip_flops", "block_rams", "dsps"]
    area = f"what counts as area: {', '.join(resources)} (default: luts)"
    add("--area", metavar="R", choices=resources, default="luts", help=area)
    host = "in place of launches: a script whose run(device, point) returns the cycles"
    add("--host", metavar="SCRIPT.py", type=Path, help=host)
    send = "a file or folder that the script needs; repeatable"
    add("--send", metavar="PATH", type=Path, action="append", default=[], help=send)
    add("--jobs", metavar="N", type=int, help="local workers (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="use the workers of this dask scheduler")
    _add_launches(sweep, sizes=str)  # they may name macros
    _add_streams(sweep)
    _add_simulation(sweep, sweeping=True)


def _add_tune(tune: _Parser) -> None:
    add = tune.add_argument_group("tuning").add_argument
    host = "in place of launches: a script whose run(device, point) makes them"
    add("--host", metavar="SCRIPT.py", type=Path, help=host)
    add("--recorded", metavar="FILE", type=Path, help="or those of `ndpipe exec --record FILE`")
    add("--memory", metavar="M", default="ideal", help="ideal (default), ddr or ddr:BURSTS")
    limit = "take the best design so far after this long; the same command goes on from there"
    add("--time-limit", metavar="SECONDS", type=float, help=limit)
    add("--jobs", metavar="N", type=int, help="simulations at a time (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="simulate on the workers of this dask scheduler")
    add("--seed", metavar="N", type=int, default=1, help="of random data (default: 1)")
    _add_launches(tune, _sizes)
    _add_streams(tune)


def _add_launches(run: _Parser, sizes: Callable[[str], object]) -> None:
    group = run.add_argument_group(
        "launches", "Each --launch takes the sizes and NAME=VALUE arguments after it."
    )

    def add(option: str, about: str, **settings: Any) -> None:
        group.add_argument(option, action=_InOrder, dest="steps", help=about, **settings)

    add("--launch", "may be left out if there is one kernel", metavar="KERNEL")
    add("--global", "work-items in all (default: 1)", metavar="X[,Y,Z]", type=sizes)
    add("--local", "work-items in a group (default: a legal size)", metavar="X[,Y,Z]", type=sizes)
    add("--background", "never wait for this launch; for kernels that loop for ever", nargs=0)
    add("--then", "wait for the launches so far; others start together", nargs=0)
    add(_ARGUMENT, argparse.SUPPRESS)


def _add_streams(run: _Parser) -> None:
    about = "For io channels, by ID. Outputs are drained after the last launch."
    group = run.add_argument_group("streams", about)

    def add(option: str, form: str, about: str) -> None:
        def pair(text: str) -> tuple[str, str]:
            name, equals, value = text.partition("=")
            if not (name and equals):
                raise argparse.ArgumentTypeError(f"needs {form}, not '{text}'")
            return name, value

        group.add_argument(option, metavar=form, type=pair, action="append", default=[], help=about)

    add("--feed", "ID=VALUE", "queue a list, a file, zeros: or random: for an input")
    add("--connect", "OUT=IN", "feed an input with what an output gives")


def _add_simulation(run: _Parser, *, sweeping: bool) -> None:
    add = run.add_argument_group("simulation").add_argument
    engines = "verilator (default), icarus, cocotb-icarus, cocotb-verilator"
    engines += ", soc for the board's whole system"
    engines += "" if sweeping else ", or model for no hardware"
    add("--engine", metavar="E", default="verilator", help=engines)
    add(
        "--memory", metavar="M", default="ideal", help="ideal (default), ddr, ddr:BURSTS or hostile"
    )
    add("--check", action="store_true", help="also run the model, and compare the results")
    add("--rtol", metavar="R", type=float, default=0.0, help="relative tolerance of the check")
    add("--atol", metavar="A", type=float, default=0.0, help="absolute tolerance of the check")
    allow = "make the model's findings of this kind warnings; may be repeated"
    add("--allow", metavar="KIND", action="append", default=[], help=allow)
    add("--max-cycles", metavar="N", type=int, help="fail rather than wait longer for a launch")
    add("--max-steps", metavar="N", type=int, help="the same for the model, which has no clock")
    endless = "an autorun or background kernel never rests; take its results after a short while"
    add("--endless", action="store_true", help=endless)
    seeded = "random data, stalls and the placer" if sweeping else "random data and stalls"
    add("--seed", metavar="N", type=int, default=1, help=f"of {seeded} (default: 1)")
    if not sweeping:
        add("--link", metavar="LINK", help="run on the board at this serial port or udp://HOST")
        add("--waves", metavar="FILE", type=Path, help="record the signals, as .vcd or .fst")
        profile = "measure stalls, traffic and the bottleneck; writes profile.json and report.html"
        add("--profile", action="store_true", help=profile)


def _sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,30}(,[0-9]{1,30}){0,2}", text):
        raise argparse.ArgumentTypeError(
            f"needs one to three whole numbers such as 64,64, not '{text}'"
        )
    return tuple(int(part) for part in text.split(","))


def _join_value(words: Sequence[str], option: str) -> Iterator[str]:
    """Otherwise the value in `--vary --bus-bits=64,128` would be taken for an option."""
    remaining = iter(words)
    for word in remaining:
        yield f"{option}={next(remaining, '')}" if word == option else word
        if word == "--":
            yield from remaining


def _mark_assignments(words: Sequence[str]) -> list[str]:
    return [
        f"{_ARGUMENT}={word}" if _ASSIGNMENT.match(word) and before not in _BEFORE_EQUALS else word
        for before, word in zip(["", *words], words, strict=False)
    ]


def _stages(steps: list[tuple[str, Any]]) -> list[list[Request]]:
    """The launches, in groups that start together."""
    stages: list[list[Request]] = [[]]
    for option, value in steps:
        stage = stages[-1]
        if option == "--then":
            stages.append([])
        elif option == "--launch":
            if stage and stage[-1].kernel is None:
                raise OptionError(f"put the sizes and arguments after `--launch {value}`")
            stage.append(Request(value))
        else:
            if not stage:
                stage.append(Request())
            _apply(stage[-1], option, value)
    if len(stages) > 1 and not all(stages):
        raise OptionError("--then must stand between two launches")
    return stages if steps else []


def _apply(request: Request, option: str, value: Any) -> None:
    if option == "--background":
        repeated, request.background = request.background or None, True
    elif option == "--global":
        repeated, request.global_size = request.global_size, value
    elif option == "--local":
        repeated, request.local_size = request.local_size, value
    else:
        option, _, text = value.partition("=")
        repeated, request.values[option] = request.values.get(option), text
    if repeated is not None:
        raise OptionError(f"'{option}' is given twice for one launch; --launch begins another")
