"""Atomic operations: their arithmetic, and the units that perform them on global memory."""

from ndpipe.hw.atomics.engine import AtomicEngine
from ndpipe.hw.atomics.operation import Atomic
from ndpipe.hw.atomics.port import AtomicPort
from ndpipe.hw.atomics.register import RegisterEngine
from ndpipe.hw.atomics.site import AtomicSite

__all__ = ["Atomic", "AtomicEngine", "AtomicPort", "AtomicSite", "RegisterEngine"]
