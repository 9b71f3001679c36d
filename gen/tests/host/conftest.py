"""The design of kernels.cl, and a way to put a model in the hardware's place."""

from pathlib import Path
from types import SimpleNamespace

import pytest

import ndpipe
from ndpipe import sim
from ndpipe.compiler import Compiled


@pytest.fixture(scope="session")
def kernels():
    return ndpipe.build(Path(__file__).with_name("kernels.cl"))


@pytest.fixture
def on_model(kernels):
    """Runs one launch of a kernel of kernels.cl on the model."""

    def run(kernel, args, *sizes, **options):
        return kernels.run(ndpipe.Launch(kernel, args, *sizes), engine="model", **options)

    return run


@pytest.fixture
def as_hardware(monkeypatch):
    """Makes the given engine the one that every device opens. No Verilog is generated."""

    def install(engine):
        nothing = SimpleNamespace(verilog="", probes=())
        monkeypatch.setattr(Compiled, "hardware", lambda _, profile: nothing)
        monkeypatch.setattr(sim, "open_engine", lambda *args, **settings: engine)
        return engine

    return install
