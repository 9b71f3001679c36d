"""The examples on the engine `soc`: with SDR, with SDR that has no data masks, and with DDR3."""

import runpy

import numpy as np
import pytest
from kernel_rig import EXAMPLES, build

from ndpipe import Launch, Local

pytestmark = pytest.mark.slow
BOARDS = ["ulx3s", "colorlight-i5", "ecpix5"]


@pytest.mark.parametrize("board", BOARDS)
def test_the_examples_are_right(board, tmp_path):
    names = ("saxpy", "reduce", "gather", "bfs")
    (tmp_path / "all.cl").write_text("".join(f'#include "{name}.cl"\n' for name in names))
    design = build(tmp_path / "all.cl", f"-I{EXAMPLES}", f"--board={board}")
    dice, bfs = np.random.default_rng(1), runpy.run_path(str(EXAMPLES / "bfs.py"))
    x, y = np.arange(256, dtype=np.float32), np.ones(256, np.float32)
    terms, sums = dice.integers(0, 99, 256, np.int32), np.zeros(4, np.int32)
    plan, edges = dice.integers(0, 4, 64, np.int32), dice.integers(0, 32, (64, 2))
    parcels, routes = np.ones(4, "f4,f4,i4,i4"), np.zeros(4, "f4,f4,f4,i4")
    parcels["f0"], routes["f0"], routes["f1"], routes["f3"] = [1, 2, 3, 4], 2, 5, [0, 1, 0, 0]
    cost = np.ones(16, np.float32)
    with design.open(engine="soc", check=True) as device:
        device.run(
            Launch("saxpy", [2.0, x, y], 256),
            Launch("reduce", [terms, sums, Local(256)], 256, 64),
            Launch("gather", [plan, parcels, routes, cost, 4], 16),
        )
        level, _ = bfs["search"](device, edges, 32)
    assert y.tolist() == (2 * x + 1).tolist()
    assert sums.tolist() == terms.reshape(4, 64).sum(1).tolist()
    assert len(set(cost.tolist())) > 4  # the check has compared them with the model's
    assert level == bfs["search_in_python"](edges, 32)
