import numpy as np
import pyopencl as cl
import pytest
from hosted_rig import filled, kernels, read, refused

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def result(queue, kernel):
    out = filled(queue.context, np.zeros(1, np.int32))
    kernel(queue, (1,), None, out)
    return read(queue, out)[0]


def test_a_failed_build_logs_its_line(context):
    with refused("BUILD_PROGRAM_FAILURE") as caught:
        kernels(context, "kernel void k(global int *a) {\n  *a = missing;\n}")
    assert "program.cl:2:8: error: use of undeclared identifier 'missing'" in str(caught.value)
    with refused("INVALID_BUILD_OPTIONS"):
        kernels(context, "kernel void k() {}", ["--no-such-thing"])


def test_headers_are_found_from_where_the_program_is_now(context, queue, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/a.h").write_text("#define A 1")
    (tmp_path / "b.h").write_bytes(b"// caf\xe9\r\n#define B 20\r\n")
    source = '#include <a.h>\n#include "b.h"\nkernel void k(global int *o) { *o = A + B + C; }'
    (kernel,) = kernels(context, source, ['-I "my headers"', '-D C="100 * 3"']).values()
    (tmp_path / "b.h").unlink()
    assert result(queue, kernel) == 321


def test_a_binary_needs_no_source(context, queue):
    built = cl.Program(context, "kernel void k(global int *o) { *o = N; }").build(["-DN=6"])
    loaded = cl.Program(context, context.devices, built.binaries).build()
    assert result(queue, loaded.k) == 6
    for damaged in (built.binaries[0][:-40], b"ndpipe objects\n{}", b"x"):
        with refused("INVALID_BINARY"):
            cl.Program(context, context.devices, [damaged])


def test_linked_units_keep_their_own_macros_and_static_names(context, queue):
    header = [("f.h", cl.Program(context, "int f(void);"))]
    start = '#include "f.h"\nstatic int own(void) { return N; }\n'
    callee = cl.Program(context, start + "int f(void) { return own(); }")
    caller = cl.Program(context, start + "kernel void k(global int *o) { *o = f() + own(); }")
    callee.compile(["-DN=40"], headers=header)
    caller.compile(["-DN=2"], headers=header)
    library = cl.link_program(context, [callee], ["-create-library"])
    stored = cl.Program(context, context.devices, library.binaries)
    assert result(queue, cl.link_program(context, [stored, caller]).k) == 42
    with refused("LINK_PROGRAM_FAILURE"):
        cl.link_program(context, [caller])


def test_a_header_s_name_cannot_lead_out_of_its_folder(context):
    with refused("COMPILE_PROGRAM_FAILURE"):
        cl.Program(context, "").compile(headers=[("../../f.h", cl.Program(context, "int f();"))])


def test_a_kernel_with_an_image_does_not_stop_the_others(context, queue):
    both = kernels(
        context,
        """kernel void i(read_only image2d_t m, sampler_t s, global float4 *o) {
            *o = read_imagef(m, s, (int2)(0, 0));
        }
        kernel void k(global int *o) { *o = 3; }""",
    )
    assert result(queue, both["k"]) == 3
    with refused("INVALID_MEM_OBJECT"):
        both["i"].set_arg(0, filled(context, np.zeros(1)))
