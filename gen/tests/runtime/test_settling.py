"""A design that still computes has not settled, so no result is cut short in silence."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build

from ndpipe import Launch, NdpipeWarning, RunError
from ndpipe.cli import main

SOURCE = Path(__file__).with_name("slow.cl")
SLOW = pytest.mark.slow


def digest(n):
    h = 1
    for i in range(n):
        h = (h * 33 + i) % 2**32
    return h


def served(kind, rounds, **settings):
    with build(SOURCE, f"-D{kind}", "--bus-bits=32").open(**settings) as device:
        device.feed("rounds", np.uint32(rounds))
        if kind != "BACKGROUND":
            return device.drain("digest").tolist()
        out = np.zeros(len(rounds), np.uint32)
        device.run(Launch("serve", [out, 100], background=True))
    return out.tolist()


@pytest.mark.parametrize(
    ("kind", "n", "settings"),
    [
        ("BLOCKING", 9000, {"engine": "icarus"}),
        ("POLLING", 9000, {"engine": "icarus", "check": True}),
        ("STATE_MACHINE", 3000, {"engine": "icarus"}),
        pytest.param("BACKGROUND", 9000, {"engine": "icarus", "check": True}, marks=SLOW),
        *(pytest.param(k, 300_000, {}, marks=SLOW) for k in ("BLOCKING", "POLLING", "BACKGROUND")),
        pytest.param("STATE_MACHINE", 300_000, {}, marks=SLOW),
        ("BLOCKING", 100_000, {"engine": "model", "max_steps": 3_000_000}),
        ("BACKGROUND", 100_000, {"engine": "model", "max_steps": 3_000_000}),
    ],
)
def test_a_slow_element_is_waited_for(kind, n, settings):
    assert served(kind, [10, n, 30], **settings) == [digest(10), digest(n), digest(30)]


@pytest.mark.parametrize("kind", ["BLOCKING", "POLLING"])
def test_a_limit_that_ends_the_wait_is_a_failure(kind):
    with pytest.raises(RunError, match=r"still computing(.|\n)*slow.cl:9(.|\n)*--max-cycles"):
        served(kind, [3000], engine="icarus", max_cycles=1000)
    with pytest.raises(RunError, match=r"has not settled(.|\n)*--max-steps"):
        served(kind, [10**6], engine="model", max_steps=500_000)


@SLOW
def test_max_cycles_extends_the_wait():
    with pytest.raises(RunError, match="--max-cycles"):
        served("BLOCKING", [60_000], engine="icarus")
    assert served("BLOCKING", [60_000], engine="icarus", max_cycles=10**6) == [digest(60_000)]


@pytest.mark.parametrize("engine", ["model", "icarus", pytest.param("cocotb-icarus", marks=SLOW)])
@pytest.mark.parametrize("most", [2, 3])
def test_fed_elements_that_nothing_reads_are_reported(engine, most):
    """The one left over waits in the port's own queue."""
    design = build(SOURCE, "-DBACKGROUND", "--bus-bits=32")
    with warnings.catch_warnings(record=True) as caught, design.open(engine=engine) as device:
        warnings.simplefilter("always", NdpipeWarning)
        device.feed("rounds", np.uint32([1, 2, 3]))
        device.run(Launch("serve", [np.zeros(3, np.uint32), most]))
    expected = ["no kernel has read the last 1 of the 3 elements fed to stream 'rounds'"]
    assert [str(warning.message) for warning in caught] == expected * (most == 2)


def test_both_launches_of_one_kernel_keep_their_buffers(tmp_path):
    launches = ["x=1, by=1", "x=5, by=1", "x=@bump.x by=10"]
    words = " --then ".join(f"--launch bump {each}" for each in launches).split()
    source = str(SOURCE.with_name("kernels.cl"))
    assert main(["run", source, "--engine=model", "-o", str(tmp_path), *words]) == 0
    saved = {path.name: np.load(path).tolist() for path in (tmp_path / "bump").iterdir()}
    assert saved == {"x.1.npy": [2], "x.npy": [16]}
