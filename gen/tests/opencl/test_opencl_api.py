"""The calls of the platform: their prototypes, and their behaviour on the model."""

import sys
from pathlib import Path

import pytest
from opencl_rig import execute

from ndpipe import tools
from ndpipe.opencl.api import TABLE

HOSTED = Path(__file__).with_name("hosted")
MATCHING = """
#include <CL/cl_icd.h>
#include <initializer_list>
// A call that creates needs every parameter, since errcode_ret is the last.
template <class Result, class... Parameters>
constexpr bool fits(Result (*cl_icd_dispatch::*)(Parameters...), bool creates,
                    std::initializer_list<int> ours) {
    const int theirs[] = {sizeof(Parameters)..., 0};
    unsigned n = 0;
    for (int size : ours) if (size != theirs[n++] && size) return false;
    return sizeof(Result) == (creates ? 8 : 4) && (!creates || n + 1 == sizeof...(Parameters));
}
"""


def test_the_table_agrees_with_the_prototypes_of_khronos():
    lines = [MATCHING]
    for call in TABLE:
        # Each parameter has a register or a stack slot of its own, so an ignored one has no size.
        kinds = ("" if "ignored" in name else kind for name, kind in call.parameters.items())
        sizes = ", ".join(f"sizeof({kind})" if kind else "0" for kind in kinds)
        fits = f"fits(&cl_icd_dispatch::{call.name}, {int(call.creates)}, {{{sizes}}})"
        lines.append(f'static_assert({fits}, "{call.name}");')
    includes = [f"-I{folder}" for folder in tools.opencl().includes]
    tools.run("c++", "-fsyntax-only", "-xc++", *includes, "-", input="\n".join(lines))


@pytest.mark.parametrize("engine", ["model", pytest.param("verilator", marks=pytest.mark.slow)])
def test_pyopencl_programs_behave_as_the_specification_says(engine):
    checks = sorted(HOSTED.glob("check_*.py"))
    pytest_ = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *checks)
    check = ["--check"] * (engine != "model")
    assert (
        " passed"
        in execute("--engine", engine, *check, "--patience=2", "--", *pytest_, timeout=3000).stdout
    )
