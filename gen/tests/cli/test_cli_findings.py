"""What the model finds, and what a kernel prints, as the command line shows them."""

from pathlib import Path

import numpy as np
import pytest

FAULTY = """
__kernel void race(__global int *x) { x[0] = get_global_id(0); }
__kernel void agree(__global int *x) { x[get_global_id(0) / 4] = 1; }
__kernel void uninitialised(__global int *x) {
    int table[4];
    table[0] = 1;
    x[get_global_id(0)] = table[get_global_id(0)];
}
__kernel void talk(__global int *x) { printf("item %d\\n", (int)get_global_id(0)); }
"""

TICKETS = """
__attribute__((num_compute_units(2), reqd_work_group_size(4, 1, 1)))
__kernel void tickets(__global int *restrict next, __global int *restrict drawn) {
    drawn[get_global_id(0)] = atomic_inc(next);
}
"""


@pytest.fixture
def faulty(ndpipe):
    Path("faulty.cl").write_text(FAULTY)
    return lambda words: ndpipe(
        f"run faulty.cl --engine model --launch {words} --global 4 x=zeros:4"
    )


@pytest.mark.parametrize("kind", ["race", "uninitialised"])
def test_an_error_fails_the_run_unless_it_is_allowed(faulty, kind):
    ran = faulty(kind)
    assert ran.status == 1 and f"[{kind}]" in ran.err and f"add --allow={kind}" in ran.err
    assert not Path("out").exists()
    ran = faulty(f"{kind} --allow={kind}")
    assert ran.status == 0 and ran.err.startswith("ndpipe: warning: ")
    assert Path(f"out/{kind}/x.npy").exists()


def test_racing_stores_of_one_value_are_only_a_warning(faulty):
    ran = faulty("agree")
    assert ran.status == 0 and ran.err.startswith("ndpipe: warning: ") and "[race]" in ran.err


def test_printed_text_comes_before_the_summary(faulty):
    assert faulty("talk").out.startswith("item 0\nitem 1\nitem 2\nitem 3\ntalk: 4 work-items")


def test_a_check_allows_for_the_order_of_atomics(ndpipe):
    Path("tickets.cl").write_text(TICKETS)
    ran = ndpipe("run tickets.cl --engine icarus --check --global 16 next=zeros:1 drawn=zeros:16")
    assert ran.status == 0
    (warning,) = ran.err.splitlines()
    assert "'drawn' of tickets differs" in warning
    assert warning.endswith("reach the atomic at tickets.cl:4 [order]")
    assert "passed, every buffer that does not depend on the order of work-items" in ran.out
    assert sorted(np.load("out/tickets/drawn.npy")) == list(range(16))


@pytest.mark.slow
def test_a_check_allows_for_an_inexact_function(ndpipe):
    Path("grow.cl").write_text(
        "__kernel void grow(__global float *x) {"
        '    size_t i = get_global_id(0); printf("%a\\n", x[i] = exp(x[i])); }'
    )
    x = np.linspace(-3, 3, 32, dtype=np.float32)
    np.save("x.npy", x)
    ran = ndpipe("run grow.cl --engine icarus --check --global 32 x=x.npy")
    assert (ran.status, ran.err) == (0, "")
    assert "equals the model's, allowing for the error of exp" in ran.out
    grown = np.load("out/grow/x.npy")
    assert ndpipe("run grow.cl --engine model --global 32 x=x.npy").status == 0
    assert not np.array_equal(grown, np.load("out/grow/x.npy"))
