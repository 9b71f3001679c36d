"""What a kernel calls, and whether hardware can be made of it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from ndpipe.errors import Location, SourceError
from ndpipe.frontend.builtins import CHANNEL_READ, CHANNEL_WRITE, COMPUTE_ID, demangle
from ndpipe.frontend.dialect import CACHE_HINT, HINT
from ndpipe.frontend.llvm import Function, Instruction, Module, Variable, globals_in

TWIN_PREFIX = "__clang_ocl_kern_imp_"
"""clang moves a kernel's body into an ordinary function of this name, which the kernel calls."""

ASYNC_COPIES = ("async_work_group_copy", "async_work_group_strided_copy")
WAIT_FOR_COPIES = "wait_group_events"

# The built-in functions that clang does not mangle.
_PLAIN_BUILTINS = ("printf", "__to_global", "__to_local", "__to_private")
_PRELUDE = (CHANNEL_READ, CHANNEL_WRITE, COMPUTE_ID, HINT, CACHE_HINT)
_UNSUPPORTED = {
    "__translate_sampler_initializer": "images and samplers",
    "__enqueue_kernel": "kernels that enqueue kernels",
}


def instructions(function: Function) -> Iterator[Instruction]:
    for block in function.blocks:
        yield from block.instructions


def variables_used(module: Module, instruction: Instruction) -> dict[str, Variable]:
    """Those that an instruction names, and those that their initial values point at."""
    found: dict[str, Variable] = {}
    pending = [name for operand in instruction.operands for name in globals_in(operand)]
    for name in pending:
        if name in module.variables and name not in found:
            found[name] = module.variables[name]
            pending += found[name].points_at
    return found


def reachable(
    module: Module, kernel: Function, start: Location, external: Container[str] = ()
) -> list[Function]:
    """The kernel and every function with a body that it can call. Refuses what has no hardware.

    The `external` functions need no body.
    """
    found = {kernel.name: kernel}
    # The calls being followed, outermost first, each with the instructions still to look at.
    path = {kernel.name: instructions(kernel)}
    while path:
        instruction = next(path[next(reversed(path))], None)
        if instruction is None:
            path.popitem()
            continue
        location = instruction.location or start
        _check_variables(module, instruction, location)
        sized = instruction.opcode == "alloca" and instruction.operands
        if sized or instruction.callee.startswith("llvm.stacksave"):
            what = "memory that is allocated at run time cannot be built as hardware"
            raise SourceError.at(location, what, "Declare an array of a constant size.")
        if instruction.opcode != "call":
            continue
        callee = module.functions.get(instruction.callee)
        if callee is None:
            what = "inline assembly and indirect calls cannot be built as hardware"
            raise SourceError.at(location, what)
        if callee.name in path:
            raise _recursion(list(path), callee.name, location)
        if not callee.blocks:
            if callee.name not in external:
                _check_builtin(callee, location)
        elif callee.name not in found:
            found[callee.name] = callee
            path[callee.name] = instructions(callee)
    return list(found.values())


def builtins_called(module: Module, functions: Iterable[Function]) -> set[str]:
    callees = {each.callee for function in functions for each in instructions(function)} - {""}
    return {demangle(callee).name for callee in callees if not module.functions[callee].blocks}


def _source_name(function: str) -> str:
    return demangle(function).name.removeprefix(TWIN_PREFIX)


def _recursion(path: list[str], callee: str, location: Location) -> SourceError:
    cycle = " -> ".join(map(_source_name, [*path[path.index(callee) :], callee]))
    what = f"recursion is not allowed in OpenCL C: {cycle}"
    return SourceError.at(location, what, "Write it as a loop.")


def _check_builtin(callee: Function, location: Location) -> None:
    for prefix, feature in _UNSUPPORTED.items():
        if callee.name.startswith(prefix):
            raise SourceError.at(location, f"{feature} are not supported yet")
    if callee.name.startswith("llvm.") or callee.name in _PLAIN_BUILTINS + _PRELUDE:
        return
    # Only a function that the user declared has a line.
    if callee.name.startswith("_Z") and callee.location is None:
        return
    what = f"'{_source_name(callee.name)}' is declared but never defined"
    raise SourceError.at(location, what, "Give it a body here, or in a file named with --library.")


def _check_variables(module: Module, instruction: Instruction, location: Location) -> None:
    for name, variable in variables_used(module, instruction).items():
        if variable.initializer is None:
            what = f"'{name}' is declared but never defined"
            raise SourceError.at(location, what, "Give it a value in this file.")
