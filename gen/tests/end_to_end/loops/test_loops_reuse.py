"""Which loads the compiler serves from registers, and that the values stay the same."""

import numpy as np
import pytest
from kernel_rig import unfitted, write
from passes_rig import assert_ir_matches_model, improved, of_kind

import ndpipe
from ndpipe.ir import Load, Loop, Store

REUSED = {
    "next": "EACH(i, n) a[i + 1] += a[i];",
    "two_taps": "EACH(i, n) a[i + 5] = a[i] * 3 + a[i + 3];",
    "farthest": "EACH(i, n) a[i + 16] = a[i] + 1;",
    "falling": "for (int i = n; i > 0; i--) a[i] = a[i + 2] + 1;",
    "strided": "EACH(i, n) a[3 * i + 6] = a[3 * i] + 1;",
    "stored_first": "EACH(i, n) { a[i + 2] = s; s += a[i]; }",
    "bytes": "EACH(i, n) ((global uchar *)a)[i + 3] = ((global uchar *)a)[i] + 1;",
    "two_stores": "EACH(i, n) { a[2 * i + 2] = a[2 * i + 1]; a[2 * i + 3] = a[2 * i] + 1; }",
    "overwritten": "EACH(i, n) { a[i + 3] = i; a[i + 1] += a[i]; }",
    "unrolled": '_Pragma("unroll 3") EACH(i, n) a[i + 2] += a[i];',
    "on_chip": "uint w[40]; EACH(i, 5) w[i] = i; EACH(i, n) w[i + 5] = w[i] - w[i + 3]; s = w[n];",
    "early_exit": "EACH(i, n) { s = a[i + 1] += a[i]; if (s % 8 == 0) break; }",
    "exchanged": "EACH(i, n) if (a[i] > a[i + 1]) { s = a[i]; a[i] = a[i + 1]; a[i + 1] = s; }",
    "relaxed": "EACH(i, n) { s = a[i] / 2 + b[i] / 4; if (s < a[i + 2]) a[i + 2] = s; }",
    "second_store": "EACH(i, n) { a[i + 1] = a[i] + 1; a[b[i] & 7] = i; }",
}
LOADED = {
    "second_store_further": "EACH(i, n) { a[i + 2] = a[i] + 1; a[b[i] & 7] = i; }",
    "too_far": "EACH(i, n) a[i + 17] = a[i] + 1;",
    "sometimes": "EACH(i, n) if (b[i] & 1) a[i + 1] = a[i] + 1;",
    "inner_store": "EACH(i, n) { s = a[i]; EACH(j, b[i] & 1) a[i + 1] = s + j; }",
    "between": "EACH(i, n) a[2 * i + 3] = a[2 * i] + 1;",
    "narrower": "EACH(i, n) *(global uchar *)&a[i + 1] = a[i] >> 3;",
    "still_ahead": "EACH(i, n) a[i] = a[i + 1] + 1;",
    "fenced": "EACH(i, n) { a[i + 1] += a[i]; mem_fence(CLK_GLOBAL_MEM_FENCE); }",
}
PROMOTED = {
    "one_word": "EACH(i, n) a[7] += b[i];",
    "one_word_a_row": "EACH(i, n) EACH(j, b[i] & 3) a[b[i] & 1] += j + 1;",
    "one_word_sometimes": "EACH(i, n) if (b[i] & 1) a[7] += a[i];",
    "one_word_overwritten": "EACH(i, n) { a[7] += i; a[b[i] & 7] = i; }",
}
ARGUMENTS = "global uint *restrict a, global const uint *restrict b, int n"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    kernels = (
        f"kernel void {name}({ARGUMENTS}) {{ uint s = n; {body} a[99] = s; }}\n"
        for name, body in (REUSED | LOADED | PROMOTED).items()
    )
    each = "#define EACH(i, count) for (int i = 0, end = count; i < end; i++)\n"
    return write(tmp_path_factory.mktemp("reuse"), each + "".join(kernels))


def launch_of(name, n):
    a, b = np.random.default_rng(n).integers(0, 1 << 32, (2, 100), np.uint32)
    return ndpipe.Launch(name, [a, b, np.int32(n)], (1,), (1,))


@pytest.mark.parametrize("name", REUSED | LOADED)
def test_a_load_is_replaced_only_where_one_store_always_feeds_it(source, name):
    kernel = improved(source).kernels[name]
    assert any(op.opening is not None for op in of_kind(kernel, Load)) == (name in REUSED)
    check_values(source, kernel, name)


@pytest.mark.parametrize("name", PROMOTED)
def test_a_word_that_a_loop_updates_is_stored_after_it(source, name):
    kernel = improved(source).kernels[name]
    innermost = of_kind(kernel, Loop)[0]
    stores = [op for op in innermost.body if isinstance(op, Store)]
    stores = [store for store in stores if kernel.address(store).visits is None]
    assert len(stores) == (name == "one_word_overwritten")
    check_values(source, kernel, name)


def check_values(source, kernel, name):
    for n in (0, 1, 2, 5, 30):
        assert_ir_matches_model(kernel, unfitted(source), launch_of(name, n))
