"""`--board`, and `ndpipe boards`, `bitstream` and `program`."""

import json
import os

import pytest
from kernel_rig import EXAMPLES, build

from ndpipe.board import bitstream
from ndpipe.cli import main
from ndpipe.options import parse_options
from ndpipe.runtime.system_map import design_id
from ndpipe.target import DEVICES
from ndpipe.target.boards import BOARDS

SAXPY = str(EXAMPLES / "saxpy.cl")


def test_a_board_sets_defaults_wherever_it_stands(capsys):
    options = parse_options(["--clock=80", "--board", "Colorlight_i5"])
    assert (options.device, options.bus_bits, options.clock) == ("LFE5U-25F", 32, 80)
    assert parse_options(["-board=a10gx"]) == parse_options(["-DAOCL_BOARD_a10gx"])
    assert all(board.device in DEVICES for board in BOARDS.values())
    assert main(["boards"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == list(BOARDS)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--board=a10gx", "needs --board with one of ulx3s"),
        ("--board=ulx3s --link=udp://192.0.2.1", "has no Ethernet; use --link serial"),
        ("--board=butterstick --link=serial", "has no serial port"),
        ("--board=ecpix5 --link=udp://board", "needs an IPv4 address"),
        ("--board=ulx3s --device=LFE5U-25F", "leave --device out"),
    ],
)
def test_a_bitstream_that_cannot_be_is_refused_at_once(capsys, tmp_path, words, message):
    assert main(["bitstream", SAXPY, "-o", str(tmp_path), *words.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_missed_clock_names_one_that_would_do():
    def clocks(core, system):
        reached = {bitstream._CORE: (core, 100), "sys": (system, 50)}
        return {name: {"achieved": a, "constraint": c} for name, (a, c) in reached.items()}

    message = bitstream._too_slow("k", BOARDS["ulx3s"], [clocks(80, 60), clocks(91, 49)], 3)
    assert "reaches 91.0 of 100.0 MHz\nBuild with --clock=85, or try --seed=3" in message


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ulx3s-12f", "colorlight-i5", "ecpix5", "butterstick"])
def test_the_table_agrees_with_litex_boards(name):
    board, manifest = BOARDS[name], build(SAXPY, f"--board={name}").interface
    made = bitstream._generate(manifest, "", board, bitstream.choose_link(board, None), 100)
    assert made.part.startswith(board.device) and made.map.memory_bytes == board.dram.mib << 20
    assert ("_dm" in made.files["ndpipe_system.lpf"]) == board.dram.masks


def test_program_gives_the_loader_the_bitstream_of_this_design(capsys, monkeypatch, tmp_path):
    folder, loader = tmp_path / "a b", tmp_path / "openFPGALoader"
    verilog = build(SAXPY, "--board=ulx3s").write(folder)[0].read_text()
    assert main(["program", str(folder)]) == 1
    assert "`ndpipe bitstream` writes it" in capsys.readouterr().err

    described = {"format": 1, "board": "ulx3s", "link": "serial", "bitstream": "saxpy.bit"}
    (folder / "board.json").write_text(json.dumps(described | {"design_id": "stale"}))
    assert main(["program", str(folder)]) == 1
    assert "of an earlier build" in capsys.readouterr().err

    (folder / "board.json").write_text(json.dumps(described | {"design_id": design_id(verilog)}))
    loader.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$0.words"\n')
    loader.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert main(["program", str(folder)]) == 0
    words = loader.with_suffix(".words").read_text().splitlines()
    assert words == ["--board=ulx3s", str(folder / "saxpy.bit")]


@pytest.mark.slow
def test_saxpy_gives_a_bitstream_that_meets_its_clock(tmp_path):
    assert main(["bitstream", SAXPY, "--board=ulx3s-25f", "-o", str(tmp_path)]) == 0
    described = json.loads((tmp_path / "board.json").read_text())
    assert described["fmax_mhz"] >= described["clock_mhz"] == 100
    assert b"Part: LFE5U-25F" in (tmp_path / "saxpy.bit").read_bytes()[:64]
