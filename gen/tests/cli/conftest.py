"""Runs command lines in this process, in a folder with a few sources."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from watching import contents

from ndpipe import compiler
from ndpipe.cli import main

SOURCES = {
    "one.cl": """
__kernel void axpy(float a, __global const float *x, __global float *y) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}
""",
    "many.cl": """
typedef struct { int count; float weight; } Pair;
__kernel void fill(__global int *out, int value) { out[get_global_id(0)] = value; }
__kernel void add(__global const int *in, __global int *sum) {
    sum[get_global_id(0)] += in[get_global_id(0)];
}
__kernel void spin(__global volatile int *flag) { while (!*flag) {} }
__kernel void floats(__global float *data) { data[0] *= 1.0f; }
__kernel void bytes(__global char *data) { data[0] += 0; }
__kernel void points(__global int3 *data, int3 step) { data[get_global_id(0)] += step; }
__kernel void pairs(__global Pair *data, Pair first) { data[0] = first; }
__kernel void is_null(__global int *out, __global const int *maybe) { out[0] = maybe == 0; }
__kernel void mirror(__global int *data, __local int *room) {
    room[get_local_id(0)] = data[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    data[get_global_id(0)] = room[get_local_size(0) - 1 - get_local_id(0)];
}
""",
    "broken.cl": "__kernel void axpy(__global float *y) {\n    y[0] = 1.0f\n}\n",
}


@pytest.fixture(scope="session")
def compile_once():
    """Most command lines name the same few sources, so each is compiled only once."""
    compile_source = compiler.compile_source
    known = {}

    def remembered(source, options):
        if str(source) not in SOURCES:
            return compile_source(source, options)
        key = str(source), repr(options)
        if key not in known:
            known[key] = compile_source(source, options)
        return known[key]

    return remembered


@pytest.fixture
def ndpipe(tmp_path, monkeypatch, capsys, compile_once):
    """Runs a command line in a folder that holds SOURCES. A bug in ndpipe fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NDPIPE_TRACEBACK", "1")
    monkeypatch.setattr(compiler, "compile_source", compile_once)
    for name, text in SOURCES.items():
        Path(name).write_text(text)

    def run(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def snapshot(tmp_path):
    """Gives the content of every file in the test's folder."""
    return lambda: contents(tmp_path)
