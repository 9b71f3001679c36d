"""The one harness of the hardware benches: seeded, with a cycle limit, under cocotb.

A bench is one file that holds its cocotb tests and the pytest function that launches them:

    import bench

    @bench.test(cycles=5_000, stall=[0.0, 0.5])     # lists after `cycles` parametrise the test
    async def keeps_order(tb, stall):
        items = [{"data": tb.random.getrandbits(tb.parameters.bits)} for _ in range(200)]
        tb.source("i", idle=stall).send(items)
        assert await tb.sink("o", stall=stall).take(len(items)) == items

    @pytest.mark.parametrize("bits", [1, 32])
    def test_fifo(simulate, bits):                  # the fixture is in conftest.py
        simulate(Fifo(bits), bits=bits)             # keywords, pickled, become `tb.parameters`

A test starts just out of reset, with the clock running and every input 0. Write inputs and read
outputs after `await tb.tick()`: a read gives what that edge saw, and a write is seen by the next.
A port's name is its path joined by two underscores, such as `port__request__valid`.

Environment: SIM=icarus (the default) or verilator; SEED=N; WAVES=1 writes a trace beside the
Verilog, in pytest's temporary folder.
"""

import functools
import itertools
import os
import pickle
import random
from collections import deque
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from xml.etree import ElementTree

import cocotb
import pytest
from amaranth.hdl import Shape
from amaranth.lib import data
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import ClockCycles, RisingEdge, SimTimeoutError, with_timeout
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

from ndpipe import tools, verilog

PERIOD_NS = 10
RESET_CYCLES = 3

_PROGRAMS = {"icarus": "iverilog", "verilator": "verilator"}
_TOP = "dut"


def simulate(module, folders, component, /, *, library=None, tests=None, **parameters):
    """Runs the cocotb tests of `module`, or those named in `tests`, on the component's Verilog.

    The `simulate` fixture supplies the first two arguments.
    """
    __tracebackhide__ = True
    simulator = os.environ.get("SIM", "icarus")
    if simulator not in _PROGRAMS:
        pytest.fail(f"SIM must be icarus or verilator, not {simulator!r}", pytrace=False)
    seed = os.environ.get("SEED", "1")
    folder = folders()
    source, setup, results = folder / "dut.v", folder / "setup.pickle", folder / "results.xml"
    source.write_text(verilog.emit(component, _TOP, library))
    setup.write_bytes(pickle.dumps((parameters, _describe_ports(component))))
    names = [tests] if isinstance(tests, str) else tests
    # Benches are short, so time goes to compiling the C++ and not to running it.
    environment = {**tools.environment(_PROGRAMS[simulator]), "MAKEFLAGS": "OPT_FAST=-O0"}
    environment.pop("PYTEST_CURRENT_TEST", None)  # or the runner judges the results, by exiting
    with mock.patch.dict(os.environ, environment, clear=True):
        runner = get_runner(simulator)
        runner.build(
            sources=[source], hdl_toplevel=_TOP, build_dir=folder, timescale=("1ns", "1ps")
        )
        runner.test(
            module,
            _TOP,
            seed=seed,
            results_xml=str(results),
            test_filter=rf"\.({'|'.join(names)})(/|$)" if names else None,
            # Rewriting the assertions of every library would take seconds at each start.
            extra_env={"BENCH_SETUP": str(setup), "COCOTB_REWRITE_ASSERTION_FILES": "test_*.py"},
        )
    if not results.exists() or not (counts := get_results(results))[0]:
        pytest.fail(f"no cocotb test of {module} ran", pytrace=False)
    if missing := sorted(set(names or ()) - _tests_in(results)):
        pytest.fail(f"{module} has no cocotb test named {', '.join(missing)}", pytrace=False)
    if counts[1]:
        where = f"SIM={simulator} SEED={seed}, in {folder}"
        pytest.fail(f"{counts[1]} of {counts[0]} cocotb tests failed ({where})", pytrace=False)


def _tests_in(results):
    """The names of those that ran, without their parameters."""
    return {case.get("name").split("/")[0] for case in ElementTree.parse(results).iter("testcase")}


def test(*, cycles=10_000, **choices):
    """Declares a cocotb test that takes a `Bench`, and fails if it lasts more than `cycles`."""

    def declare(body):
        @functools.wraps(body)
        async def run(dut, **arguments):
            tb = Bench(dut)
            await tb.start()
            try:
                await with_timeout(body(tb, **arguments), cycles * PERIOD_NS, "ns")
            except SimTimeoutError:
                raise AssertionError(f"still running after {tb.cycle} cycles") from None

        return cocotb.test(cocotb.parametrize(**choices)(run) if choices else run)

    return declare


test.__test__ = False  # or pytest would take it for a test, by its name


def gaps(cycles):
    """The distances between neighbours: `{1}` for something that happens in every cycle."""
    return {later - earlier for earlier, later in itertools.pairwise(cycles)}


