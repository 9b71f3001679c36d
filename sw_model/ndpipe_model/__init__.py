"""The golden model: runs a program's unoptimised IR, sharing only the front end with the compiler.

`lowering` flattens a kernel to operations on words, `instrument` adds what the `checks` need,
`codegen` prints the result as Python, and `running` runs that code on batches of work-groups.
"""

from ndpipe_model.model import Model

__all__ = ["Model"]
