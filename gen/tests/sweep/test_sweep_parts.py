"""The grid, the Pareto front and the outputs, with no worker."""

import csv
import json
import random
import signal
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ndpipe import Error, cache
from ndpipe.cli.parser import parse
from ndpipe.sweep import grid, plot, results, table
from ndpipe.sweep.order import Mirror, Order
from ndpipe.sweep.record import Record
from ndpipe.sweep.results import Point, Ranking

MACROS = {"N": "64", "B": "0x8", "SCALE": "2.5"}

# As the first release wrote it. This text never changes, and every release must open it.
FORMAT_1 = """{"format": 1,
 "points": [
  {"values": {"B": "2"}, "error": null, "key": "k2", "cycles": 900, "fmax_mhz": null,
   "target": "ecp5", "estimated": true, "luts": 50, "flip_flops": 6, "block_rams": 1, "dsps": 4},
  {"values": {"B": "3"}, "error": "no", "key": null, "cycles": null, "fmax_mhz": null,
   "target": null, "estimated": null, "luts": null, "flip_flops": null, "block_rams": null,
   "dsps": null}],
 "earlier": [
  {"values": {"B": "4"}, "error": null, "key": "k4", "cycles": 500, "fmax_mhz": 101.5,
   "target": "ecp5", "estimated": false, "luts": 90, "flip_flops": 7, "block_rams": 0, "dsps": 8}]}
"""


def point(name, luts, cycles, **rest):
    figures = {"flip_flops": 1, "block_rams": 2, "dsps": 3, "estimated": False, **rest}
    return Point(values={"P": str(name)}, cycles=cycles, luts=luts, target="ecp5", **figures)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ("W=1,2", ["-UW", "-DW=2"]),  # not aoc's flag
        ("-Dcache=1,2", ["-Ucache", "-Dcache=2"]),
        ("clock=1,2", ["-Uclock", "-Dclock=2"]),
        ("clock-mhz=100,125", ["--clock=125"]),
        ("max-operations=100,200", ["--max-operations=200"]),
        ("cache=k.x=0,k.x=512", ["--cache=k.x=512"]),
        ("bus-bits=64,256", ["--bus-bits=256"]),
        ("--bus-bits=64,256", ["--bus-bits=256"]),
        ("subnormals=off,on", ["--subnormals"]),
        ("fp-relaxed=on,off", []),
        ("cl-fast-relaxed-math=off,on", ["-cl-fast-relaxed-math"]),
    ],
)
def test_a_varied_name_becomes_a_macro_or_a_build_option(vary, words):
    args = parse(["sweep", "k.cl", "--vary", vary])
    (axis,) = grid.read_axes(args.vary, args.build)
    assert axis.words(axis.values[-1]) == words


@pytest.mark.parametrize(
    ("text", "worked_out"),
    [
        ("B,B", "8,8"),
        ("N/B,(N+B)*2,3", "8,144,3"),
        ("N/3*3", "64"),
        ("random:N*N:-B:SCALE", "random:4096:-8:2.5"),
        *((same, same) for same in ("N.npy", "./N", "data/N", "@k.N", "1e3", "0xB", "1/2")),
    ],
)
def test_macros_are_worked_out_in_numbers_and_not_in_names(text, worked_out):
    assert grid.substitute(text, MACROS) == worked_out


@pytest.mark.parametrize("text", ["N/3", "N/(B-8)", "N*SCALE"])
def test_arithmetic_must_come_out_whole(text):
    with pytest.raises(Error, match="is not a whole number with N=64"):
        grid.substitute(text, MACROS)


def test_the_front_is_what_nothing_beats():
    draw = random.Random(1).randint
    for _ in range(100):
        points = [point(n, draw(0, 5), draw(1, 5)) for n in range(draw(1, 9))]
        places = {(each.luts, each.cycles) for each in points}
        unbeaten = {
            p.name
            for p in points
            if not any(a <= p.luts and t <= p.cycles for a, t in places - {(p.luts, p.cycles)})
        }
        assert {each.name for each in Ranking(points, "luts").front} == unbeaten


def test_time_is_in_cycles_until_every_point_has_an_fmax():
    small, large = point("small", 10, 1000, fmax_mhz=200), point("large", 20, 800, fmax_mhz=100)
    clocked = Ranking([small, large], "luts")
    assert clocked.front == [small]
    assert "5.00" in table.for_terminal(clocked)
    assert "run time in microseconds" in texts(plot.as_svg(clocked, "k.cl"))
    mixed = Ranking([small, replace(large, fmax_mhz=None)], "luts")
    assert len(mixed.front) == 2
    assert "run time in cycles (no Fmax without --place)" in table.for_terminal(mixed)


