"""OpenCL's calls, each with the checks and the error codes that the specification gives it."""

from ndpipe.opencl.api import absent, contexts, device, kernels, memory, programs, queues, transfers
from ndpipe.opencl.calls import TABLE

__all__ = [
    "TABLE",
    "absent",
    "contexts",
    "device",
    "kernels",
    "memory",
    "programs",
    "queues",
    "transfers",
]
