"""The benchmark's stored results, and the page of the manual that shows them."""

import difflib
import importlib
import re
import shutil
import sys
from types import SimpleNamespace

import pytest
from kernel_rig import ROOT

BENCHMARK = ROOT / "benchmark"


@pytest.fixture
def bench(monkeypatch, tmp_path):
    """The benchmark, working on copies of the results and the page."""
    monkeypatch.syspath_prepend(BENCHMARK)
    run, results = importlib.import_module("run"), importlib.import_module("results")
    before = results.PAGE.read_text(encoding="utf-8")
    monkeypatch.setattr(results, "FOLDER", shutil.copytree(results.FOLDER, tmp_path / "results"))
    monkeypatch.setattr(results, "PAGE", shutil.copy(results.PAGE, tmp_path / "performance.md"))

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["run.py", *words])
        return run.main()

    def changes():
        after = results.PAGE.read_text(encoding="utf-8")
        lines = difflib.ndiff(before.splitlines(), after.splitlines())
        return [line for line in lines if line[0] in "+-"]

    yield SimpleNamespace(run=run, results=results, command=command, changes=changes)
    for script in BENCHMARK.glob("*.py"):
        sys.modules.pop(script.stem, None)


def test_the_page_shows_every_stored_table_as_it_is(bench):
    text = bench.results.PAGE.read_text(encoding="utf-8")
    assert text == bench.results.page(), "run ./dev bench --page"
    tables = [path.name for path in bench.results.FOLDER.iterdir()]
    assert tables and all(f"<!-- results/{name} -->\n\n| " in text for name in tables)


def test_the_page_is_written_from_the_results_alone(bench):
    page = bench.results.PAGE
    page.write_text(page.read_text("utf-8").replace("| core/saxpy |", "| edited |"), "utf-8")
    assert bench.changes()
    assert bench.command("--page") == 0
    assert bench.changes() == []
    page.write_text("Before\n\n<!-- results/scaling.csv -->\n\nAfter\n", "utf-8")
    assert re.fullmatch(r"Before\n\n<!--.*\n\n(\|.*\n){4}\nAfter\n", bench.results.page())


def test_a_record_changes_only_its_own_cells_and_a_new_row_goes_last(bench):
    (old,) = (row for row in bench.results.read("streams") if row[:2] == ["2", "1"])
    bench.results.record("streams", ["2", "1"], {"Offset 1": "1.0%"})
    bench.results.record("streams", ["5", "0"], {"Offset 15": "2.0%"})
    assert bench.changes() == [
        f"- | 2 | 1 | {old[2]} | {old[3]} | {old[4]} |",
        f"+ | 2 | 1 | {old[2]} | 1.0% | {old[4]} |",
        "+ | 5 | 0 |  |  | 2.0% |",
    ]
    assert bench.results.read("streams")[-1][:2] == ["5", "0"]


def test_a_run_records_only_when_asked_and_never_a_wrong_result(bench, monkeypatch):
    figures = {"memory/gather-small-ddr": [9, 8, 7, None], "memory/gather-large": [4, 3, 2, 1]}
    monkeypatch.setattr(bench.run.scaling, "measure", lambda name, seed: figures[name])
    assert bench.command("--scaling") == 1 and bench.changes() == []
    assert bench.command("--scaling", "--record") == 1
    assert bench.changes()[1:] == ["+ | memory/gather-large | 4.00 | 3.00 | 2.00 | 1.00 |"]


def test_each_table_has_the_columns_that_its_run_fills(bench, monkeypatch):
    run, results = bench.run, bench.results
    used = {"fmax_mhz": 99.0, "luts": 2000, "flip_flops": 100, "block_rams": 3, "dsps": 4}
    used["placement"] = {"seed": 2, "used": {"luts": 2150}}
    results.record("placed", ["new"], run.place.cells(used, {"luts": 2100, "flip_flops": 90}, 1))
    results.record("cycles", ["new"], run.cycles.cells(SimpleNamespace(limit=1000, target=2), 1500))
    monkeypatch.setattr(run.streams, "measure", lambda *args: [0.9, 0.8, 0.85])
    monkeypatch.setattr(run.growth, "measure", lambda *args: run.growth.Cost(1.0, 2 << 20))
    assert bench.command("--streams", "--record") == bench.command("--growth", "--record") == 0
    assert {
        "+ | new | 99.0 (seed 2) | 2,150 | 2,000 | 100 | 3 | 4 | +5.0% | -10.0% | 1.0 |",
        "+ | new | 1,500 | 1,000 | 1.500 | 2.00 |",
        "+ | 4 | 2 | 90.0% | 80.0% | 85.0% |",
        "+ | chain | 1.0, 1.0, 1.0 | 0.00 | 2, 2, 2 | 0.00 |",
    } <= set(bench.changes())


@pytest.mark.parametrize("words", ["--stress", "--seed=2", "--place --no-table", "--page"])
def test_a_run_that_would_not_match_the_page_cannot_record(bench, words, capsys):
    with pytest.raises(SystemExit):
        bench.command("--record", *words.split())
    assert "--record" in capsys.readouterr().err.splitlines()[-1]
