"""Each timing rule of the `ddr` memory, to the cycle."""

import pytest
from puppet import BASE, WIDE, Script, opened, run, words

from ndpipe.errors import OptionError, RunError

OPENING, TURNAROUND, LATENCY = 12, 8, 48
REFRESH, PERIOD = 992, 1024


def place(row, beat=0, bus=32):
    """An address. BASE is the start of a row of bank 0."""
    return BASE + (128 * row + beat) * bus // 8


def play(script, x=None, **options):
    """Plays a script from reset, so that its cycle 0 is the first of a refresh period."""
    x = x or words(count=32768)
    with opened(memory="ddr", **options) as engine:
        first = run(engine, script.job(words(count=32768))).started
    with opened(memory="ddr", **options) as engine:
        engine.transport.run(-first % PERIOD)
        return script.play(engine, x)


def turns(answers):
    """The cycles in which these answers had the bus."""
    return [answer.cycle - LATENCY for answer in answers]


def span(first, count):
    return list(range(first, first + count))


def test_read_data_comes_48_cycles_after_its_turn_a_beat_a_cycle():
    log = play(Script().read(place(0)).read(place(0, 2), 4, at=100, id=6))
    assert log.r[1:] == [(148 + k, 6, k == 3, False, 2 + k) for k in range(4)]


@pytest.mark.parametrize(
    ("address_at", "data_at", "arrival"), [(100, 100, 102), (100, 110, 112), (109, 100, 109)]
)
def test_a_write_arrives_when_complete_and_is_answered_48_cycles_after_its_last_turn(
    address_at, data_at, arrival
):
    script = Script().write(place(0), [0])
    log = play(script.write(place(0), [1, 2, 3], at=address_at, data_at=data_at, id=5))
    assert (log.b[1].cycle, log.b[1].id) == (arrival + 2 + 48, 5)


def test_requests_are_taken_at_once_and_an_open_row_leaves_no_gaps():
    script = Script()
    for k in range(32):
        script.read(place(0, 4 * k), 4, id=7 - k % 8)
    log = play(script)
    assert [address.cycle for address in log.ar] == span(0, 32)
    assert turns(log.r) == span(OPENING, 128)
    assert [beat.data for beat in log.r] == span(0, 128)


def test_a_burst_to_an_open_row_does_not_overtake():
    log = play(Script().read(place(0)).read(place(1), at=100, id=1).read(place(0), at=101, id=2))
    assert [beat.id for beat in log.r] == [0, 1, 2]
    assert turns(log.r) == [12, 112, 113]


def test_reads_and_writes_share_the_bus_and_each_change_idles_it_8_cycles():
    script = Script().read(place(0), 20).write(place(0), [1] * 4).write(place(0), [2] * 2)
    log = play(script.read(place(0), 3, at=10))
    assert turns(log.r) == span(12, 20) + span(46 + TURNAROUND, 3)
    assert turns(log.b) == [32 + TURNAROUND + 3, 45]


@pytest.mark.parametrize(("at", "turn"), [(13, 21), (20, 21), (21, 21), (22, 22)])
def test_idle_cycles_count_towards_a_change_of_direction(at, turn):
    assert turns(play(Script().read(place(0)).write(place(0), [1], at=at)).b) == [turn]


def test_a_row_opens_during_a_change_of_direction():
    log = play(Script().read(place(0)).write(place(8), [1], at=1))
    assert turns(log.b) == [13 + OPENING]


@pytest.mark.parametrize(("read_at", "read", "write"), [(5, 17, 26), (6, 26, 17)])
def test_a_read_goes_before_a_write_of_the_same_cycle(read_at, read, write):
    log = play(Script().write(place(0), [1], at=5).read(place(0), at=read_at))
    assert (turns(log.r), turns(log.b)) == ([read], [write])


def test_a_write_that_lacks_data_holds_up_nothing():
    log = play(Script().write(place(0), [1], data_at=100).read(place(0), at=5))
    assert (turns(log.r), turns(log.b)) == ([17], [100])


@pytest.mark.parametrize("options", [{"bus": 32}, WIDE], ids=["narrow", "wide"])
def test_a_row_has_128_beats(options):
    bus = options["bus"]
    script = Script(bus=bus)
    for k, beat in enumerate([0, 127, 128, 255, 256]):
        script.read(place(0, beat, bus), at=100 * k)
    assert turns(play(script, **options).r) == [12, 100, 212, 300, 412]


