"""Which unit each global load gets, and how large its cache is."""

import pytest
from kernel_rig import write

from ndpipe.compiler import compile_source
from ndpipe.options import parse_options

ARGUMENTS = "global const int *{}a, global const int *b, global int *out, int n"
ID = "int id = get_global_id(0), s = 0;"
SUM = "for (int i = 0; i < n; i++) s += a[{}]; out[id] = s;"


def compiled(folder, body, *options, qualifier="", attribute=""):
    text = f"kernel void k({attribute} {ARGUMENTS.format(qualifier)}) {{ {body} }}"
    return compile_source(write(folder, text), parse_options(options))


def unit_of_a(design):
    (schedule,) = design.schedules
    (unit,) = (u for u in schedule.units if u.reads and u.sites[0].buffers == {"a"})
    return (
        str(schedule.kernel.address(unit.sites[0]).pattern),
        unit.block.kind.__name__,
        unit.cache_bytes,
    )


@pytest.mark.parametrize(
    ("body", "pattern", "unit", "size"),
    [
        (f"{ID} out[id] = a[n];", "uniform", "UniformLoad", 0),
        (f"{ID} out[id] = a[id + n];", "streaming", "Load", 0),
        (f"{ID} out[id] = a[id / 4];", "streaming", "Load", 0),
        (f"{ID} out[id] = a[id * n];", "strided", "Load", 0),
        (f"{ID} out[id] = a[b[id]];", "irregular", "CachedLoad", 8192),
        (f"{ID} out[id] = a[b[id] & 63];", "irregular", "CachedLoad", 512),
        (f"{ID} out[id] = a[id * n + get_global_id(1)];", "interleaved", "CachedLoad", 8192),
        (f"{ID} {SUM.format('i * n + id')}", "streaming", "Load", 0),
        (f"{ID} {SUM.format('i')}", "repeated", "Load", 0),
        (f"{ID} {SUM.format('get_global_id(1) * n + i')}", "repeated", "CachedLoad", 8192),
        (f"{ID} n = b[id]; {SUM.format('i')}", "repeated", "CachedLoad", 8192),
        (
            f"{ID} n = a[b[id]]; {SUM.format('i').replace('a[', 'b[')}",
            "irregular",
            "ElementLoad",
            0,
        ),
        (f"{ID} {SUM.format('id * n + i')}", "streaming", "Load", 0),
        (f"{ID} {SUM.format('id * n + i] + s * b[i')}", "interleaved", "CachedLoad", 16384),
        (f"int id = 0, s = 0; {SUM.format('i')}", "streaming", "Load", 0),
        (f"int id = 0, s = 0; {SUM.format('9 * i')}", "strided", "Load", 0),
        (f"{ID} out[id] = ((volatile global int *)a)[b[id]];", "irregular", "Load", 0),
        (f"{ID} mem_fence(CLK_GLOBAL_MEM_FENCE); out[id] = a[b[id]];", "irregular", "Load", 0),
    ],
)
def test_a_load_gets_the_unit_for_its_pattern(tmp_path, body, pattern, unit, size):
    assert unit_of_a(compiled(tmp_path, body)) == (pattern, unit, size)


@pytest.mark.parametrize(
    ("attribute", "options", "size"),
    [
        ("", ["--cache=1"], 256),
        ("", ["--cache=0"], 0),
        ("", ["--cache=0", "--cache", "k.a=3000"], 2048),
        ("__attribute__((ndpipe_cache(65536)))", ["--cache=1"], 65536),
        ("__attribute__((ndpipe_cache(65536)))", ["--cache=k.a=256"], 256),
    ],
)
def test_the_size_is_set_for_each_argument(tmp_path, attribute, options, size):
    design = compiled(tmp_path, f"{ID} out[id] = a[b[id]];", *options, attribute=attribute)
    assert unit_of_a(design)[2] == size
    assert not design.warnings


def test_a_cache_that_is_asked_for_and_cannot_be_right_gets_a_warning(tmp_path):
    body = f"{ID} mem_fence(CLK_GLOBAL_MEM_FENCE); out[id] = a[b[id]];"
    (warning,) = compiled(tmp_path, body, "--cache=k.a=4096").warnings
    assert "has no cache" in warning and "restrict" in warning
    promised = compiled(tmp_path, body, "--cache=k.a=4096", qualifier="restrict ")
    assert unit_of_a(promised)[2] == 4096
    assert not promised.warnings
