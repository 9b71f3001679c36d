"""Gives every bench the fixture `simulate`."""

import functools

import pytest

pytest.register_assert_rewrite("bench")  # which must come before its import

import bench  # noqa: E402


@pytest.fixture
def simulate(request, tmp_path_factory):
    """Runs the cocotb tests of the calling file on a component: see `bench.simulate`."""
    folders = functools.partial(tmp_path_factory.mktemp, "bench")
    return functools.partial(bench.simulate, request.module.__name__, folders)
