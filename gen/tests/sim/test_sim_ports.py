"""Several masters, error responses and unknown values at the ports, and what `icarus` adds."""

import os
import re
import signal

import numpy as np
import pytest
from kernel_rig import EXAMPLES
from puppet import BASE, EVERY_ENGINE, Script, opened, run, timer, words

import ndpipe
from ndpipe import sim
from ndpipe.errors import RunError

SAXPY = EXAMPLES / "saxpy.cl"
PORT = re.compile(r"(input|output) (\[[^]]*\] )?m_axi_gmem(_\w+)")
WRITING = re.compile(r"m_axi_gmem(?=_(aw|w|b))")


def with_two_masters(verilog):
    """The puppet reads through the first and writes through the second; the rest is idle."""
    idle = {
        ("m_axi_gmem" if WRITING.match(f"m_axi_gmem{name}") else "m_axi_gmem1") + name: (way, bits)
        for way, bits, name in PORT.findall(verilog)
    }
    ports = "".join(f"{way} {bits}{name}, " for name, (way, bits) in idle.items())
    ties = "".join(f"assign {name} = 0;\n" for name, (way, _) in idle.items() if way == "output")
    body = WRITING.sub("m_axi_gmem1", verilog).removesuffix("endmodule\n")
    return body.replace("module puppet (", f"module puppet ({ports}") + f"{ties}endmodule\n"


TWO_MASTERS = {"edit": with_two_masters, "masters": ["m_axi_gmem", "m_axi_gmem1"]}


@EVERY_ENGINE
def test_two_masters_reach_one_memory(engine):
    x = words()
    with opened(engine, memory="hostile", seed=2, **TWO_MASTERS) as device:
        Script().write(BASE + 4, [77, 88]).play(device, x)
        assert [beat.data for beat in Script().read(BASE, 4).play(device, x).r] == [0, 77, 88, 3]
        with pytest.raises(RunError, match="wrote outside every buffer, at address 0x10100"):
            run(device, Script().write(BASE + 256, [1]).job(x))


def test_each_master_is_held_to_the_rules():
    with opened(**TWO_MASTERS) as device, pytest.raises(RunError, match="m_axi_gmem1_wlast is low"):
        run(device, Script().write(BASE, [1], lasts=[0]).job(words()))


def run_saxpy_forcing(monkeypatch, forced):
    open_engine = sim.open_engine

    def open_edited(name, *, verilog, **settings):
        edited = verilog.replace("endmodule", f"initial #98 force {forced};\nendmodule", 1)
        return open_engine(name, verilog=edited, **settings)

    monkeypatch.setattr(sim, "open_engine", open_edited)
    x, y = np.ones((2, 256), np.float32)
    launch = ndpipe.Launch("saxpy", [2.0, x.copy(), y.copy()], global_size=(256,))
    ndpipe.build(SAXPY).run(launch, engine="icarus")


@pytest.mark.parametrize("response", [2, 3], ids=["SLVERR", "DECERR"])
@pytest.mark.parametrize(("port", "access"), [("rresp", "read"), ("bresp", "write")])
def test_an_error_response_fails_the_run(monkeypatch, port, access, response):
    with pytest.raises(RunError, match=f"kernel 'saxpy' reports an error response to a {access}"):
        run_saxpy_forcing(monkeypatch, f"m_axi_gmem_{port} = {response}")


def test_icarus_names_a_port_with_an_unknown_bit(monkeypatch):
    with pytest.raises(RunError, match=r"^m_axi_gmem_wstrb has an unknown value .* \(cycle 6\)"):
        run_saxpy_forcing(monkeypatch, "m_axi_gmem_wstrb = 'b1x")


@pytest.mark.parametrize("memory", sim.MEMORIES)
def test_icarus_and_verilator_agree_on_every_cycle(memory):
    script = Script()
    for k in range(8):
        script.read(BASE + 16 * k, 3, id=k).write(BASE + 128, [k, k], at=9 * k, data_at=7 * k)

    def play(engine):
        with opened(engine, memory=memory, seed=4) as device:
            return script.play(device, words())

    log = play("icarus")
    assert log == play("verilator")
    assert (len(log.r), len(log.b)) == (24, 8)


def test_the_death_of_icarus_is_reported():
    with opened("icarus") as device:
        os.kill(device.transport._child._process.pid, signal.SIGKILL)
        with pytest.raises(RunError, match="under Icarus ended early, with status -9"):
            run(device, timer(10))
