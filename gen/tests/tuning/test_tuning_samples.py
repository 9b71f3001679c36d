"""Samples of launches, and what the model's survey makes of them."""

from pathlib import Path

import numpy as np
import pytest
from kernel_rig import build, line_of

import ndpipe
from ndpipe import Launch, Local
from ndpipe.host.sample import Sample
from ndpipe.tuning.sampling import sample_of_host, sample_of_launches, survey

SOURCE = Path(__file__).with_name("tuned.cl")


def replayed(sample):
    with build(SOURCE).open(engine="model") as device:
        return [each.results for each in sample.replay(device)]


def surveyed(launch):
    built = build(SOURCE).built
    (((_, found),),) = survey(built, sample_of_launches(built, [[launch]]))
    return found


def test_a_sample_has_its_own_data_and_keeps_what_overlaps():
    data = np.arange(96, dtype=np.int32)
    launch = Launch("scale", [data[32:], data[:64], 16], 16)
    sample = sample_of_launches(build(SOURCE).built, [[launch]])
    (step,), before = sample.steps, replayed(sample)
    assert [(arg.memory, arg.start, arg.end) for arg in step.launches[0].args[:2]] == [
        (0, 128, 384),
        (0, 0, 256),
    ]
    assert (
        sample.contents[step.memories[0]] == data.tobytes() == np.arange(96, dtype="i4").tobytes()
    )
    data[:] = 0
    assert replayed(sample) == before


def test_a_sample_is_the_same_wherever_its_arrays_lie():
    """Otherwise a second run would not find the first one's trials in the cache."""
    low, high = np.ones((2, 16), np.int32)
    launches = (Launch("scale", [*arrays, 16], 16) for arrays in ((low, high), (high, low)))
    first, second = (sample_of_launches(build(SOURCE).built, [[each]]) for each in launches)
    assert first.steps == second.steps


def test_a_long_program_is_thinned_evenly_and_weighed():
    def host(device):
        x = device.buffer(np.zeros(8, np.int32))
        for n in range(100):
            device.run(Launch("scale", [x, x, n], 8))
        device.run(Launch("mirror", [x, Local(32)], 8, 8))

    sample = sample_of_host(build(SOURCE).built, host)
    *scaled, mirrored = sample.steps
    counts = [bytes.fromhex(step.launches[0].args[2])[0] for step in scaled]
    assert counts == list(range(0, 100, 16))
    assert sum(step.weight for step in scaled) == pytest.approx(100) and mirrored.weight == 1
    assert len(sample.contents) <= len(sample.steps)


def test_a_saved_sample_runs_as_it_did(tmp_path):
    x = np.arange(8, dtype=np.int32)
    stages = [[Launch("mirror", [x, Local(32)], 8, 8)], [Launch("scale", [None, None, 0], 8)]]
    sample, file = sample_of_launches(build(SOURCE).built, stages), tmp_path / "launches.zip"
    file.write_bytes(sample.to_bytes())
    assert Sample.read(file) == sample and len(set(replayed(sample))) == 2
    file.write_bytes(sample.to_bytes()[:-30])
    with pytest.raises(ndpipe.DesignError, match="is no record of launches"):
        Sample.read(file)


def test_the_survey_counts_trips_and_what_lanes_wait_for():
    table, out = np.ones(8, np.int32), np.zeros(64, np.int32)
    (trips,) = surveyed(Launch("triangle", [table, out], 64, 8)).loops.values()
    assert trips.chances == 64 and trips.runs == dict.fromkeys(range(1, 8), 8)
    assert trips.mean() == (28 + 1) / 8 and trips.mean(4) == (4 + 3 * 2 + 1) / 8
    assert trips.in_sets[4] == (3 + 7) / 2


def test_the_survey_tells_a_stream_from_a_table():
    m, sums = np.ones(64 * 32, np.int32), np.zeros(32, np.int32)
    found = surveyed(Launch("rows", [m, sums, 64, 32])).accesses
    (stream,) = (reuse for (at, writes), reuse in found.items() if not writes)
    assert set(stream.misses) == {m.nbytes // 16} and stream.scattered == 0

    found = surveyed(Launch("triangle", [m, np.zeros(1024, np.int32)], 1024, 256)).accesses
    (table,) = (r for (at, _), r in found.items() if at.line == line_of(SOURCE, "table[k]"))
    assert table.missed(1) == 4 * 64 and table.missed(64) == 64
