"""Private arrays in the scratch area: which go there, its size, and right answers from it."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, write

import ndpipe

SOURCE = Path(__file__).with_name("spill.cl")
SPILL = "--private-memory=global"
WORDS = 12


def seeds_for(n):
    return np.random.default_rng(n).integers(0, 1 << 32, n, np.uint32)


def digests(seeds):
    expected = np.zeros_like(seeds)
    for i in range(WORDS):
        expected = expected * 3 + seeds * ((i * 5 + (seeds & 255)) % WORDS + 1)
    return expected


def scratch_of(design, kernel):
    return design.manifest["kernels"][kernel].get("scratch")


def plain(n):
    return ndpipe.Launch("plain", [seeds_for(n), np.zeros(n, np.uint32)], n)


def is_right(launch):
    seeds, out = launch.args
    return np.array_equal(out, digests(seeds))


def test_ten_times_the_work_items_need_no_more_scratch():
    design = build(SOURCE, SPILL)
    scratch = scratch_of(design, "plain")
    assert scratch["bytes_per_item"] == 4 * WORDS
    assert scratch["bytes"] == 4 * WORDS * scratch["slots"]
    n = scratch["slots"] + -scratch["slots"] % 8
    few, many = plain(n), plain(10 * n)
    # The second queues behind the first, and a write beyond the area would fail the run.
    design.run(few, many, memory="hostile")
    assert is_right(few)
    assert is_right(many)


@pytest.mark.slow
def test_a_slot_is_not_handed_on_before_its_last_store_is_answered(monkeypatch):
    """With two slots, each item follows hard on the store of the one that had its slot."""
    monkeypatch.setattr("ndpipe.ir.scratch._BUDGET", 0)
    design = ndpipe.build(SOURCE, [SPILL, "--kernel=plain", "--top=two_slots"])
    assert scratch_of(design, "plain")["slots"] == 2
    launch = plain(400)
    design.run(launch, memory="hostile")
    assert is_right(launch)


@pytest.mark.slow
def test_compute_units_and_lanes_have_slots_of_their_own():
    options = ("-DUNITS=3", "-DLANES=2", "--address-bits=64", "--bus-bits=32")
    design = build(SOURCE, SPILL, "--kernel=plain", *options)
    slots = scratch_of(design, "plain")["slots"]
    assert slots % 6 == 0
    launch = plain(8 * (slots // 4))
    design.run(launch, memory="hostile")
    assert is_right(launch)


def test_arrays_are_held_across_a_barrier():
    design, seeds, out = build(SOURCE, SPILL), seeds_for(4000), np.zeros(4000, np.uint32)
    scratch = scratch_of(design, "waiting")
    assert scratch["bytes_per_item"] == 20
    assert 8 <= scratch["slots"] < len(seeds)
    design.run(ndpipe.Launch("waiting", [seeds, out], len(seeds)), memory="hostile")
    other = seeds.reshape(-1, 8)[:, ::-1].ravel()
    small = ((seeds >> other % 5) + (other & 1)) & 0xFF
    half = (seeds * (other % 6 // 2 + 1) >> 16 * (other % 2)) & 0xFFFF
    assert np.array_equal(out, small + half)


def test_a_single_work_item_has_one_slot_and_sees_its_own_stores():
    design, seeds, out = build(SOURCE, SPILL), seeds_for(300), np.zeros(WORDS, np.uint32)
    assert scratch_of(design, "single")["slots"] == 1
    beside = plain(64)
    design.run(ndpipe.Launch("single", [seeds, out, 300]), beside, memory="hostile", check=True)
    assert np.array_equal(out, np.bincount(seeds % WORDS, np.arange(300), WORDS))
    assert is_right(beside)


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "items"), [("copied", 2000), ("rounds", 2000), ("fixed", 1)])
def test_other_shapes_agree_with_the_model(kernel, items):
    design, out = build(SOURCE.with_name("spill_shapes.cl"), SPILL), np.zeros(2000, np.uint32)
    assert scratch_of(design, kernel)
    launch = ndpipe.Launch(kernel, [seeds_for(2000), out], items)
    assert design.run(launch, memory="hostile", check=True).findings == ()
    assert out.any()


def table_of(folder, words, *, between="", attribute=""):
    return write(
        folder,
        f"""
        __attribute__((reqd_work_group_size(64, 1, 1)))
        __kernel void k(__global uint *x) {{
            uint table[{words}] {attribute};
            size_t i = get_global_id(0);
            table[x[i]] = i;
            table[{words} - 1 - x[i]] = 7;
            {between}
            x[i] = table[x[i + 64]];
        }}""",
    )


BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


@pytest.mark.parametrize(
    ("words", "extra", "where", "spills"),
    [
        (32768, {}, "auto", False),
        (32769, {}, "auto", True),
        (1024, {"between": BARRIER}, "auto", False),
        (1025, {"between": BARRIER}, "auto", True),
        (65536, {"attribute": "__attribute__((memory))"}, "auto", False),
        (65536, {}, "on-chip", False),
    ],
)
def test_which_arrays_spill(tmp_path, words, extra, where, spills):
    design = build(table_of(tmp_path, words, **extra), f"--private-memory={where}")
    assert bool(scratch_of(design, "k")) == spills


def test_an_array_too_large_for_any_chip_cannot_stay_on_it(tmp_path):
    with pytest.raises(ndpipe.SourceError, match=r":4:\d+: error: 'table' needs 12582912 bytes"):
        build(table_of(tmp_path, 3 << 20), "--private-memory=on-chip")


@pytest.mark.slow
def test_an_array_of_twelve_megabytes_spills(tmp_path):
    source = table_of(tmp_path, 3 << 20)
    written = np.arange(64, dtype=np.uint32) * 20000
    x = np.concatenate([written, np.where(np.arange(64) % 2, written, (3 << 20) - 1 - written)])
    build(source).run(ndpipe.Launch("k", [x], 64))
    assert x[:64].tolist() == [i if i % 2 else 7 for i in range(64)]


def test_a_scratch_area_beyond_the_address_space_is_refused(tmp_path):
    with pytest.raises(ndpipe.SourceError, match=r"64 work-items.*\n(.*\n)*.*--address-bits=64"):
        build(table_of(tmp_path, 1 << 24, between=BARRIER))


def test_what_needs_no_ram_does_not_spill(tmp_path):
    text = """
        __kernel void k(__global int *restrict x, int n) {
            int line[64] = {0}, pair[2] = {n, 1};
            for (int i = 0; i < n; i++) {
                #pragma unroll
                for (int j = 63; j > 0; j--) line[j] = line[j - 1];
                line[0] = x[i];
                x[i] = line[63] + pair[0];
            }
        }"""
    assert scratch_of(build(write(tmp_path, text), SPILL), "k") is None


def test_ivdep_says_nothing_of_an_array_inside_the_loop(tmp_path):
    """All iterations share the one slot, so each must still wait for the last."""
    text = """
        __kernel void k(__global int *restrict x, int n) {
            #pragma ivdep
            for (int i = 0; i < n; i++) {
                int pair[8];
                pair[x[i] & 7] = i;
                x[i] = pair[x[i] >> 8];
            }
        }"""
    (schedule,) = build(write(tmp_path, text), SPILL)._compiled.schedules
    (carried,) = schedule.constraints.dependences.values()
    assert "write after read" in {d.kind for d in carried if d.older.spilled}
