"""The attributes of FPGA OpenCL, and the macros that get them through clang.

Attributes need no rewriting of the source. `__attribute__` itself becomes a
macro that looks at each attribute in its list, after the user's macros have been expanded, so
names such as `memory` stay free everywhere else. One of ours turns into two: an `annotate`, which
carries its evaluated arguments into the IR, and a marker unknown to clang, whose warning gives its
place. The two share a serial number. A marker whose annotation is never used is reported.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ndpipe.frontend.builtins import CHANNEL_FENCE, CHANNEL_READ, CHANNEL_WRITE, COMPUTE_ID
from ndpipe.options import LARGEST_CACHE

PRELUDE_NAME = "<ndpipe>"
ANNOTATION = "ndpipe:"
MARKER = "__ndpipe_marker_"
NUMBERS = "__ndpipe_numbers"
"""Stays unexpanded, and so shows in clang's error, if an attribute lacks its brackets."""
HANDLE = "__ndpipe_handle_"
SAMPLE = "__ndpipe_sample_"
"""Prefixes of the two variables that stand for a channel."""
NOT_A_VALUE = "__ndpipe_not_a_value"
HINT = "__ndpipe_loop_hint"
CACHE_HINT = "__ndpipe_cache_hint"
"""Takes a pointer, and the bytes of cache that its buffer should have."""
IN_LOCAL = "__ndpipe_in_local"
PIPE = "__ndpipe_pipe"
"""The struct that a kernel's pipe argument points at."""

Subject = Literal["kernel", "argument", "buffer", "variable", "channel", "loop"]


class Rule(NamedTuple):
    subject: Subject
    counts: tuple[int, ...] = (1,)
    """How many numbers it may take."""
    least: int = 1
    power_of_two: bool = False
    most: int | None = None


_NO_NUMBERS = (0,)
RULES = {
    "num_simd_work_items": Rule("kernel"),
    "num_compute_units": Rule("kernel", (1, 2, 3)),
    "max_work_group_size": Rule("kernel", (1, 3)),
    "max_global_work_dim": Rule("kernel", least=0),
    "uses_global_work_offset": Rule("kernel", least=0),
    "ndpipe_groups_in_flight": Rule("kernel"),
    "task": Rule("kernel", _NO_NUMBERS),
    "autorun": Rule("kernel", _NO_NUMBERS),
    "local_mem_size": Rule("argument"),
    "ndpipe_cache": Rule("buffer", least=0, most=LARGEST_CACHE),
    "register": Rule("variable", _NO_NUMBERS),
    "memory": Rule("variable", _NO_NUMBERS),
    "singlepump": Rule("variable", _NO_NUMBERS),
    "doublepump": Rule("variable", _NO_NUMBERS),
    "numbanks": Rule("variable", power_of_two=True),
    "bankwidth": Rule("variable", power_of_two=True),
    "bank_bits": Rule("variable", tuple(range(1, 33)), least=0),
    "private_copies": Rule("variable", least=0),
    "max_replicates": Rule("variable"),
    "numreadports": Rule("variable"),
    "numwriteports": Rule("variable"),
    "depth": Rule("channel", least=0),
}
LOOP_PRAGMAS = {
    "ivdep": Rule("loop", (0, 1)),
    "ii": Rule("loop"),
    "loop_coalesce": Rule("loop", (0, 1)),
    "max_concurrency": Rule("loop", least=0),
    "max_interleaving": Rule("loop", least=0),
    "speculated_iterations": Rule("loop", least=0),
    "disable_loop_pipelining": Rule("loop", _NO_NUMBERS),
    "nofusion": Rule("loop", _NO_NUMBERS),
}
_OTHER_SPELLINGS = {
    "max_workgroup_size": "max_work_group_size",
    "xcl_max_work_group_size": "max_work_group_size",
    "xcl_reqd_pipe_depth": "depth",
}
_SUBJECTS: dict[Subject, str] = {
    "kernel": "a kernel",
    "argument": "a kernel's __local pointer argument",
    "buffer": "a kernel's __global or __constant pointer argument",
    "variable": "the declaration of a __local or private variable that a kernel uses",
    "channel": "a channel",
}

# clang knows these, and would take them in silence.
_DROPPED = {
    "noinline": "every call is inlined in hardware",
    "optnone": "hardware is always built from optimised code",
    "vec_type_hint": "only num_simd_work_items widens a kernel",
    "work_group_size_hint": "only reqd_work_group_size and max_work_group_size size the hardware",
    "intel_reqd_sub_group_size": "ndpipe has no sub-groups",
}
_REASONS = {
    **_DROPPED,
    **{name: f"write it as `#pragma {name}` before a loop" for name in LOOP_PRAGMAS},
    "io": "it applies only to a channel",
    "omp": "OpenMP has no meaning in a kernel",
}
_FOR_XILINX = {
    "xcl_pipeline_loop": "every loop runs as fast as it can, and `#pragma ii N` asks for a rate",
    "xcl_array_partition": "arrays are banked to suit their accesses, or by numbanks(N)",
    "xcl_array_reshape": "arrays are widened to suit their accesses, or by bankwidth(BYTES)",
    "xcl_dataflow": "for stages that run side by side, join kernels with channels",
    "xcl_dependence": "only a variable's promise for all directions is taken, as `#pragma ivdep`",
}
# clang claims every extension for SPIR. Portable code tests these, and must take its other path.
_ABSENT = (
    *("__IMAGE_SUPPORT__", "cl_khr_3d_image_writes", "cl_khr_depth_images"),
    *("cl_khr_gl_msaa_sharing", "cl_amd_media_ops", "cl_amd_media_ops2"),
    *(f"cl_intel_subgroups{suffix}" for suffix in ("", "_char", "_short", "_long")),
    *("cl_intel_subgroup_buffer_prefetch", "cl_intel_subgroup_local_block_io"),
    *("cl_intel_bfloat16_conversions", "cl_intel_device_side_avc_motion_estimation"),
)
_LONGEST_LIST = 16
# Each access gets the load-store unit that suits its addresses, whichever of these it is.
_LOADS_AND_STORES = (
    *(f"#define __{unit}_load(p) ((void)0, *(p))" for unit in ("pipelined", "prefetching")),
    "#define __burst_coalesced_load(p) ((void)0, *(p))",
    "#define __burst_coalesced_cached_load(p, bytes) ({ enum { __ndpipe_bytes = (bytes) }; "
    f"__auto_type __ndpipe_at = (p); {CACHE_HINT}(__ndpipe_bytes, __ndpipe_at); *__ndpipe_at; }})",
    "#define __pipelined_store(p, ...) ((void)(*(p) = (__VA_ARGS__)))",
    "#define __burst_coalesced_store __pipelined_store",
)


