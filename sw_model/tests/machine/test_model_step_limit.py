"""The default limit on steps follows the size of a launch's buffers."""

import numpy as np
import pytest

import ndpipe
from ndpipe_model.machine import watchdog

ENDLESS = "kernel void k(global int *p) { for (int i = 0; i != 1; i += 2) p[i & 3] += i; }"


@pytest.mark.parametrize(
    ("words", "options", "steps"),
    [(4, {}, "54,000"), (400, {}, "90,000"), (4, {"max_steps": 70_000}, "70,000")],
)
def test_an_endless_loop_is_told_its_limit(words, options, steps, tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "_LEAST_STEPS", 50_000)
    monkeypatch.setattr(watchdog, "DEFAULT_MAX_STEPS", 90_000)
    (tmp_path / "k.cl").write_text(ENDLESS)
    launch = ndpipe.Launch("k", [np.zeros(words, np.int32)])
    with pytest.raises(ndpipe.RunError, match=rf"(?s)k.cl:1:.*after {steps} steps.*--max-steps"):
        ndpipe.build(tmp_path / "k.cl").run(launch, engine="model", **options)
