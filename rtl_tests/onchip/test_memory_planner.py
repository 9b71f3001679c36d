"""What `plan_memory` chooses, and what it refuses."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndpipe.hw.onchip import Site, Wishes, plan_memory
from ndpipe.hw.onchip.planner import REPLICA_BUDGET, SPARE_LINKS

_bundles = itertools.count(100)


def load(size=4, lanes=1, mask=0, bits=0, bundle=None):
    return Site(False, size, lanes, mask, bits, next(_bundles) if bundle is None else bundle)


def store(size=4, lanes=1, mask=0, bits=0, bundle=None):
    return Site(True, size, lanes, mask, bits, next(_bundles) if bundle is None else bundle)


def plan(size, sites, **wishes):
    return plan_memory(size, sites, Wishes(**wishes))


def test_a_tile_is_banked_by_row():
    sites = [site(4, n, 64, row) for site, n in ((store, 1), (load, 16)) for row in (0, 64)]
    tile = plan(1024, sites)
    assert (tile.word, tile.bank_bits, tile.banks, tile.replicas) == (64, (6,), 2, 1)
    assert tile.shared == (False,) * 4
    assert tile.ram_bits(3) == 3 * 8 * 1024
    assert tile.reason == (
        "With 2 banks of 64-byte words (by byte-address bit 6), no access ever waits."
    )
    assert plan(1024, tuple(sites)) in {tile}  # equal plans hash alike


def test_loads_that_can_meet_get_a_replica_each():
    table = plan(1000, [store(), load(), load(), load()])
    assert (table.banks, table.replicas, any(table.shared)) == (1, 3, False)
    assert table.ram_bits(1) == 3 * 8 * 1000


@pytest.mark.parametrize(
    "sites",
    [
        [store(mask=16, bits=0), load(mask=16, bits=16)],
        [store(), load(mask=16, bits=16), load(mask=16, bits=16)],
        [store(), store(), load()],
        [store(), load(bundle=0), load(bundle=0)],
        [store(), load(mask=4, bits=0), load(mask=4, bits=4), *(load() for _ in range(30))],
    ],
)
def test_no_banks_where_they_gain_nothing(sites):
    assert plan(256, sites).banks == 1


def test_a_bit_that_serves_stores_and_loads_is_enough():
    stores = [store(mask=0b110000, bits=bits) for bits in (0, 0b110000)]
    loads = [load(mask=0b100000, bits=bits) for bits in (0, 0b100000)]
    both = plan(1024, stores + loads)
    assert (both.bank_bits, both.replicas, any(both.shared)) == ((5,), 1, False)


def test_only_stores_that_can_meet_are_arbitrated():
    sites = [store(mask=4, bits=0), store(mask=4, bits=4), store(mask=4, bits=4), load()]
    partly = plan(256, sites)
    assert (partly.bank_bits, partly.shared) == ((2,), (False, True, True, False))
    assert "2 stores take turns" in partly.reason


@pytest.mark.parametrize(("mask", "bank_bits"), [(0, (2, 3)), (4, (3, 4))])
def test_lanes_spread_over_the_lowest_bits_that_change(mask, bank_bits):
    lanes = plan(1024, [store(mask=mask, bundle=0)] * 4 + [load()])
    assert (lanes.bank_bits, lanes.shared) == (bank_bits, (True,) * 4 + (False,))


def test_narrow_stores_write_their_own_columns_of_a_wide_word():
    halo = plan(1024, [*(store(mask=12, bits=4 * lane) for lane in range(4)), load(4, 4)])
    assert (halo.word, halo.banks, halo.column_bits, any(halo.shared)) == (16, 1, (2, 3), False)
    assert halo.ram_bits(1) == 8 * 1024


def test_a_replica_holds_only_what_its_load_can_reach():
    stencil = plan(1024, [store(4, 4), *(load(mask=12, bits=4 * lane) for lane in range(4))])
    assert (stencil.replicas, stencil.ram_bits(1)) == (4, 8 * 1024)


@pytest.mark.parametrize("wish", ["max_replicates", "read_ports"])
def test_loads_beyond_the_replicas_share_them(wish):
    limited = plan(256, [store(), load(), load(), load()], **{wish: 2})
    assert (limited.replicas, limited.shared) == (2, (False, False, True, True))
    assert "2 loads take turns because a bank may have only 2 replicas" in limited.reason


def test_the_budget_limits_replicas_unless_the_user_does():
    sites = [store(), *(load() for _ in range(8))]
    assert plan(REPLICA_BUDGET // 4, sites).replicas == 4
    assert plan(REPLICA_BUDGET * 4, sites).replicas == 1
    assert plan(REPLICA_BUDGET // 4, sites, max_replicates=8).replicas == 8


def test_loads_that_fit_the_budget_together_do_not_wait():
    sites = [store(4, 4), *(load(mask=12, bits=4 * lane) for lane in range(4))]
    assert not any(plan(REPLICA_BUDGET, sites).shared)


def test_a_bundle_of_loads_stays_on_one_replica():
    sites = [store(), *(load(bundle=lane % 2) for lane in range(8))]
    lanes = plan(1024, sites, max_replicates=2)
    assert lanes.banks == 4
    assert {port.loads for port in lanes.read_ports} == {(1, 3, 5, 7), (2, 4, 6, 8)}


def test_hundreds_of_constant_addresses_get_a_bank_each():
    sites = [site(mask=1023, bits=4 * word) for word in range(256) for site in (store, load)]
    spread = plan(1024, sites)
    assert (spread.banks, spread.replicas, any(spread.shared)) == (256, 1, False)


def test_banking_stops_before_the_crossbar_explodes():
    sites = [store(mask=1023, bits=4 * word) for word in range(256)]
    crossbar = plan(1024, sites + [load() for _ in range(100)])
    assert 100 < len(crossbar.read_ports) <= 100 + SPARE_LINKS


def test_a_memory_that_nothing_loads_has_no_ram():
    for sites in ([], [store()]):
        unread = plan(64, sites)
        assert (unread.replicas, unread.ram_bits(4)) == (0, 0)


def test_wishes_are_honoured():
    sites = [store(mask=128, bits=0), store(mask=128, bits=128), load()]
    assert plan(1024, sites, banks=1).shared == (True, True, False)
    assert plan(1024, sites, banks=4, bank_width=8).bank_bits == (3, 7)
    assert plan(1024, sites, bank_bits=(4, 3)).bank_bits == (5, 6)
    assert plan(1024, sites, banks=2, bank_width=16, bank_bits=(0,)).bank_bits == (4,)
    assert plan(1024, sites, banks=4, write_ports=1).warnings == ()


def test_wishes_that_cannot_be_met_are_reported():
    lowered = plan(64, [store(4, 8), load()], banks=16, write_ports=2)
    assert lowered.banks == 2
    assert [warning.split(",")[0] for warning in lowered.warnings] == [
        "numbanks(16) is lowered to 2",
        "numwriteports(2) is ignored",
    ]


@pytest.mark.parametrize(
    ("wishes", "message"),
    [
        ({"banks": 3}, "numbanks(3) is not a power of two; try numbanks(4)"),
        ({"banks": 0}, "numbanks(0) is not a power of two; try numbanks(1)"),
        ({"bank_width": 12}, "bankwidth(12) is not a power of two; try bankwidth(16)"),
        ({"bank_width": 2}, "bankwidth(2) is too narrow for an access of 4 bytes"),
        ({"banks": 32, "bank_width": 4}, "in words of 4; try numbanks(16)"),
        ({"bank_bits": (4,)}, "a word's address has only bits 0 to 3"),
        ({"bank_bits": (-1,)}, "bank_bits(-1) is out of range"),
        ({"bank_bits": (0,), "bank_width": 64}, "a word's address has no bits"),
        ({"bank_bits": (1, 1)}, "bank_bits(1, 1) names a bit twice"),
        ({"bank_bits": (1, 0), "banks": 2}, "makes 4 banks, not numbanks(2)"),
        ({"max_replicates": 0}, "max_replicates(0) is too few; it must be at least 1"),
        ({"read_ports": 0}, "numreadports(0) is too few"),
        ({"write_ports": 0}, "numwriteports(0) is too few"),
    ],
)
def test_bad_wishes(wishes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        plan(64, [store(), load()], **wishes)


def test_a_site_must_be_a_power_of_two_wide():
    with pytest.raises(ValueError, match="3 lanes of 4 bytes"):
        load(4, 3)


@st.composite
def any_site(draw):
    size, lanes = draw(st.sampled_from([1, 2, 4])), draw(st.sampled_from([1, 2, 4]))
    mask = draw(st.integers(0, 255))
    bits = draw(st.integers(0, 255)) & mask & -(size * lanes)
    return Site(draw(st.booleans()), size, lanes, mask, bits, draw(st.integers(0, 2)))


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 256), st.lists(any_site(), max_size=8), st.sampled_from([None, 1, 2]))
def test_every_access_finds_its_ports(size, sites, max_replicates):
    """Checked address by address, without the plan's own idea of what a site can reach."""
    made = plan(size, sites, max_replicates=max_replicates)
    bank_mask = sum(1 << bit for bit in made.bank_bits)
    write_mask = sum(1 << bit for bit in made.write_bits)
    assert made.banks * made.rows * made.word >= size
    assert made.replicas <= (max_replicates or len(sites))
    for number, site in enumerate(sites):
        for address in range(0, size, site.width):
            if address & site.known_mask != site.known_bits:
                continue
            span = range(address, address + site.width)
            if site.store:
                (column,) = {byte & write_mask for byte in span}
                users = made.write_ports[column]
            else:
                ports = (port for port in made.read_ports if port.bank == address & bank_mask)
                (port,) = (port for port in ports if number in port.loads)
                assert all(byte % made.word & -port.width in port.offsets for byte in span)
                users = port.loads
            assert number in users
            assert made.shared[number] or len(users) == 1
