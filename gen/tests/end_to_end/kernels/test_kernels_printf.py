"""`printf` on the hardware and on the model."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, lowered, write

import ndpipe
from ndpipe.host.printout import Printout
from ndpipe.ir import FloatResize
from ndpipe.passes.pipeline import improve

SOURCE = Path(__file__).with_name("printing.cl")
ENGINES = ["verilator", "model"]


def formats():
    f, i = np.array([1.5, -1234.5, 1e-40], np.float32), np.array([-7, 26, 200], np.int32)
    return ndpipe.Launch("formats", [f, i, np.array([0.1])])


FORMATTED = """\
plain 100%
-7    26|1a  |[ -56 -60129542144 4
1.500000 -1.23e+03 0 0.10000000000000001
1.5,-1234.5,3.0 0x1a,0xff
literal,   less é
first 26
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_each_launch_prints_when_it_is_waited_for(engine, capsys):
    with build(SOURCE).open(engine=engine, memory="hostile", check=True) as device:
        first, second = device.start(formats()), device.start(formats(), formats())
        assert capsys.readouterr().out == ""
        assert first.wait().output == capsys.readouterr().out == FORMATTED
        assert [launch.output for launch in second.wait().launches] == [FORMATTED] * 2
    assert capsys.readouterr().out == FORMATTED * 2


@pytest.mark.parametrize("engine", ENGINES)
def test_a_work_items_calls_keep_their_order_across_lanes_and_units(engine):
    launch = ndpipe.Launch("steps", [], 64)
    lines = build(SOURCE).run(launch, engine=engine, memory="hostile").output.splitlines()
    expected = [
        line
        for me in range(64)
        for line in [f"{me} step {k}" for k in range(me % 3)] + [f"{me} done"] * (me % 4 > 0)
    ]
    assert sorted(lines, key=lambda line: int(line.split()[0])) == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_a_full_buffer_refuses_later_calls_and_says_so(engine):
    design, results = build(SOURCE), np.ones(8000, np.int32)
    printf = design.manifest["kernels"]["flood"]["printf"]
    room = (printf["bytes"] - 8) // printf["formats"][0]["bytes"]
    with pytest.warns(ndpipe.NdpipeWarning, match=f"buffer of flood is full.* after {room} calls"):
        result = design.run(ndpipe.Launch("flood", [results], len(results)), engine=engine)
    assert result.launches[0].output_lost
    assert sorted(results) == [-1] * (len(results) - room) + [0] * room
    kept = [",".join([str(item)] * 16) for item in np.flatnonzero(results == 0)]
    assert sorted(result.output.splitlines()) == sorted(kept)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_background_launch_prints_at_the_close(engine, capsys):
    with build(SOURCE).open(engine=engine) as device:
        assert device.run(ndpipe.Launch("steps", [], 4, background=True)).output == ""
    assert len(capsys.readouterr().out.splitlines()) == 6


def test_a_failed_run_shows_what_it_had_printed(tmp_path, capsys):
    source = write(tmp_path, '__kernel void k(__global int *x) { printf("here\\n"); x[9] = 1; }')
    with pytest.raises(ndpipe.RunError):
        build(source).run(ndpipe.Launch("k", [np.zeros(1, np.int32)]), engine="model")
    assert capsys.readouterr().out == "here\n"


def test_a_check_compares_the_text(monkeypatch):
    printf = Printout.printf
    monkeypatch.setattr(
        Printout,
        "printf",
        lambda self, text, values: printf(self, text.replace(b"step", b"leap"), values),
    )
    with pytest.raises(ndpipe.CheckError, match=r"only in the hardware: '1 step 0\\n'"):
        build(SOURCE).run(ndpipe.Launch("steps", [], 4), check=True)


def test_a_float_is_printed_without_being_widened(tmp_path):
    source = write(tmp_path, '__kernel void k(float x) { printf("%f", x); }')
    kernel = improve(lowered(source)["k"])
    assert FloatResize not in {type(op) for op in kernel.body}
    (record,) = build(source).manifest["kernels"]["k"]["printf"]["formats"]
    assert record == {"format": "%f", "bytes": 12, "args": [{"offset": 4, "size": 4}]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('"%d", 1.0f', "'%d' prints an int, but is given a double"),
        ('"%f", n', "'%f' prints a double, but is given an int"),
        ('"%d", (long)n', "'%d' prints an int, but is given a long"),
        ('"%v4hlf", (float2)1', "prints a float4, but is given a float2"),
        ('"%p", n', "prints a pointer, but is given an int"),
        ('"%d %u", n', "no argument for '%u'"),
        ('"%s", n', "the argument for '%s' must be a string literal"),
        ('"%s", text', "the argument for '%s' must be a string literal"),
        ("text", "the format of printf must be a string literal"),
        ('"ab" + n', "must be known when the kernel is compiled"),
        ('"%lld", (long)n', "cannot have the length 'll'"),
    ],
)
def test_a_call_that_does_not_match_its_format_is_an_error_at_its_line(tmp_path, call, message):
    source = write(tmp_path, f"__kernel void k(int n, __constant char *text) {{\nprintf({call});}}")
    with pytest.raises(ndpipe.SourceError, match=rf":2:\d+: error: .*{message}"):
        build(source)


def test_an_autorun_kernel_cannot_print(tmp_path):
    text = '__attribute__((max_global_work_dim(0), autorun)) __kernel void k() { printf("x"); }'
    with pytest.raises(ndpipe.SourceError, match="an autorun kernel cannot call printf"):
        build(write(tmp_path, text))
