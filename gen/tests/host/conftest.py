from pathlib import Path

import pytest

import ndpipe


@pytest.fixture(scope="session")
def kernels():
    return ndpipe.build(Path(__file__).with_name("kernels.cl"))


@pytest.fixture
def on_model(kernels):
    """Runs one launch of a kernel of kernels.cl on the model."""

    def run(kernel, args, *sizes, **options):
        return kernels.run(ndpipe.Launch(kernel, args, *sizes), engine="model", **options)

    return run
