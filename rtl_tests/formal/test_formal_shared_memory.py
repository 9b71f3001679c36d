"""What a master's loads share keeps each one's data apart and in order."""

from functools import partial

import pytest
from amaranth import Cat, Mux, Signal
from amaranth.lib import data
from monitors import at_most, implies, in_order, latest, moves, offer_stands, previous, tally
from prover import slow, verify

from ndpipe.hw.memory import Bus
from ndpipe.hw.memory.buffer import ReadBuffer
from ndpipe.hw.memory.footprint import Footprint
from ndpipe.hw.memory.lookup import FEWEST_LINES, LineLookup
from ndpipe.hw.memory.tags import TagQueue


def check_buffer(model, shares):
    """Each reader stays within its share, and wants only beats that have come."""
    ports = model.block(ReadBuffer(1, shares))
    model.assume(ports.arrived & (ports.arrived - 1) == 0)
    for k, share in enumerate(shares):
        granted, given = ports.granted[k], ports.granted[k]
        for _ in range(ReadBuffer.LATENCY):
            given = previous(model, given)
        ends = {"offered": given, "leaves": given, "offer": ports.outgoing}
        inside = in_order(model, f"beat{k}", enters=ports.arrived[k], item=ports.incoming, **ends)
        model.assume(implies(ports.arrived[k], inside < share))
        model.assume(implies(ports.wanted[k], tally(model, ports.arrived[k], granted) > granted))
        passed_over = previous(model, ports.wanted[k]) & ~granted
        model.require(f"reader{k}_has_a_turn", at_most(model, len(shares) - 1, passed_over))
        model.cover(f"reader{k}_goes_round", tally(model, given) > min(shares))


def check_tags(model):
    """The place of a step that is not enabled may change, and nothing else."""
    footprint = Footprint(Bus(32, 32), size=1, alignment=1, lanes=1)
    ports = model.block(TagQueue(footprint, data.StructLayout({"enabled": 1}), 3))
    i, o = ports.i, ports.o
    model.assume(ports.enabled == i.payload.rest.enabled)

    def meaning(tag):
        return Cat(tag.fresh, tag.rest, Mux(tag.rest.enabled, tag.place, 0))

    model.require("offer_stands", offer_stands(model, o))
    ends = {"offered": o.valid, "leaves": moves(o), "offer": meaning(o.payload)}
    inside = in_order(model, "tag", enters=moves(i), item=meaning(i.payload), **ends)
    model.require("tag_not_lost", at_most(model, 2, (inside != 0) & ~o.valid))
    model.cover("runs_hold_more_than_entries", inside > 6)


def check_lookup(model):
    """Whatever the RAMs held, a step is sent only to a place that was filled with its line."""
    ports = model.block(LineLookup(2, 0, FEWEST_LINES, steps=8, reserve=4))
    model.assume(~ports.flush & ~ports.changed & ~ports.read & ~ports.read_fill)
    step = Cat(ports.line, ports.enabled)
    for _ in range(LineLookup.STAGES):
        step = latest(model, ports.moving, step)
    line, used = step[:-1], ports.found & step[-1]
    here, filled = ports.place == model.constant(len(ports.place)), Signal()
    filling = used & ports.fills & here
    model.m.d.sync += filled.eq(filled | filling)
    holds = filled & (latest(model, filling, line) == line)
    model.require("hit_finds_its_line", implies(used & ~ports.fills & here, holds))
    watched = used & ports.fills & (line == model.constant(len(line)))
    model.require("line_is_read_once", implies(watched, tally(model, watched) == 0))
    model.cover("hits", used & ~ports.fills & here)


@pytest.mark.parametrize(("shares", "cycles"), [slow((4, 4), 11), slow((8, 4, 4), 11)])
def test_read_buffer(shares, cycles, tmp_path):
    verify(partial(check_buffer, shares=shares), cycles, tmp_path)


@pytest.mark.slow
def test_tag_queue(tmp_path):
    verify(check_tags, 11, tmp_path)


@pytest.mark.slow
def test_line_lookup(tmp_path):
    verify(check_lookup, 14, tmp_path)