class Bench:
    """The design under test, with its clock and reset: `clk` and `rst`, or `ap_clk` and `ap_rst_n`.

    `tb["name"]` reads a port and `tb["name"] = value` drives one. A struct is a dict, whose missing
    fields are 0; an array is a list; anything may be driven with a plain int. Reading X fails.
    """

    def __init__(self, dut):
        parameters, self._ports = pickle.loads(Path(os.environ["BENCH_SETUP"]).read_bytes())
        self.dut = dut
        self.parameters = SimpleNamespace(**parameters)
        self.random = random.Random(random.getrandbits(64))  # cocotb seeds `random` for each test
        self._shell = "ap_clk" in self._ports
        self.clock = dut.ap_clk if self._shell else dut.clk
        self._origin = 0

    async def start(self):
        for name, (_, is_input) in self._ports.items():
            if is_input and name != "ap_clk":
                self[name] = 0
        Clock(self.clock, PERIOD_NS, "ns", impl="gpi").start(start_high=False)
        await self.reset()
        self._origin = get_sim_time("ns")

    async def reset(self):
        line, active = (self.dut.ap_rst_n, 0) if self._shell else (self.dut.rst, 1)
        line.value = active
        await self.tick(RESET_CYCLES)
        line.value = 1 - active

    @property
    def cycle(self):
        """Clock edges since the test began."""
        return round((get_sim_time("ns") - self._origin) / PERIOD_NS)

    def tick(self, cycles=1):
        return RisingEdge(self.clock) if cycles == 1 else ClockCycles(self.clock, cycles)

    def __getitem__(self, name):
        form = self._ports[name][0]
        return _unpack(form, int(str(self.dut[name].value), 2) if form.bits else 0)

    def __setitem__(self, name, value):
        form = self._ports[name][0]
        if form.bits:
            self.dut[name].value = _pack(form, value)

    def source(self, name, *, idle=0.0):
        return Source(self, name, idle)

    def sink(self, name, *, stall=0.0):
        return Sink(self, name, stall)

    def noise(self, name):
        """Random bits as wide as the port."""
        return self.random.getrandbits(self._ports[name][0].bits)

    def stall_axi(self, model, chance):
        """Makes a master or slave of cocotbext-axi pause each of its five channels at random."""
        writes, reads = model.write_if, model.read_if
        channels = [writes.aw_channel, writes.w_channel, writes.b_channel]
        for channel in [*channels, reads.ar_channel, reads.r_channel] if chance else ():
            channel.set_pause_generator(self.random.random() < chance for _ in itertools.count())


class Source:
    """Drives a stream. Between items it pauses, with noise for a payload, with chance `idle`.

    `cycles` holds the cycle in which each item was taken.
    """

    def __init__(self, tb, name, idle):
        self.idle = idle
        self.cycles = []
        self._tb = tb
        self._queue = deque()
        cocotb.start_soon(self._drive(name))

    def send(self, items):
        """Queues items and returns at once."""
        self._queue.extend(items)
        return self

    async def drained(self):
        """Returns once every queued item has been taken."""
        while self._queue:
            await self._tb.tick()

    async def _drive(self, name):
        tb = self._tb
        while True:
            offering = bool(self._queue) and tb.random.random() >= self.idle
            payload = f"{name}__payload"
            tb[f"{name}__valid"] = offering
            tb[payload] = self._queue[0] if offering else tb.noise(payload)
            await tb.tick()
            if offering:
                while not tb[f"{name}__ready"]:
                    await tb.tick()
                self._queue.popleft()
                self.cycles.append(tb.cycle)


class Sink:
    """Takes from a stream, refusing with chance `stall` a cycle, and checks that an offer stands.

    `items` holds all that came, and `cycles` the cycle of each. `stall` may be changed at any time.
    """

    def __init__(self, tb, name, stall):
        self.stall = stall
        self.items = []
        self.cycles = []
        self._tb = tb
        self._taken = 0
        cocotb.start_soon(self._watch(name))

    async def take(self, count):
        """The next `count` items, once they have come."""
        first, self._taken = self._taken, self._taken + count
        while len(self.items) < first + count:
            await self._tb.tick()
        return self.items[first : first + count]

    async def _watch(self, name):
        tb = self._tb
        refused = None
        while True:
            ready = tb.random.random() >= self.stall
            tb[f"{name}__ready"] = ready
            await tb.tick()
            offer = tb[f"{name}__payload"] if tb[f"{name}__valid"] else None
            assert refused is None or offer == refused, f"{name} changed an offer that was waiting"
            refused = None if ready else offer
            if ready and offer is not None:
                self.items.append(offer)
                self.cycles.append(tb.cycle)


def _describe_ports(component):
    """Each port's form and whether it is an input, as plain data for the simulator's process."""
    return {
        "__".join(map(str, path)): (_form(member.shape), member.flow.name == "In")
        for path, member, _ in component.signature.flatten(component)
    }


def _form(shape):
    plain = Shape.cast(shape)
    form = SimpleNamespace(bits=plain.width, signed=plain.signed, fields=None)
    if isinstance(shape, data.Layout) or (
        isinstance(shape, type) and issubclass(shape, data.Struct)
    ):
        layout = data.Layout.cast(shape)
        form.fields = {key: (field.offset, _form(field.shape)) for key, field in layout}
        form.is_array = isinstance(layout, data.ArrayLayout)
    return form


def _pack(form, value):
    if isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return sum(_pack(form.fields[key][1], part) << form.fields[key][0] for key, part in parts)
    value = int(value)
    assert -(1 << form.bits) <= 2 * value < 2 << form.bits, f"{value} exceeds {form.bits} bits"
    return value & ((1 << form.bits) - 1)


def _unpack(form, bits):
    bits &= (1 << form.bits) - 1
    if form.fields is None:
        return bits - (1 << form.bits) if form.signed and bits >> (form.bits - 1) else bits
    parts = {key: _unpack(inner, bits >> offset) for key, (offset, inner) in form.fields.items()}
    return list(parts.values()) if form.is_array else parts
