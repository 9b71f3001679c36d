"""These checks are PyOpenCL programs. test_opencl_api.py runs them under `ndpipe exec`."""

import pytest


@pytest.fixture(scope="session")
def context():
    import pyopencl as cl

    return cl.Context(dev_type=cl.device_type.ACCELERATOR)


@pytest.fixture
def queue(context):
    import pyopencl as cl

    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
