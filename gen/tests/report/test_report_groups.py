"""What the report says of barriers and memories, and the warnings that come with them."""

import pytest
from kernel_rig import EXAMPLES, build, write

HOLDS = """
__attribute__((reqd_work_group_size(GROUP, 1, 1)))
kernel void k(global uint *p, uint n) {
    local uint shared[GROUP];
    uint l = get_local_id(0), word = p[l], low = p[l + 1024] & BITS, scaled = n * get_group_id(0);
    shared[l] = word;
    barrier(CLK_LOCAL_MEM_FENCE);
    p[3 * l + n] = shared[0] + low + scaled + (KEEP ? word : 0);
}
"""
# It takes the SIMD lanes, and then the body.
KERNEL = """
__attribute__((reqd_work_group_size(16, 1, 1), num_simd_work_items(%d)))
kernel void k(global int *p, int n) {
    %s
}
"""
UNROLLED_READS = """local int %s a[64];
    int l = get_local_id(0), sum = 0;
    a[l] = p[l];
    barrier(CLK_LOCAL_MEM_FENCE);
    _Pragma("unroll") for (int k = 0; k < 4; k++) sum += a[4 * l + k];
    p[l] = sum;"""


@pytest.fixture
def kernel_of(tmp_path):
    return lambda text, *options: build(write(tmp_path, text), *options).report["kernels"]["k"]


@pytest.fixture
def warnings_of(tmp_path):
    return lambda text, *options: [
        warning.splitlines()[0].split(" warning: ")[1]
        for warning in build(write(tmp_path, text), *options).warnings
    ]


@pytest.fixture
def barrier_of(kernel_of):
    def barrier(group, *options, bits=7, keep=1):
        defines = f"-DGROUP={group}", f"-DBITS={bits}", f"-DKEEP={keep}"
        (only,) = kernel_of(HOLDS, *defines, *options)["barriers"]
        return only

    return barrier


def test_a_barrier_holds_only_the_live_bits_that_differ_within_a_group(barrier_of):
    barrier = barrier_of(256)
    assert (barrier["line"], barrier["width_bits"]) == (7, 35)
    assert barrier["live"] == {"word": 32, "low": 3}


@pytest.mark.parametrize("options", [(), ("--groups-in-flight=1",)])
def test_halving_the_group_halves_the_depth(barrier_of, options):
    depths = [barrier_of(group, *options)["depth"] for group in (96, 192, 384)]
    assert depths == [depths[0], 2 * depths[0], 4 * depths[0]]
    assert depths[0] == 96 if options else depths[0] > 96


def test_storage_follows_size(barrier_of):
    one = "--groups-in-flight=1"
    found = [barrier_of(group, one)["storage"] for group in (2, 16, 512)]
    assert found == ["registers", "lut_ram", "block_ram"]
    assert barrier_of(512, bits=0, keep=0)["storage"] == "none"


def test_the_barrier_of_transpose_stores_nothing():
    (barrier,) = build(EXAMPLES / "transpose.cl").report["kernels"]["transpose"]["barriers"]
    assert (barrier["live"], barrier["width_bits"]) == ({}, 0)


@pytest.mark.parametrize(
    ("options", "groups"),
    [((), 5), (("--groups-in-flight=2",), 2)],
)
def test_each_group_in_flight_has_a_copy_of_local_memory(kernel_of, options, groups):
    attribute = "__attribute__((ndpipe_groups_in_flight(5)))"
    kernel = kernel_of(attribute + KERNEL % (1, UNROLLED_READS % ""), *options)
    (memory,) = kernel["memories"]
    assert kernel["groups_in_flight"] == memory["copies"] == groups
    assert memory["ram_bits"] == groups * 64 * 32


