"""`ndpipe run` with channels, streams and false promises."""

from pathlib import Path

import numpy as np
import pytest

AUTORUN = """
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel short2 pairs __attribute__((io("pairs")));
channel int sums __attribute__((io("sums")));
__attribute__((autorun)) __attribute__((max_global_work_dim(0)))
__kernel void add() {
    short2 pair = read_channel_intel(pairs);
    write_channel_intel(sums, pair.x + pair.y);
}
"""
RECORDER = """
channel int back __attribute__((io("back")));
__kernel void record(__global int *log) {
    for (int i = 0;; i++) log[i] = read_channel_intel(back);
}
"""
PROMISE = """
__kernel void shift(__global int *data, int n, int gap) {
    #pragma ivdep
    for (int i = 0; i < n; i++) data[i + gap] = data[i] + 1;
}
"""
AUTORUN_PROMISE = """
#pragma OPENCL EXTENSION cl_intel_channels : enable
channel int bins __attribute__((io("bins")));
channel int counts __attribute__((io("counts")));
__attribute__((autorun)) __attribute__((max_global_work_dim(0)))
__kernel void tally() {
    int seen[4] = {0};
    #pragma ivdep
    while (1) write_channel_intel(counts, ++seen[read_channel_intel(bins) & 3]);
}
"""


@pytest.fixture(autouse=True)
def sources(ndpipe):
    Path("auto.cl").write_text(AUTORUN)
    Path("record.cl").write_text(AUTORUN + RECORDER)
    Path("promise.cl").write_text(PROMISE)


@pytest.mark.parametrize("engine", ["model", "cocotb-icarus --memory hostile --check"])
def test_a_design_of_autorun_kernels_needs_no_launch(ndpipe, engine):
    np.save("more.npy", np.int16([[5, -6]]))
    ran = ndpipe(f"run auto.cl --feed pairs=1,2,3,4 --feed=pairs=more.npy --engine {engine}")
    assert (ran.status, ran.err) == (0, "")
    assert ran.out.endswith("wrote out/streams/sums.npy: 3 int32 [3, 7, -1]\n")
    assert ("every buffer and stream equals" in ran.out) == ("--check" in engine)
    assert np.load("out/streams/sums.npy").tolist() == [3, 7, -1]


def test_a_background_launch_is_saved_as_it_settles(ndpipe):
    line = "run record.cl log=zeros:3 --feed pairs=1,2,3,4 --connect sums=back --engine model"
    ran = ndpipe(f"{line} --background")
    assert ran.status == 0 and "record: 1 work-item, in the background\n" in ran.out
    assert np.load("out/record/log.npy").tolist() == [3, 7, 0]
    assert not Path("out/streams").exists()
    ran = ndpipe(line)
    assert ran.status == 1 and "deadlock" in ran.err and "channel 'back'" in ran.err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--feed pairs", 2, "needs ID=VALUE, not 'pairs'"),
        ("--feed pears=1,2", 1, "no input stream 'pears'; did you mean 'pairs'?"),
        ("--feed sums=1,2", 1, "is an output, not an input"),
        ("--feed pairs=1,2,3", 1, "stream 'pairs' (short2) needs 2 numbers for each element"),
        ("--feed pairs=1,99999", 1, "cannot hold 99999"),
        ("--connect sums=pairs --connect sums=back", 2, "cannot be connected to two inputs"),
        ("--launch add", 1, "'add' is an autorun kernel"),
        ("--background --background", 2, "'--background' is given twice"),
    ],
)
def test_a_bad_stream_or_launch_is_refused(ndpipe, words, status, message):
    ran = ndpipe(f"run auto.cl --engine model {words}")
    assert ran.status == status and message in ran.err
    assert not Path("out").exists()


def test_a_drained_stream_never_overwrites_a_fed_file(ndpipe):
    Path("out/streams").mkdir(parents=True)
    np.save("out/streams/sums.npy", np.int16([1, 2]))
    ran = ndpipe("run auto.cl --engine model --feed pairs=out/streams/sums.npy")
    assert ran.status == 1 and "would overwrite the input" in ran.err


def test_a_false_ivdep_fails_the_run_unless_it_is_allowed(ndpipe):
    line = "run promise.cl --engine model data=zeros:8 n=4"
    ran = ndpipe(f"{line} gap=1")
    assert ran.status == 1 and "[ivdep]" in ran.err and "add --allow=ivdep" in ran.err
    assert not Path("out").exists()
    ran = ndpipe(f"{line} gap=1 --allow=ivdep")
    assert ran.status == 0 and "warning" in ran.err and "[ivdep]" in ran.err
    assert np.load("out/shift/data.npy").tolist() == [0, 1, 2, 3, 4, 0, 0, 0]
    ran = ndpipe(f"{line} gap=4")
    assert (ran.status, ran.err) == (0, "")


def test_a_false_ivdep_is_found_in_a_kernel_that_is_never_waited_for(ndpipe):
    Path("tally.cl").write_text(AUTORUN_PROMISE)
    assert ndpipe("run tally.cl --engine model --feed bins=0,1,2,3").status == 0
    ran = ndpipe("run tally.cl --engine model --feed bins=0,1,1")
    assert ran.status == 1 and "[ivdep]" in ran.err
