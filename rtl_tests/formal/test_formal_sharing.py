"""Items that a cadence lets start never meet at a shared operator, and never wait for nothing."""

from functools import partial

import pytest
from amaranth import Cat, Signal
from monitors import implies
from prover import verify

from ndpipe.hw.cadence import Cadence


def check_cadence(model, period, span):
    ports = model.block(Cadence(period, span))
    model.assume(implies(ports.start, ports.ready))
    # Bit k is set if an item started k + 1 cycles ago.
    earlier = Signal(max(span, period - 1))
    model.m.d.sync += earlier.eq(Cat(ports.start, earlier))
    clashes = Cat(flag for gap, flag in enumerate(earlier, 1) if gap % period).any()
    model.require("keeps_items_apart", implies(ports.ready, ~clashes))
    if span >= period:
        model.require("ready_on_the_beat", implies(earlier[:period].any() & ~clashes, ports.ready))
    model.require("ready_when_empty", implies(~earlier.any(), ports.ready))
    if span >= 2 * period:
        skipped = earlier[2 * period - 1] & ~earlier[period - 1]
        model.cover("starts_after_a_missed_beat", skipped & ports.start)


@pytest.mark.parametrize(("period", "span"), [(2, 0), (3, 3), (2, 5), (3, 7), (5, 4)])
def test_cadence(period, span, tmp_path):
    check = partial(check_cadence, period=period, span=span)
    verify(check, span + 2 * period + 2, tmp_path, for_ever=True)
