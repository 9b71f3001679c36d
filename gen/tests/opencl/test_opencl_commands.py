"""`ndpipe exec` and `icd`, the stand-ins for Intel's programs, and the example hosts."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from opencl_rig import EXAMPLES, compiled, execute

import ndpipe
from ndpipe.cli import main

SAXPY = EXAMPLES / "saxpy.cl"
RIGHT = "4096 of 4096 results are right"


@pytest.fixture(scope="module")
def saxpy(tmp_path_factory):
    return compiled(EXAMPLES / "hosts/saxpy.c", tmp_path_factory.mktemp("saxpy"))


def test_the_c_example_runs_an_aocx_in_hardware_time(saxpy, tmp_path):
    steps = 'aoc -c "$0" -board=any && aoc saxpy.aoco -v -report -fmax=100 -o bin/k'
    assert not execute("--", "sh", "-c", steps, SAXPY, cwd=tmp_path).stderr
    assert ndpipe.load(tmp_path / "bin/k.aocx").clock_mhz == 100
    assert (tmp_path / "bin/k/reports/report.html").exists()
    ran = execute("--check", "--profile", "-o", "p", "--", saxpy, "bin/k.aocx", cwd=tmp_path)
    cycles = json.loads((tmp_path / "p/saxpy/profile.json").read_text())["cycles"]
    assert 4096 < cycles < 5000 and f"{RIGHT}, in {cycles / 100:.1f} us" in ran.stdout


def test_a_program_that_ends_while_its_profile_is_written_still_gets_it(tmp_path):
    (tmp_path / "hasty.c").write_text(
        """#include <CL/opencl.h>
        #include <unistd.h>
        int main(void) {
            const char *text = "kernel void k(global float *a) { *a = sin(*a) / exp(*a); }";
            cl_context context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, 0, 0, 0);
            cl_device_id device;
            clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
            cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
            cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
            clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
            cl_kernel kernel = clCreateKernel(program, "k", NULL);
            cl_mem a = clCreateBuffer(context, 0, 4, NULL, NULL);
            clSetKernelArg(kernel, 0, sizeof a, &a);
            clEnqueueTask(queue, kernel, 0, NULL, NULL);
            clFinish(queue);
            clReleaseKernel(kernel);
            clReleaseProgram(program);
            return usleep(50000);
        }"""
    )
    ran = execute("--profile", "--", compiled("hasty.c", tmp_path), cwd=tmp_path)
    assert "profile of k" in ran.stderr and (tmp_path / "out/k/report.html").exists()


@pytest.mark.parametrize("engine", ["model", pytest.param("verilator", marks=pytest.mark.slow)])
def test_the_pyopencl_example_runs(engine):
    ran = execute("--engine", engine, "--", sys.executable, EXAMPLES / "hosts/dot.py")
    assert f"the dot product is {sum(n % 100 * (n % 7) for n in range(4096))}," in ran.stdout


def test_the_emulator_s_habits_choose_the_model(saxpy, tmp_path):
    nothing_to_simulate_with = {"NDPIPE_MAX_CYCLES": "1"}
    steps = 'aoc -march=emulator "$0" && "$1" saxpy.aocx'
    steps += ' && CL_CONTEXT_EMULATOR_DEVICE_INTELFPGA=1 "$1" "$0"'
    ran = execute("--", "sh", "-c", steps, SAXPY, saxpy, cwd=tmp_path, env=nothing_to_simulate_with)
    assert ran.stdout.count(RIGHT) == 2
    assert [file.name for file in tmp_path.iterdir()] == ["saxpy.aocx"]


def test_an_aocx_of_intel_s_is_to_be_rebuilt(saxpy, tmp_path):
    (tmp_path / "old.aocx").write_bytes(b"\x7fELF\x01\x01\x01" + bytes(100))
    ran = execute("--", saxpy, tmp_path / "old.aocx", status=1)
    assert "Rebuild it from its OpenCL C source" in ran.stderr and "error -42" in ran.stderr


def test_the_icd_file_serves_a_program_that_is_set_up_for_another_python(saxpy, capsys):
    assert main(["icd"]) == 0
    variables = {"OCL_ICD_VENDORS": capsys.readouterr().out.strip(), "NDPIPE_ENGINE": "model"}
    variables |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": "/nowhere"}
    ran = subprocess.run([saxpy, SAXPY], env=os.environ | variables, capture_output=True, text=True)
    assert RIGHT in ran.stdout, ran.stderr


def test_install_registers_the_library(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENCL_VENDOR_PATH", str(tmp_path))
    assert main(["icd", "install"]) == 0
    assert Path((tmp_path / "ndpipe.icd").read_text().strip()).read_bytes().startswith(b"\x7fELF")


def test_exec_passes_on_arguments_streams_and_status():
    script = 'echo "$1 $2"; aocl diagnose >&2; exit 7'
    options = ("--options", "--device=LFE5U-25F", "--engine=model")
    ran = execute(*options, "--", "sh", "-c", script, "sh", "--options", "--", status=7)
    assert ran.stdout == "--options --\n"
    assert re.search(r"LFE5U-25F \(model\)\s+DIAGNOSTIC_PASSED", ran.stderr)
    assert "cannot run no-such-program" in execute("--", "no-such-program", status=127).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the program"),
        (["--engine", "verilater", "--", "false"], "did you mean 'verilator'"),
        (["--options", "--bus-bits=7", "--", "false"], "--bus-bits must be one of"),
        (["--options", '-D"', "--", "false"], "cannot read the build options"),
        (["--engine", "model", "--profile", "--", "false"], "no clock to profile"),
    ],
)
def test_bad_options_are_refused_before_the_program_runs(words, message, capsys, monkeypatch):
    monkeypatch.setattr(os, "execvpe", None)
    assert main(["exec", *words]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_host_for_the_first_cpp_bindings_and_intel_s_header_builds(tmp_path):
    (tmp_path / "old.cpp").write_text(
        """#define __CL_ENABLE_EXCEPTIONS
        #include <CL/cl.hpp>
        #include <cstring>
        int main() {
            const char *text = "kernel void k(global int *a) { *a = 5; }";
            cl::Context context(CL_DEVICE_TYPE_ACCELERATOR);
            cl::Program program(context, cl::Program::Sources(1, {text, strlen(text)}));
            program.build();
            cl::CommandQueue queue(context);
            cl::Buffer buffer(context, CL_MEM_READ_WRITE | CL_CHANNEL_2_INTELFPGA, 4);
            cl::make_kernel<cl::Buffer>(program, "k")(cl::EnqueueArgs(queue, 1), buffer);
            int value;
            queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 4, &value);
            return value;
        }"""
    )
    execute("--engine", "model", "--", compiled("old.cpp", tmp_path, "c++"), status=5)


@pytest.mark.slow
def test_the_c_example_runs_on_a_simulated_board(saxpy):
    assert RIGHT in execute("--engine=soc", "--options=--board=ulx3s", "--", saxpy, SAXPY).stdout
