"""The clock decides where stages end, and never what a kernel computes."""

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe
from ndpipe.compiler import compile_source
from ndpipe.ir import Add, Concat, Input, Select, Slice, UnsignedLess
from ndpipe.options import parse_options
from ndpipe.schedule.delays import fan_out_delays, overlap
from ndpipe.target import DEFAULT_FABRIC

DELAYS = DEFAULT_FABRIC.delays

MIXED = """
kernel void k(global const uint *restrict x, global float *restrict y, int n, uint parts) {
    uint bins[8], hash = 1;
    for (int i = 0; i < 8; i++) bins[i] = 0;
    for (int i = 0; i < n; i++) {
        hash = (hash * 33 + x[i]) >> (x[i] & 3);
        y[i] = (float)(bins[hash & 7] += hash % 256 + n / parts) * 0.3f + 1;
    }
}
"""
FOLD = """
kernel void k(global const %(type)s *restrict x, global %(type)s *restrict y, int n) {
    %(type)s s = 1;
    for (int i = 0; i < n; i++) s = %(next)s;
    *y = s;
}
"""


def report_at(source, clock):
    return build(source, f"--clock={clock}").report["kernels"]["k"]


@pytest.mark.parametrize("clock", [1, 1000])
def test_the_extreme_clocks_give_right_hardware(tmp_path, clock):
    x, y = np.random.default_rng(1).integers(0, 1 << 32, 24, np.uint32), np.zeros(24, np.float32)
    launch = ndpipe.Launch("k", [x, y, np.int32(24), np.uint32(5)], (1,), (1,))
    build(write(tmp_path, MIXED), f"--clock={clock}").run(launch, engine="icarus", check=True)
    assert y.all()


def test_a_faster_clock_makes_a_deeper_pipeline(tmp_path):
    source = write(tmp_path, MIXED)
    slow, usual, fast = (report_at(source, clock)["depth"] for clock in (40, 125, 250))
    assert slow < usual < fast


@pytest.mark.parametrize(
    ("type", "next"), [("ulong", "s + x[i]"), ("int", "max(s, x[i])"), ("uint", "s * 33 + x[i]")]
)
def test_common_integer_recurrences_fit_one_stage_at_the_default_clock(tmp_path, type, next):
    source = write(tmp_path, FOLD % {"type": type, "next": next})
    assert [loop["ii"] for loop in report_at(source, 125)["loops"]] == [1]
    assert report_at(source, 250)["loops"][0]["ii"] > 1


def test_a_recurrence_may_overrun_its_stage_a_little(tmp_path):
    source = write(tmp_path, FOLD % {"type": "int", "next": "min(s + x[i], n)"})
    usual, fast = (report_at(source, clock)["loops"][0]["ii"] for clock in (125, 200))
    assert usual == 1 < fast


def test_a_value_that_fills_its_stage_enters_its_link_in_the_next(tmp_path):
    text = """kernel void k(global uint *restrict x, ulong a) {
        size_t i = get_global_id(0);
        x[i] += (a + i) > 77;
    }"""
    source = write(tmp_path, text)

    def slack(clock):
        top = compile_source(source, parse_options([f"--clock={clock}"])).schedules[0].top
        sent = [op for link in top.links for op in link.values if isinstance(op, UnsignedLess)]
        return [top.departure(op)[1] - top.stage[op] for op in sent]

    assert (slack(20), slack(400)) == ([0], [1])


def test_delays_rise_between_and_beyond_the_measured_widths():
    delays = [DELAYS.operation("add", bits) for bits in (4, 32, 48, 64, 128, 256)]
    assert delays == sorted(set(delays))
    assert DELAYS.operation("add", 1) == delays[0]


def test_selects_that_share_a_condition_are_slower_than_one():
    condition = Input(1, "x")
    lanes = [Select(condition, Input(8, "x"), Input(8, "x")) for _ in range(64)]
    assert fan_out_delays(lanes[:1], DELAYS) == {lanes[0]: 0}
    assert set(fan_out_delays(lanes, DELAYS).values()) == {
        DELAYS.operation("select", 512) - DELAYS.operation("select", 8)
    }


def test_carries_ripple_together_only_if_the_bits_keep_their_order():
    word = Input(32, "x")
    first = Add(word, word)
    low, high = (Slice(first, start, 16) for start in (0, 16))
    rotated = Concat((high, low))
    assert overlap(first, Add(first, word), DELAYS) > 0
    assert overlap(first, Add(rotated, word), DELAYS) == 0
    assert overlap(first, Add(first, rotated), DELAYS) == 0