@pytest.mark.parametrize(
    ("attributes", "word_bytes", "banks", "replicas"),
    [
        ("", 16, 1, 1),
        ("numbanks(4)", 4, 4, 1),
        ("numbanks(2)", 4, 2, 2),
        ("numbanks(2), bankwidth(8)", 8, 2, 1),
        ("bank_bits(5, 4)", 4, 4, 4),
        ("numbanks(1), max_replicates(2)", 4, 1, 2),
    ],
)
def test_banks_count_in_elements(kernel_of, attributes, word_bytes, banks, replicas):
    kernel = kernel_of(KERNEL % (1, UNROLLED_READS % f"__attribute__(({attributes}))"))
    (memory,) = kernel["memories"]
    assert (memory["word_bytes"], memory["banks"], memory["replicas"]) == (
        word_bytes,
        banks,
        replicas,
    )
    waits = any(access["unit"] == "arbitrated" for access in kernel["accesses"])
    assert waits == ("max_replicates" in attributes)


def test_unrolled_and_simd_reads_of_matmul_never_wait():
    accesses = build(EXAMPLES / "matmul.cl").report["kernels"]["matmul"]["accesses"]
    assert {access["unit"] for access in accesses if access["space"] == "local"} == {"stall_free"}


def test_a_table_is_one_rom_whatever_is_in_flight(kernel_of):
    body = """local int a[16]; int l = get_local_id(0);
        a[l] = table[l]; barrier(CLK_LOCAL_MEM_FENCE); p[l] = a[n];"""
    kernel = kernel_of("constant short table[32] = {1, 2};" + KERNEL % (1, body))
    rom = next(memory for memory in kernel["memories"] if memory["space"] == "constant")
    assert kernel["groups_in_flight"] > 1
    assert (rom["copies"], rom["ram_bits"]) == (1, 32 * 16)


PRIVATE = """int %s a[4];
    int l = get_local_id(0);
    a[0] = a[1] = a[2] = a[3] = l;
    for (int k = 0; k < n; k++) a[%s] += a[2];
    p[l] = a[1];"""


@pytest.mark.parametrize(
    ("attribute", "index", "in_ram"), [("", "1", False), ("", "k & 3", True), ("memory", "1", True)]
)
def test_a_private_array_is_ram_if_its_index_varies_or_it_asks(
    kernel_of, warnings_of, attribute, index, in_ram
):
    text = KERNEL % (1, PRIVATE % (f"__attribute__(({attribute}))", index))
    assert [memory["name"] for memory in kernel_of(text)["memories"]] == ["a"] * in_ram
    assert not warnings_of(text)


def test_each_lane_has_its_own_copies_of_a_private_array(kernel_of):
    body = PRIVATE % ("__attribute__((private_copies(3)))", "k & 3")
    (memory,) = kernel_of(KERNEL % (4, body))["memories"]
    assert memory["copies"] == 4 * 3


@pytest.mark.parametrize(
    ("attribute", "index", "why"),
    [
        ("register", "k & 3", "an index into it is not constant"),
        ("doublepump", "k & 3", "the design has one clock"),
        ("numbanks(2)", "1", "the variable has no RAM of its own"),
    ],
)
def test_an_attribute_with_no_effect_gets_a_warning(warnings_of, attribute, index, why):
    text = KERNEL % (1, PRIVATE % (f"__attribute__(({attribute}))", index))
    (warning,) = warnings_of(text)
    assert warning.startswith(f"the attribute '{attribute.split('(')[0]}' is ignored: {why}")


def test_only_chosen_kernels_get_attribute_warnings(warnings_of):
    text = """
    int helper(int x) { int __attribute__((numbanks(2))) kept[2] = {x, x}; return kept[1]; }
    kernel void marked(global int *p) {
        local int __attribute__((numbanks(2))) unread[8];
        p[0] = unread[p[1]] = helper(p[2]);
    }
    kernel void plain(global int *p) { p[0] = 1; }
    """
    assert len(warnings_of(text, "--kernel=marked")) == 2
    assert not warnings_of(text, "--kernel=plain")


def test_simd_lanes_are_warned_not_to_wait_for_each_other(warnings_of):
    body = "while (!((volatile global int *)p)[get_global_id(0)]) {}"
    (warning,) = warnings_of(KERNEL % (2, body))
    assert "cannot wait in it for each other" in warning
    assert not warnings_of(KERNEL % (1, body))
