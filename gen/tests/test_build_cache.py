"""The build cache: making each entry once, eviction, and the digest of ndpipe's own code."""

import os
import subprocess
import sys
import time

import pytest

from ndpipe import cache, files
from ndpipe.errors import Error

pytestmark = pytest.mark.usefixtures("own_cache")


def writing(text):
    return lambda folder: (folder / "result").write_text(text)


def test_an_entry_is_made_once_for_each_kind_and_key():
    requests = [("a", ["x", "yz"]), ("a", [b"x", "yz"]), ("a", ["xy", "z"]), ("b", ["x", "yz"])]
    entries = [cache.cached(*request, writing(str(n))) for n, request in enumerate(requests)]
    assert [(entry / "result").read_text() for entry in entries] == ["0", "0", "2", "3"]


def test_an_interrupted_entry_is_not_kept():
    def interrupted(folder):
        (folder / "part").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("a", ["k"], interrupted)
    assert [file.name for file in cache.cached("a", ["k"], writing("")).glob("[!.]*")] == ["result"]


MAKER = """
import os, sys, time
from ndpipe import cache

def make(folder):
    (folder / sys.argv[1]).touch()
    print("made", flush=True)
    if sys.argv[1] == "dies":
        os._exit(1)
    time.sleep(0.5)

print(*(file.name for file in cache.cached("a", ["k"], make).glob("[!.]*")))
"""


def test_after_a_crash_one_of_two_processes_makes_the_entry():
    def start(name):
        command = [sys.executable, "-c", MAKER, name]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    assert start("dies").communicate()[0] == "made\n"
    racers = [start("whole"), start("whole")]
    assert sorted(racer.communicate()[0] for racer in racers) == ["made\nwhole\n", "whole\n"]


def test_an_unusable_cache_names_the_setting(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(Error, match="Set NDPIPE_CACHE"):
        cache.cached("a", ["k"], writing(""))


def age(path, hours):
    os.utime(path, (time.time() - 3600 * hours,) * 2)


def entry(name, hours=0):
    """A megabyte that was last used so long ago."""
    folder = cache.cached("a", [name], writing("x" * 10**6))
    age(folder, hours)
    return folder


def evict_down_to(monkeypatch, megabytes):
    """Sets the limit, and makes a new entry when eviction is due."""
    monkeypatch.setenv("NDPIPE_CACHE_GB", str(megabytes / 1000))
    age(cache.directory() / ".swept", 1)
    cache.cached("b", [os.urandom(8)], writing(""))


def test_the_least_recently_used_entries_go_until_the_rest_fit(monkeypatch):
    entries = [entry(name, hours) for name, hours in zip("wxyz", (9, 3, 4, 2), strict=True)]
    evict_down_to(monkeypatch, 4.5)
    assert all(folder.exists() for folder in entries)
    assert cache.cached("a", ["w"], None) == entries[0]
    evict_down_to(monkeypatch, 2.5)
    assert [folder.exists() for folder in entries] == [True, False, False, True]
    assert not list(entries[1].parent.glob(f"{entries[1].name}*"))
    assert (entry("x") / "result").stat().st_size == 10**6


def test_what_may_be_in_use_is_never_evicted(monkeypatch):
    recent, locked, old = entry("x", 0.9), entry("y", 5), entry("z", 2)

    def slow(draft):
        age(draft, 5)
        evict_down_to(monkeypatch, 0)
        (draft / "result").touch()

    with cache._lock(locked):
        assert (cache.cached("a", ["slow"], slow) / "result").exists()
    assert [folder.exists() for folder in (recent, locked, old)] == [True, True, False]


def test_eviction_takes_abandoned_drafts_but_nothing_foreign(monkeypatch):
    kind = entry("x").parent
    folders = [kind / f"{'0' * 32}.12ab.draft", kind / "notes", kind.parent / "other" / ("0" * 32)]
    for folder in folders:
        folder.mkdir(parents=True)
        age(folder, 5)
    evict_down_to(monkeypatch, 100)
    assert not folders[0].exists()
    evict_down_to(monkeypatch, 0)
    assert folders[1].exists() and folders[2].exists()


@pytest.mark.parametrize("setting", ["lots", "-1", "nan"])
def test_a_bad_limit_is_refused(monkeypatch, setting):
    monkeypatch.setenv("NDPIPE_CACHE_GB", setting)
    with pytest.raises(Error, match=f"NDPIPE_CACHE_GB must be a number .* not '{setting}'"):
        entry("x")


def test_source_that_changes_under_a_process_gives_it_a_digest_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    files.write_all(tmp_path, {"hw/a.py": "a", "passes/b.py": "b"})
    changed = cache.code_digest.__wrapped__("hw")
    monkeypatch.setattr(cache, "_LOADED", time.time() + 100)
    steady = cache.code_digest.__wrapped__("hw")
    files.write_all(tmp_path, {"passes/b.py": "c"})
    assert changed != steady == cache.code_digest.__wrapped__("hw")


def test_the_code_digest_follows_source_but_not_bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "cache.py"))
    digests = []
    for name in ["sim/harness.cpp", "__pycache__/cache.pyc", "sim/harness.cpp"]:
        files.write_all(tmp_path, {name: str(len(digests))})
        digests.append(cache.code_digest.__wrapped__())
    assert digests[0] == digests[1] != digests[2]
