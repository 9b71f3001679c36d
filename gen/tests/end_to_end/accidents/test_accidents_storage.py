"""A damaged cache, a full disk, Ctrl-C and a second writer leave nothing half done."""

import errno
import os
import resource
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build
from watching import contents

import ndpipe
from ndpipe import cache, files


def garble(file):
    data = bytearray(file.read_bytes() or b"\0")
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


FILE_DAMAGE = {
    "truncated": lambda file: os.truncate(file, file.stat().st_size // 2),
    "missing": Path.unlink,
    "garbled": garble,
}
DAMAGE = {
    **FILE_DAMAGE,
    "not executable": lambda file: file.chmod(0o644),
    "seal garbled": lambda file: garble(file.with_name(".seal")),
    "emptied": lambda file: [other.unlink() for other in file.parent.iterdir()],
    "no folder": lambda file: (shutil.rmtree(file.parent), file.parent.touch()),
}


@contextmanager
def room_for(size):
    """Python ignores SIGXFSZ, so a longer write fails much as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def make_program(folder):
    (folder / "program").write_text("whole" * 1000)
    (folder / "program").chmod(0o755)


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_made_again(damage):
    DAMAGE[damage](cache.cached("a", ["k"], make_program) / "program")
    entry = cache.cached("a", ["k"], make_program)
    assert (entry / "program").read_text() == "whole" * 1000
    assert os.access(entry / "program", os.X_OK)
    assert cache.cached("a", ["k"], None) == entry
    assert not list(entry.parent.glob("*.draft"))


@pytest.mark.usefixtures("own_cache")
def test_a_damaged_entry_is_not_served_when_there_is_no_room_to_mend_it(monkeypatch):
    garble(cache.cached("a", ["k"], make_program) / "program")

    def no_room(entry):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(cache, "_lock", no_room)
    with pytest.raises(ndpipe.Error, match="No space left"):
        cache.cached("a", ["k"], make_program)


@pytest.mark.usefixtures("own_cache")
def test_a_full_disk_leaves_no_entry():
    with pytest.raises(ndpipe.Error, match="that has room"), room_for(100):
        cache.cached("a", ["k"], make_program)
    assert not any(contents(cache.directory()).values())
    assert (cache.cached("a", ["k"], make_program) / "program").stat().st_size == 5000


def test_a_full_disk_leaves_the_earlier_output(tmp_path):
    files.write_all(tmp_path, {"a": "old", "b": "old"})
    with pytest.raises(ndpipe.Error, match=r"cannot write .*b: File too large"), room_for(100):
        files.write_all(tmp_path, {"a": "new", "b": "new" * 100})
    assert contents(tmp_path) == {"a": b"old", "b": b"old"}


def between_renames(monkeypatch, action):
    replace = Path.replace

    def first(source, target):
        monkeypatch.setattr(Path, "replace", replace)
        replace(source, target)
        action()

    monkeypatch.setattr(Path, "replace", first)


def test_ctrl_c_among_the_renames_leaves_one_set_of_files(tmp_path, monkeypatch):
    def press():
        raise KeyboardInterrupt

    files.write_all(tmp_path, {"a": "old", "b": "old"})
    between_renames(monkeypatch, press)
    with pytest.raises(KeyboardInterrupt):
        files.write_all(tmp_path, {"a": "new", "b": "new"})
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


def test_two_writers_leave_one_set_of_files(tmp_path, monkeypatch):
    rival = threading.Thread(target=files.write_all, args=(tmp_path, {"a": "2", "b": "2"}))
    between_renames(monkeypatch, lambda: (rival.start(), rival.join(0.2)))
    files.write_all(tmp_path, {"a": "1", "b": "1"})
    rival.join()
    assert contents(tmp_path) == {"a": b"2", "b": b"2"}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["verilator", "icarus"])
@pytest.mark.parametrize("missing", [0.9, 0.001], ids=["in the run", "at the close"])
def test_waves_that_do_not_fit_are_an_error_and_leave_no_file(tmp_path, engine, missing):
    design, waves = build(EXAMPLES / "saxpy.cl"), tmp_path / "waves.vcd"
    launch = ndpipe.Launch("saxpy", [0.0, *np.ones((2, 256), np.float32)], global_size=(256,))
    design.run(launch, engine=engine, waves=waves)
    room = int(waves.stat().st_size * (1 - missing))
    device = design.open(engine=engine, waves=waves)
    handle = device.start(launch)  # the simulator is built and has started, without the limit
    with pytest.raises(ndpipe.Error, match=r"cannot write .*waves.vcd"), room_for(room), device:
        handle.wait()
    assert not waves.exists()


@pytest.mark.slow
def test_twin_commands_with_odd_names_mend_every_kind_of_entry(tmp_path):
    odd = "a b'c\"d $(touch hit) `touch hit`;touch hit"
    # clang cannot include a file by a path that has a double quote, and its prelude is in TMPDIR.
    folder, temporary = tmp_path / odd, tmp_path / odd.replace('"', "")
    folder.mkdir()
    temporary.mkdir()
    source, out, store = folder / f"{odd}.cl", folder / "out", folder / "cache"
    source.write_text("kernel void k(global int *a, int b) { *a = rhadd(b, 4); }")
    environment = {**os.environ, "NDPIPE_CACHE": str(store), "TMPDIR": str(temporary)}
    engines = [["run", "a=0,", "b=9", "--engine", engine] for engine in ("icarus", "verilator")]

    def everything():
        for verb, *rest in [["synth"], *engines]:
            command = [sys.executable, "-m", "ndpipe", verb, source, *rest, "-o", out]
            twins = [subprocess.Popen(command, env=environment, cwd=folder) for _ in range(2)]
            assert [twin.wait() for twin in twins] == [0, 0]
            assert verb == "synth" or np.load(out / "k/a.npy").tolist() == [7]
        return contents(out)

    first = everything()
    seals = sorted(store.glob("*/*/.seal"))
    kinds = {"verilog", "blocks", "area", "synth", "icarus", "verilator", "verilator-runtime"}
    assert {seal.parts[-3] for seal in seals} >= kinds
    for number, seal in enumerate(seals):
        largest = max(seal.parent.glob("[!.]*"), key=lambda file: file.stat().st_size)
        [*FILE_DAMAGE.values()][number % len(FILE_DAMAGE)](largest)
    shutil.rmtree(out)
    assert everything() == first
    assert not [*tmp_path.rglob("hit"), *store.glob("*/*.draft"), *temporary.iterdir()]