def why_ignored(name: str) -> str:
    """Why an attribute or a pragma that had no effect had none."""
    if rule := RULES.get(name):
        return f"it applies only to {_SUBJECTS[rule.subject]}"
    if name.startswith("xcl_") or name == "HLS":
        return "; ".join(filter(None, ["it is meant for Xilinx's compiler", _FOR_XILINX.get(name)]))
    return _REASONS.get(name, "ndpipe does not know it")


def prelude() -> str:
    """The header that clang reads before the user's file."""
    lines = [
        f'#line 1 "{PRELUDE_NAME}"',
        f"int {CHANNEL_READ}(__constant void *, __private void *, int, int);",
        f"int {CHANNEL_WRITE}(__constant void *, __private void *, int, int);",
        f"unsigned {COMPUTE_ID}(unsigned) __attribute__((const));",
        f"void {HINT}(int, long, ...);",
        f"#define get_compute_id(dimension) ((size_t){COMPUTE_ID}(dimension))",
        f"#define CLK_CHANNEL_MEM_FENCE {CHANNEL_FENCE}",
        "#define cl_intel_channels 1",
        "#define cl_altera_channels 1",
        "#define cl_intel_arbitrary_precision_integers 1",
        f"struct {PIPE};",
        f"__local void *{IN_LOCAL}(__constant void *);",
        f"void {CACHE_HINT}(int, ...);",
        *_LOADS_AND_STORES,
        "#define __fpga_reg(...) (__VA_ARGS__)",
        "#ifndef __OPENCL_VERSION__",
        "#define __OPENCL_VERSION__ 120",
        "#endif",
        *(f"#undef {macro}" for macro in _ABSENT),
        "#define __attribute__(list) __attribute__((__ndpipe_list(list)))",
        "#define __attribute(list) __attribute((__ndpipe_list(list)))",
        "#define __ndpipe_list(list) __ndpipe_items list",
        "#define __ndpipe_items(...) __ndpipe_from0(__VA_ARGS__)",
        # An attribute is ours if pasting it onto a prefix gives a macro, which adds a comma and
        # so moves another handler into second place.
        "#define __ndpipe_item(a) __ndpipe_pick(__ndpipe_is_##a, __ndpipe_keep, ~)(a, __COUNTER__)",
        "#define __ndpipe_pick(...) __ndpipe_second(__VA_ARGS__)",
        "#define __ndpipe_second(first, second, ...) second",
        "#define __ndpipe_keep(a, serial) a",
        f"#define {NUMBERS}(...) 0 __VA_OPT__(, __VA_ARGS__)",
    ]
    for n in range(_LONGEST_LIST):
        rest = f"__VA_OPT__(, __ndpipe_from{n + 1}(__VA_ARGS__))"
        lines.append(f"#define __ndpipe_from{n}(a, ...) __ndpipe_item(a) {rest}")
    lines.append(f"#define __ndpipe_from{_LONGEST_LIST}(...) __VA_ARGS__")
    lines.append(f"#define __ndpipe_marker(name, serial) {MARKER}##name##serial")
    for spelling in (*RULES, *_OTHER_SPELLINGS, *_DROPPED):
        name = _OTHER_SPELLINGS.get(spelling, spelling)
        lines += _macros(name, spelling) + _macros(name, f"__{spelling}__")
    return "\n".join(lines) + "\n"


def attribute(name: str, numbers: Sequence[str], serial: int) -> str:
    """One of ours, as the macros would have left it."""
    arguments = ", ".join([f'"{ANNOTATION}{name}:"', str(serial), *numbers])
    return f"__attribute__((annotate({arguments}), {MARKER}{name}_{serial}))"


def _macros(name: str, spelling: str) -> list[str]:
    """The annotation's text is the name, then the attribute as it was written."""
    handler = f"__ndpipe_do_{spelling}"
    marker = f"__ndpipe_marker({name}_, serial)"
    lines = [f"#define __ndpipe_is_{spelling} ~, {handler},"]
    if name in _DROPPED:
        kept = "a, " * (name == "work_group_size_hint")  # a host program may ask for it
        return [*lines, f"#define {handler}(a, serial) {kept}{marker}"]
    numbers = ""
    if RULES[name].counts != _NO_NUMBERS:
        lines.append(f"#define __ndpipe_after_{spelling} {NUMBERS}")
        numbers = " + __ndpipe_after_##a"
    annotation = f'annotate("{ANNOTATION}{name}:" #a, serial{numbers})'
    return [*lines, f"#define {handler}(a, serial) {annotation}, {marker}"]
