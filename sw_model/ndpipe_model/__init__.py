"""The golden model: runs a program's unoptimised IR, sharing only the front end with the compiler.

`lower` flattens a kernel to operations on `words`, `flow` orders its blocks, `codegen` prints them
as Python, and `launch` runs that code on batches of work-groups. The `scheduler` shares time
among launches, which meet in `channels`.
"""

from ndpipe_model.model import Model

__all__ = ["Model"]
