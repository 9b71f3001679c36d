from pathlib import Path

import pytest
from kernel_rig import build


@pytest.fixture(scope="session")
def design():
    return build(Path(__file__).with_name("kernels.cl"), "--bus-bits=32")