def test_the_outputs_agree():
    failed = Point(values={"P": "bad"}, error='first, "line"\nsecond')
    figures = [("$a$<", 1000, 9000), ("b", 2000, 9500), ("c", 3000, 4000)]
    ranking = Ranking([*(point(*each, estimated=True) for each in figures), failed], "luts")
    lines = table.for_terminal(ranking).splitlines()
    assert [line.split()[:4] for line in lines[1:5]] == [
        ["*", "$a$<", "9,000", "~1,000"],
        ["b", "9,500", "~2,000", "~1"],
        ["*", "c", "4,000", "~3,000"],
        ["bad", "failed"],
    ]
    assert lines[-3:] == ["P=bad failed:", '    first, "line"', "    second"]
    rows = list(csv.DictReader(table.as_csv(ranking).splitlines(keepends=True)))
    assert [row["pareto"] for row in rows] == ["1", "0", "1", "0"]
    assert (rows[0]["area_from"], rows[3]["error"]) == ("estimate", failed.error)
    assert set(texts(plot.as_svg(ranking, "k.cl"))) >= {
        *("labels: P", "$a$<", "b", "c", "Pareto front", "k.cl (1 point failed)"),
        "LUTs on ecp5 (an estimate, not synthesized)",
    }


def test_ctrl_c_while_a_point_is_saved_does_not_lose_it(tmp_path, monkeypatch, ctrl_c_is_heard):
    record = Record(tmp_path, [{"P": "a"}], title="k.cl", resource="luts", inputs=[])
    record.add(point("a", 1, 2, key="k"))
    monkeypatch.setattr(plot, "as_svg", lambda *args: signal.raise_signal(signal.SIGINT) or b"")
    with pytest.raises(KeyboardInterrupt):
        record.save()
    assert list(results.load(tmp_path / "sweep.json")) == ["k"]


def test_a_name_that_is_not_utf8_is_saved_escaped(tmp_path):
    record = Record(tmp_path, [{"P": "a"}], title="caf\udce9.cl", resource="luts", inputs=[])
    record.add(Point(values={"P": "a"}, error="caf\udce9.cl:1:1: error: no"))
    record.save()
    assert r"caf\udce9.cl:1:1" in (tmp_path / "sweep.csv").read_text()
    assert r"caf\udce9.cl (1 point failed)" in texts((tmp_path / "sweep.svg").read_bytes())


def test_format_1_opens_and_is_still_written(tmp_path):
    path = tmp_path / "sweep.json"
    path.write_text(FORMAT_1.replace('"dsps": 4', '"dsps": 4, "added_later": 1'))
    stored = results.load(path)
    assert {key: each.cycles for key, each in stored.items()} == {"k2": 900, "k4": 500}
    failed = Point(values={"B": "3"}, error="no")
    written = results.as_file([stored["k2"], failed], [stored["k4"]])
    assert json.loads(written) == json.loads(FORMAT_1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "has format 2"),
        ("[]", "does not hold the results of a sweep: it is no JSON object"),
        (FORMAT_1[:99], "does not hold .*line 3"),
        (FORMAT_1.replace('"luts": 50,', ""), "does not hold .*the field 'luts' is missing"),
        (FORMAT_1.replace("900", '"900"'), "does not hold .*'cycles' is \"900\", not a whole"),
        (FORMAT_1.replace("900", "-900"), "'cycles' is -900"),
        (FORMAT_1.replace("101.5", "NaN"), "'fmax_mhz' is NaN"),
        (FORMAT_1.replace("101.5", "Infinity"), "'fmax_mhz' is Infinity"),
    ],
    ids=["newer", "other", "cut", "incomplete", "quoted", "negative", "nan", "infinite"],
)
def test_other_files_are_not_taken_for_results(tmp_path, text, message):
    (tmp_path / "sweep.json").write_text(text)
    with pytest.raises(Error, match=message):
        results.load(tmp_path / "sweep.json")


def test_a_header_at_an_absolute_path_must_equal_the_one_sent(tmp_path):
    header, digest = tmp_path / "a.h", cache.digest([b"sent"])
    unused = dict.fromkeys(["values", "source", "words", "script", "target", "estimate", "code"])
    order = Order(
        files={str(header): digest, "x/../../b.h": digest}, place=None, folder="/p/q", **unused
    )
    mirror = Mirror(tmp_path / "root", order)
    mirror.fill({digest: b"sent"})
    assert Path(mirror.path(header)).read_bytes() == b"sent"
    assert (mirror.folder / "x/../../b.h").read_bytes() == b"sent"
    header.write_bytes(b"sent")
    mirror.check(header)
    header.write_bytes(b"the worker's")
    with pytest.raises(Error, match="differs from the one that was sent"):
        mirror.check(header)
