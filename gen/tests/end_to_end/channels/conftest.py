"""Each test module names its kernel file in `SOURCE`, and these fixtures build and open that."""

from pathlib import Path

import pytest
from kernel_rig import build


@pytest.fixture(scope="module")
def source(request):
    return Path(__file__).with_name(request.module.SOURCE)


@pytest.fixture(scope="module")
def design(source):
    return build(source)


@pytest.fixture(params=["ideal", "hostile"])
def device(design, request):
    with design.open(memory=request.param, check=True, max_cycles=200_000) as device:
        yield device
