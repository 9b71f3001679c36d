"""LLVM IR to the region IR."""

from ndpipe.passes.lower.regions import lower

__all__ = ["lower"]
