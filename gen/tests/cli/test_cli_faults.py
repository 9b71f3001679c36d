"""Bad input gets a clear message and its status, and changes no file."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ndpipe_model import Model

ONE = "run one.cl --engine model"
MANY = "run many.cl --engine model --launch"
GOOD = "a=1 x=zeros:8 y=zeros:8"

FAULTS = [
    ("build broken.cl", "broken.cl:2:16: error: expected ';'"),
    ("run broken.cl y=zeros:1", "y[0] = 1.0f"),
    ("synth broken.cl", "broken.cl:2:16: error:"),
    ("build absent.cl", "absent.cl"),
    ("run absent.cl", "absent.cl"),
    ("build one.cl --kernel=axpi", "axpy"),
    (f"{ONE} --launch axpi {GOOD}", "no kernel named 'axpi'; did you mean 'axpy'?"),
    ("run many.cl", "say which to run with --launch KERNEL; choose from fill, add"),
    (f"{ONE} a=1", "no value is given for 'x' (float*), 'y' (float*)"),
    (f"{ONE} {GOOD} z=1", "axpy has no argument named 'z'; choose from a, x, y"),
    (f"{ONE} {GOOD} --global 8 --local 3", "local size 3 does not divide the global size 8"),
    (f"run one.cl {GOOD} --then {GOOD} --global 8 --local 3", "does not divide"),
    (f"{ONE} {GOOD} --global 4294967296", "does not fit in 32 bits"),
    (f"{ONE} {GOOD} --global 9", "one.cl:4:"),
    (f"{ONE} {GOOD} --then {GOOD} --global 9", "one.cl:4:"),
    (f"{MANY} spin flag=0, --max-steps 1000", "still running after 1,000 steps"),
    (f"{ONE} a=two x=1, y=1,", "'a' (float) needs a number or a file, and 'two' is neither"),
    (f"{ONE} a= x=1, y=1,", "needs a value after the ="),
    (f"{ONE} a=1,2 x=1, y=1,", "needs 1 number, not 2"),
    (f"{ONE} a=zeros:2 x=1, y=1,", "takes 4 bytes, but is given 8"),
    (f"{ONE} a=1e39 x=1, y=1,", "too large for float32"),
    (f"{MANY} fill out=1, value=2.5", "'value' (int) needs a whole number, not 2.5"),
    (f"{MANY} bytes data=1,200", "cannot hold 200: its range is -128 to 127"),
    (f"{MANY} floats data=3", "needs a buffer, not the number 3"),
    (f"{MANY} floats data=1,,2", "needs a number, not ''"),
    (f"{MANY} floats data=zeros:-1", "from 0 up in zeros:COUNT, not '-1'"),
    (f"{MANY} floats data=zeros:{10**30}", "not enough memory"),
    (f"{MANY} floats data=random:4:1", "random:COUNT:LOW:HIGH"),
    (f"{MANY} floats data=random:4:2:1", "LOW < HIGH"),
    (f"{MANY} floats data=random:4:0:inf", "finite"),
    (f"{MANY} bytes data=random:4:0:129", "-128 <= LOW < HIGH <= 128"),
    (f"{MANY} bytes data=random:4:0:1.5", "needs whole numbers"),
    (f"{MANY} floats data=local:4", "is not a __local pointer"),
    (f"{MANY} floats data=absent.npy", "cannot be read from absent.npy: No such file"),
    (f"{MANY} floats data=out", "cannot be read from out: Is a directory"),
    (f"{MANY} floats data=doubles.npy", "needs float32, but doubles.npy holds float64"),
    (f"{MANY} floats data=words.npy", "words.npy holds <U1"),
    (f"{MANY} floats data=cut.npy", "cut.npy, which is no .npy file of plain data"),
    (f"{MANY} floats data=empty.npy", "empty.npy, which is no .npy file of plain data"),
    (f"{MANY} floats data=all.npz", "cannot take the archive"),
    (f"{MANY} floats data=odd.bin", "has elements of 4 bytes, but odd.bin holds 5 bytes"),
    (f"{MANY} floats data=@floats.date", "did you mean '@floats.data'?"),
    (f"{MANY} add in=@add.sum sum=@add.in", "leads back to itself"),
    (f"{MANY} points data=1,2,3,4 step=1,2,3", "needs 3 numbers for each element"),
    (f"{MANY} pairs data=random:1 first=zeros:1", "needs a file or zeros:COUNT"),
    (f"{MANY} mirror data=1, room=4", "needs local:BYTES, not '4'"),
    (f"{MANY} mirror data=1, room=local:20000", "local_mem_size(20000)"),
    (f"{MANY} mirror data=1, room=local:4 --global 512 --local 512", "max_work_group_size(512)"),
    (f"{ONE} a=1 x=1, y=out/axpy/y.npy", "would overwrite the input out/axpy/y.npy"),
    (f"{ONE} a=1 x=link.npy y=1,", "would overwrite the input link.npy"),
    (f"run one.cl {GOOD} --waves one.cl", "would overwrite the input one.cl"),
    ("run one.cl a=1 x=link.npy y=1, -o new --waves link.npy", "would overwrite the input"),
    (f"{ONE} {GOOD} -o odd.bin", "cannot write odd.bin/axpy/y.npy"),
]

MISUSES = [
    ("", "COMMAND"),
    ("bild one.cl", "invalid choice: 'bild'"),
    ("build", "K.cl"),
    ("build one.cl --fast", "unrecognized arguments: --fast\nSee `ndpipe build --help`."),
    ("build one.cl a=1", "unrecognized arguments: a=1"),
    ("build one.cl --bus-bits=100", "must be one of 32, 64, 128, 256, 512"),
    ("build one.cl -D", "-D needs a value"),
    ("run one.cl --global 8x8", "one to three whole numbers"),
    ("run one.cl --global 1,1,1,1", "one to three whole numbers"),
    ("run one.cl --global 8 --global 4", "'--global' is given twice"),
    ("run one.cl a=1 a=2", "'a' is given twice"),
    ("run one.cl a=1 --launch axpy", "after `--launch axpy`"),
    (f"run one.cl {GOOD} --then", "--then must stand between two launches"),
    (f"run one.cl {GOOD} --engine cocotb-icaros", "did you mean 'cocotb-icarus'?"),
    (f"run one.cl {GOOD} --memory fast", "unknown memory 'fast'"),
    (f"run one.cl {GOOD} --seed -1", "the seed must be"),
    (f"run one.cl {GOOD} --max-cycles many", "--max-cycles"),
    (f"run one.cl {GOOD} --profile --engine model", "the model has no clock to profile"),
    ("synth one.cl --target ice40", "unknown target 'ice40'"),
    ("synth one.cl --place --target xilinx", "--place is only for ecp5"),
    ("tools remove", "invalid choice"),
]


@pytest.fixture
def earlier_output(ndpipe):
    Path("out/axpy").mkdir(parents=True)
    for name in ("one.v", "broken.v", "manifest.json", "report.json", "synth.json"):
        Path("out", name).write_text("earlier")
    np.save("out/axpy/y.npy", np.float32([42]))
    Path("link.npy").symlink_to("out/axpy/y.npy")
    np.save("doubles.npy", np.zeros(4))
    np.save("words.npy", np.array(["a"]))
    Path("cut.npy").write_bytes(Path("doubles.npy").read_bytes()[:-3])
    Path("empty.npy").touch()
    Path("odd.bin").write_bytes(bytes(5))


@pytest.mark.usefixtures("earlier_output")
@pytest.mark.parametrize(
    ("status", "line", "message"),
    [pytest.param(1, *fault, id=fault[0]) for fault in FAULTS]
    + [pytest.param(2, *misuse, id=misuse[0]) for misuse in MISUSES],
)
def test_a_bad_command_line_gets_its_message_and_changes_no_file(
    ndpipe, snapshot, status, line, message
):
    before = snapshot()
    done = ndpipe(line)
    assert message in done.err
    assert "error: " in done.err.splitlines()[0]
    assert done.status == status
    assert snapshot() == before


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("name", ["objects.npy", "pickle.npy"])
def test_a_file_is_never_unpickled(ndpipe, name):
    np.save("objects.npy", np.array([Trap()]), allow_pickle=True)
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    done = ndpipe(f"{MANY} floats data={name}")
    assert done.status == 1 and "no .npy file of plain data" in done.err
    assert not Path("unpickled").exists()


def test_one_buffer_that_cannot_be_saved_keeps_the_others_from_changing(ndpipe, snapshot):
    assert ndpipe(f"{MANY} fill out=zeros:1 value=1").status == 0
    Path("out/floats").write_text("in the way")
    before = snapshot()
    assert ndpipe(f"{MANY} fill out=zeros:1 value=2 --launch floats data=1,").status == 1
    assert snapshot() == before


def test_ctrl_c_ends_with_130_and_writes_nothing(ndpipe, monkeypatch, ctrl_c_is_heard):
    monkeypatch.setattr(Model, "wait", lambda *args: signal.raise_signal(signal.SIGINT))
    done = ndpipe(f"{ONE} {GOOD}")
    assert (done.status, done.err) == (130, "ndpipe: interrupted\n")
    assert not Path("out").exists()


def test_a_bug_gets_no_traceback_unless_asked(ndpipe, monkeypatch):
    monkeypatch.setattr(Model, "wait", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ndpipe(f"{ONE} {GOOD}")
    monkeypatch.delenv("NDPIPE_TRACEBACK")
    done = ndpipe(f"{ONE} {GOOD}")
    assert done.status == 1
    assert "unexpected ZeroDivisionError" in done.err and "NDPIPE_TRACEBACK=1" in done.err


@pytest.mark.usefixtures("ndpipe")
def test_a_real_process_prints_the_message_alone():
    command = [sys.executable, "-m", "ndpipe", "build", "broken.cl"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("broken.cl:2:16: error: ")
    assert "Traceback" not in done.stderr


def test_a_reader_that_has_gone_causes_no_message():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "ndpipe", "tools"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, "")
