"""A channel call or a store does not slow a loop by being quicker than the load beside it."""

import numpy as np
import pytest

from ndpipe import Launch

SOURCE = "rates.cl"
COUNT, FILL = 1000, 200
INDEX = np.arange(COUNT, dtype=np.int32)
DATA = 7 * INDEX + 3
EXPECTED = {
    "added": DATA + INDEX,
    "chosen": np.where(INDEX & 1, INDEX, DATA),
    "loaded": DATA,
    "stored": DATA.sum(keepdims=True),
}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("memory", ["ideal", "hostile"])
def test_a_loop_is_right_and_on_the_ideal_memory_starts_an_iteration_a_cycle(design, name, memory):
    with design.open(memory=memory, check=True) as device:
        device.feed("added_in", INDEX)
        result = device.run(Launch(name, [DATA, np.zeros_like(DATA), COUNT]))
        assert device.drain(f"{name}_out").tolist() == EXPECTED[name].tolist()
    assert memory == "hostile" or result.cycles < COUNT + FILL
