"""The interconnect keeps the rules of AXI, and keeps each unit's bursts and beats in order."""

from functools import partial

import pytest
from amaranth import Array, Cat
from axi_rules import read_rules, write_rules
from monitors import at_most, in_order, moves, offer_stands, tally
from prover import slow, verify

from ndpipe.hw.memory import LONG_BURST_BEATS, Bus, Interconnect
from ndpipe.hw.memory.bus import BLOCK_BITS

BUS = Bus(32, 32)
BEAT_BITS = 11
"""Of the numbers of beats that units ask for: two pages of 4 KiB."""


def of_watched(watched, ports, value):
    """`value(ports[watched])`, where the solver picks `watched`."""
    return Array(value(port) for port in ports)[watched]


def check_bursts(model, ports, a, latency):
    """Each unit's bursts reach the address channel `a`. Returns the unit that the solver picks."""
    for port in ports:
        burst = port.bursts.payload
        model.assume(offer_stands(model, port.bursts))
        model.assume(burst.beat[:BLOCK_BITS] + burst.more < LONG_BURST_BEATS)
        model.assume(burst.beat[BEAT_BITS:] == 0)
    watched = model.constant(len(a.id))
    model.assume(watched < len(ports))
    own = a.valid & (a.id == watched)
    inside = in_order(
        model,
        "burst",
        enters=of_watched(watched, ports, lambda port: moves(port.bursts)),
        item=of_watched(watched, ports, lambda port: Cat(port.bursts.payload)),
        offered=own,
        leaves=own & a.ready,
        offer=Cat(a.addr[BUS.offset_bits :], a.len),
    )
    model.require("burst_not_lost", at_most(model, latency, (inside != 0) & ~a.valid))
    model.cover(
        "last_unit_has_two_bursts", (watched == len(ports) - 1) & (tally(model, own & a.ready) == 2)
    )
    return watched


def check_answers(model, name, *, enters, item, given, answer, latency):
    """Read beats and write responses reach their own unit, which cannot refuse them."""
    ends = {"offered": given, "leaves": given, "offer": answer}
    inside = in_order(model, name, enters=enters, item=item, **ends)
    model.require(f"{name}_not_lost", at_most(model, latency, (inside != 0) & ~given))
    model.cover(f"{name}_arrives", given)


def check_reads(model, readers):
    """Memory may answer at any time, with any ID."""
    ports = model.block(Interconnect(BUS, readers=[0] * readers, writers=0))
    ar, r = read_rules(model, BUS, ports.axi)
    watched = check_bursts(model, ports.reads, ar, Interconnect.READ_LATENCY)
    own = partial(of_watched, watched, ports.reads)
    check_answers(
        model,
        "beat",
        enters=r.valid & (r.id == watched),
        item=Cat(r.data, r.resp[1]),
        given=own(lambda port: port.arrived),
        answer=own(lambda port: Cat(port.data, port.error)),
        latency=Interconnect.READ_LATENCY,
    )


def check_writes(model, writers):
    """Each writer puts its own number in the low bits of its data."""
    ports = model.block(Interconnect(BUS, readers=[], writers=writers))
    id_bits, latency = len(ports.axi.awid), Interconnect.WRITE_LATENCY
    aw, w, b = write_rules(model, BUS, ports.axi, id_of_beat=lambda data: data[:id_bits])
    watched = check_bursts(model, ports.writes, aw, latency)
    own = partial(of_watched, watched, ports.writes)
    for number, port in enumerate(ports.writes):
        model.assume(offer_stands(model, port.beats))
        model.assume(~port.beats.payload.partial)
        model.assume(port.beats.payload.data[:id_bits] == number)
        model.assume(port.beats.payload.data[id_bits + 1 :] == 0)
    offered = w.valid & (w.data[:id_bits] == watched)
    in_order(
        model,
        "beat",
        enters=own(lambda port: moves(port.beats)),
        item=own(lambda port: Cat(port.beats.payload.data, port.beats.payload.strobe)),
        offered=offered,
        leaves=offered & w.ready,
        offer=Cat(w.data, w.strb),
    )
    owed = tally(model, moves(aw)) + aw.valid > tally(model, moves(w) & w.last)
    supplied = Cat(port.beats.valid for port in ports.writes).all()
    model.require("w_awaits_no_ready", at_most(model, latency, owed & supplied & ~w.valid))
    check_answers(
        model,
        "response",
        enters=b.valid & (b.id == watched),
        item=b.resp[1],
        given=own(lambda port: port.written),
        answer=own(lambda port: port.error),
        latency=latency,
    )


@pytest.mark.parametrize(("readers", "cycles"), [(2, 8), slow(3, 10)])
def test_reads(readers, cycles, tmp_path):
    verify(partial(check_reads, readers=readers), cycles, tmp_path)


@pytest.mark.parametrize(("writers", "cycles"), [slow(2, 10)])
def test_writes(writers, cycles, tmp_path):
    verify(partial(check_writes, writers=writers), cycles, tmp_path)
