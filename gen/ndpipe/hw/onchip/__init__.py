"""The RAM behind `__local` arrays, private arrays and `__constant` tables."""

from ndpipe.hw.onchip.banked import READ_LATENCY, BankedMemory
from ndpipe.hw.onchip.plan import Plan, Site, Wishes
from ndpipe.hw.onchip.planner import plan_memory
from ndpipe.hw.onchip.sharing import (
    ATOMIC_CAPACITY,
    ATOMIC_LATENCY,
    SHARED_CAPACITY,
    SHARED_LATENCY,
)

__all__ = [
    "ATOMIC_CAPACITY",
    "ATOMIC_LATENCY",
    "READ_LATENCY",
    "SHARED_CAPACITY",
    "SHARED_LATENCY",
    "BankedMemory",
    "Plan",
    "Site",
    "Wishes",
    "plan_memory",
]