@pytest.mark.parametrize("other", range(1, 17))
def test_only_every_eighth_row_shares_a_bank(other):
    log = play(Script().read(place(0)).read(place(other), at=100).read(place(0), at=200))
    assert turns(log.r) == [12, 112, 212 if other % 8 == 0 else 200]


@pytest.mark.parametrize(("at", "turn"), [(1, 28), (16, 28), (17, 29)])
def test_opening_starts_once_the_burst_has_arrived_and_its_bank_is_free(at, turn):
    log = play(Script().read(place(0), 4).read(place(8), at=at))
    assert turns(log.r) == [*span(12, 4), turn]


def test_writes_open_rows_too():
    script = Script().write(place(0), [1]).write(place(8), [2]).read(place(8), at=100)
    log = play(script)
    assert (turns(log.b), turns(log.r)) == ([12, 25], [100])


@pytest.mark.parametrize(("beats", "gap"), [(4, 8), (11, 1), (12, 0), (20, 0)])
def test_opening_hides_behind_another_banks_transfer(beats, gap):
    log = play(Script().read(place(0), 4).read(place(1), beats).read(place(8)))
    assert turns(log.r) == [*span(12, 4 + beats), 16 + beats + gap]


def test_a_burst_that_runs_into_the_next_row_opens_it_from_its_arrival():
    script = Script().read(place(0)).read(place(0, 126), 4, at=100).read(place(1, 112), 20, at=200)
    assert turns(play(script).r) == [12, 100, 101, 112, 113, *span(200, 20)]


def test_a_narrow_transfer_takes_a_whole_turn_and_stays_in_its_row():
    log = play(Script().read(place(0)).read(place(0, 127), 5, size=0, at=100))
    assert turns(log.r) == [12, *span(100, 4), 112]


@pytest.mark.parametrize("period", [0, PERIOD, 2 * PERIOD])
def test_refresh_pauses_a_burst_for_32_of_every_1024_cycles_and_leaves_its_row_open(period):
    log = play(Script().read(place(0)).read(place(0), 8, at=period + REFRESH - 3))
    assert turns(log.r[1:]) == span(period + REFRESH - 3, 3) + span(period + PERIOD, 5)


def test_refresh_pauses_a_write():
    log = play(Script().write(place(0), [1] * 4, at=REFRESH - OPENING - 3))
    assert turns(log.b) == [PERIOD]


@pytest.mark.parametrize(("at", "turn"), [(REFRESH, PERIOD), (PERIOD - 5, PERIOD + 7)])
def test_opening_and_a_change_of_direction_go_on_during_refresh(at, turn):
    script = Script().read(place(0)).read(place(0), at=REFRESH - 1).write(place(8), [1], at=at)
    assert turns(play(script).b) == [turn]


def test_refused_answers_wait_without_holding_up_the_bus():
    script = Script(hold=200).read(place(0), 4).write(place(0), [1], at=1).read(place(8), at=145)
    log = play(script)
    assert [beat.cycle for beat in log.r] == [*span(200, 4), 145 + OPENING + LATENCY]
    assert [response.cycle for response in log.b] == [200]


def test_a_write_shows_only_to_reads_that_follow_its_response():
    script, x = Script().write(place(0, 1), [99]), words(count=3)
    for at in (1, 60, 61):
        script.read(place(0, 1), at=at)
    log = play(script, x)
    assert [response.cycle for response in log.b] == [60]
    assert [beat.data for beat in log.r] == [1, 1, 99]
    assert x.data.view("<u4").tolist() == [0, 99, 2]


def test_a_row_stays_open_between_launches():
    with opened(memory="ddr") as engine:
        logs = [Script().read(BASE).play(engine, words()) for _ in range(2)]
    assert [turns(log.r) for log in logs] == [[OPENING], [0]]


@pytest.mark.parametrize(
    ("script", "verb"),
    [(Script().write(BASE + 256, [1]), "wrote"), (Script().read(BASE + 248, 4), "read")],
)
def test_a_stray_access_names_the_argument(script, verb):
    message = f"{verb} outside every buffer, at address 0x10100: .* nearest argument, 'x'"
    with opened(memory="ddr") as engine, pytest.raises(RunError, match=message):
        run(engine, script.job(words()))


@pytest.mark.parametrize("engine", ["cocotb-icarus", "cocotb-verilator"])
def test_the_cocotb_engines_refuse_it(engine):
    with pytest.raises(
        OptionError, match=f"'ddr' needs the engine 'verilator' or 'icarus'; with '{engine}'"
    ):
        opened(engine, memory="ddr")
