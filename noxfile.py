"""Development tasks. `./dev SESSION [ARGUMENTS]` runs one.

All sessions share the virtual environment that nox itself runs in, so it is filled only once.
"""

import hashlib
import json
import sys
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "test"]

EXAMPLE = "examples/saxpy.cl"


def python(session: nox.Session, *args: str, env: dict[str, str] | None = None) -> None:
    """Runs Python, after installing ndpipe and its tools if pyproject.toml has changed."""
    if sys.prefix == sys.base_prefix:
        session.error("this is not a virtual environment; use ./dev, which makes one")
    project = Path("pyproject.toml").resolve()
    wanted = hashlib.sha256(bytes(project) + project.read_bytes()).hexdigest()
    stamp = Path(sys.prefix, "ndpipe-installed")
    if not stamp.exists() or stamp.read_text() != wanted:
        session.run(sys.executable, "-m", "pip", "install", "--quiet", "--editable", ".[dev]")
        stamp.write_text(wanted)
    # Some containers forbid bytecode, and each of the tests' processes would compile the source.
    session.run(sys.executable, *args, env={"PYTHONDONTWRITEBYTECODE": None, **(env or {})})


def pytest(session: nox.Session, *args: str, env: dict[str, str] | None = None) -> None:
    # Fetched first, where the progress bars can be seen.
    python(session, "-c", "import ndpipe.tools; ndpipe.tools.install()")
    workers = ("--numprocesses=2", "--dist=worksteal")
    # The compilers that tests start take much fresh memory, which is cheaper in huge pages.
    env = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **(env or {})}
    python(session, "-m", "pytest", *workers, "--durations=15", *args, *session.posargs, env=env)


@nox.session
def demo(session: nox.Session) -> None:
    """Build saxpy, run its Verilog, compare with the model and print cycles."""
    launch = ("--global", "4096", "a=2", "x=random:4096", "y=random:4096")
    python(
        session, "-m", "ndpipe", "run", EXAMPLE, *launch, "--check", "-o", "out", *session.posargs
    )


@nox.session
def test(session: nox.Session) -> None:
    """Run every test that is not marked slow."""
    pytest(session)


@nox.session
def slow(session: nox.Session) -> None:
    """Run the tests that are marked slow."""
    pytest(session, "-m", "slow")


@nox.session
@nox.parametrize("simulator", ["icarus", "verilator"], ids=["icarus", "verilator"])
def sim(session: nox.Session, simulator: str) -> None:
    """Run the hardware benches under cocotb."""
    pytest(session, "-o", "testpaths=rtl_tests", env={"SIM": simulator})


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the direction of imports."""
    python(session, "-m", "ruff", "check")
    python(session, "-m", "ruff", "format", "--check")
    session.run(str(Path(sys.executable).with_name("lint-imports")))


@nox.session
def types(session: nox.Session) -> None:
    """Check the source's types with pyright."""
    python(session, "-m", "pyright", "--pythonpath", sys.executable, *session.posargs)


@nox.session
def synth(session: nox.Session) -> None:
    """Synthesize saxpy for every target, and fail on a latch."""
    for target in ("ecp5", "xilinx", "intel"):
        folder = Path("out", target)
        python(session, "-m", "ndpipe", "synth", EXAMPLE, "--target", target, "-o", str(folder))
        if latches := json.loads((folder / "synth.json").read_text())["latches"]:
            session.error(f"{latches} latches on {target}")


@nox.session
def bench(session: nox.Session) -> None:
    """Print cycles, build time and simulation speed for each example; see `./dev bench --help`."""
    python(session, "benchmark/run.py", *session.posargs)


@nox.session
def operators(session: nox.Session) -> None:
    """Place and route the float operators beside those of zkf, which it installs."""
    python(session, "-m", "pip", "install", "--quiet", "zkf==0.9.0")
    python(session, "benchmark/operators.py", *session.posargs)


@nox.session
def delays(session: nox.Session) -> None:
    """Measure the scheduler's table of delays again, with nextpnr."""
    python(session, "gen/scripts/delays.py")


@nox.session
def pocl(session: nox.Session) -> None:
    """Compare the examples' hardware with PoCL, which it fetches."""
    pytest(session, "-m", "slow", "-rs", "gen/tests/end_to_end/pocl")


@nox.session
def soc(session: nox.Session) -> None:
    """Run the examples on the simulated boards, with and without faults on the link."""
    pytest(session, "-m", "slow or not slow", "-k", "not bitstream_that", "gen/tests/board")


@nox.session
def bitstreams(session: nox.Session) -> None:
    """Make the bitstreams of docs/boards.md, and print their table."""
    python(session, "benchmark/bitstreams.py", *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Compare random kernels on the model, PoCL and the hardware; see `./dev fuzz --help`."""
    python(session, "gen/tests/support/fuzz.py", *session.posargs)


@nox.session
def hints(session: nox.Session) -> None:
    """Check that a true restrict, ivdep or unroll never hurts; see `./dev hints --help`."""
    python(session, "gen/tests/support/hints.py", *session.posargs)


@nox.session
def formal(session: nox.Session) -> None:
    """Run every formal check, with Yosys, z3 and ABC."""
    pytest(session, "-m", "slow or not slow", "rtl_tests/formal")


@nox.session
def faults(session: nox.Session) -> None:
    """Plant known faults in a copy of the source, and check that the tests catch each."""
    python(session, "gen/tests/project/faults/plant_faults.py", *session.posargs)


@nox.session
def screenshot(session: nox.Session) -> None:
    """Remake docs/report.png, the picture of report.html, with Chromium."""
    python(session, "gen/tests/support/screenshot.py")
