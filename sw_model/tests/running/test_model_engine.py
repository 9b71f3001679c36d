"""The model as an engine: its queue, its batches, and what it refuses."""

import tracemalloc
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from model_rig import load, make_job, place_of, run

from ndpipe import progress
from ndpipe.errors import RunError, SourceError
from ndpipe.job import Outcome
from ndpipe_model import Model
from ndpipe_model.machine.watchdog import default_steps
from ndpipe_model.running import launch

SOURCE = """
kernel void append(global int *number, int digit) { *number = *number * 10 + digit; }
kernel void forever(void) { for (;;); }
kernel void roomy(global int *out) {
    int big[4096], i = get_global_id(0);
    big[i % 4096] = i;
    out[i] = big[i % 4096] + big[(i + 1) % 4096];
}
kernel void corner(global int *out) {
    out[get_global_id(1) * 4 + get_global_id(0)] = 1;
}
kernel void impossible(int x) { if (x) __builtin_unreachable(); } // impossible
"""


def test_jobs_of_one_kernel_run_in_order_and_an_endless_one_holds_up_no_other():
    program, number = load(SOURCE), np.zeros(1, np.int32)
    jobs = [make_job(program, "append", [number, np.int32(digit)]) for digit in (1, 2, 3)]
    model = Model(program, subnormals=False, max_steps=100)
    model.start([make_job(program, "forever", []), jobs[0]])
    model.start(jobs[1:])
    assert model.wait(jobs[1]) == Outcome(None, None, ())
    assert number[0] == 12
    model.wait(jobs[0])
    model.wait(jobs[2])
    assert number[0] == 123
    with pytest.raises(RunError, match="not running"):
        model.wait(jobs[2])
    model.close()


def test_a_pointer_into_the_middle_of_a_buffer():
    program, numbers = load(SOURCE), np.array([1, 2, 3], np.int32)
    job = make_job(program, "append", [numbers, np.int32(9)])
    inside, past = (
        replace(job, args=((job.buffers[0].address + at).to_bytes(4, "little"), job.args[1]))
        for at in (4, 12)
    )
    model = Model(program, subnormals=False)
    model.start([inside, past])
    model.wait(inside)
    assert numbers.tolist() == [1, 29, 3]
    with pytest.raises(RunError, match="offset 12 of the buffer that 'number' points 12 bytes"):
        model.wait(past)


def test_batches_bound_memory_and_report_progress(monkeypatch):
    reports = []

    @contextmanager
    def task(description, total):
        yield SimpleNamespace(update=lambda done: reports.append(done / total))

    program, out = load(SOURCE), np.zeros(4096, np.int32)
    monkeypatch.setattr(progress, "task", task)
    monkeypatch.setattr(launch, "BATCH_BYTES", 4 << 20)
    tracemalloc.start()
    try:
        run(program, "roomy", out, size=4096, local=64)  # 64 MiB of private arrays in all
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(out, np.arange(4096))
    assert peak < 6 << 20
    assert reports == sorted(reports)
    assert reports[0] == 0 and 0.9 < reports[-1] < 1


def test_the_default_step_limit_admits_a_full_hd_frame_of_edges():
    program = load((Path(__file__).parents[3] / "examples" / "edges.cl").read_text())
    pixels = np.arange(1920 * 1080 // 100).astype(np.uint8)
    args = pixels, np.zeros_like(pixels), np.int32(len(pixels))
    limit = default_steps(2 * 1920 * 1080)
    run(program, "edges", *args, max_steps=limit // 100)
    with pytest.raises(RunError, match=r"max_steps \(--max-steps\)"):
        run(program, "edges", *args, max_steps=limit // 1000)


def test_a_fault_gives_ids_in_every_dimension():
    with pytest.raises(RunError) as caught:
        run(load(SOURCE), "corner", np.zeros(14, np.int32), size=(4, 4), local=(2, 2))
    assert "in work-item (2, 3) (group (1, 1), local ID (0, 1))" in str(caught.value)


def test_reaching_unreachable_code_is_an_error_at_its_line():
    run(load(SOURCE), "impossible", np.int32(0))
    with pytest.raises(RunError, match=place_of(SOURCE, "// impossible") + ".*unreachable"):
        run(load(SOURCE), "impossible", np.int32(1))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("__sync_fetch_and_add((global int *)p, 1);", "'atomicrmw' is not supported"),
        ("long double x = *p; *p = x * x;", "128-bit floating point"),
    ],
)
def test_what_is_not_supported_is_refused_at_its_line(statement, message):
    source = f"""#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void k(global float *p) {{
            {statement}
        }}"""
    with pytest.raises(SourceError, match=f"k.cl:3:.*{message}"):
        run(load(source), "k", np.zeros(1, np.float32))


def test_recursion_is_refused():
    source = """int down(int n) { return n ? down(n - 1) : 0; }
        kernel void k(global int *p) { *p = down(*p); }"""
    with pytest.raises(SourceError, match=r"k\.cl:1:.*recursi"):
        run(load(source), "k", np.zeros(1, np.int32))
