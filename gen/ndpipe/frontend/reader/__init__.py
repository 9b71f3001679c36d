"""Reads LLVM 22 IR, as clang and opt print it, in time linear in its length.

llvmlite would not replace this: it gives metadata, comparison predicates and the types of
`getelementptr` only as an instruction's text, which would then need this parser anyway.
"""

from ndpipe.frontend.reader.metadata import Metadata
from ndpipe.frontend.reader.module import parse, parse_with_metadata

__all__ = ["Metadata", "parse", "parse_with_metadata"]
