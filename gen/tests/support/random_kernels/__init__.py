"""Random kernels that end, have no races, and rely on nothing that OpenCL leaves open."""

from random_kernels.case import Case
from random_kernels.draft import Draft
from random_kernels.writer import random_draft

__all__ = ["Case", "Draft", "random_draft"]
