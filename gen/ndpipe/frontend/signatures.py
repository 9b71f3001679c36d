"""A kernel's signature: its arguments, and the launches that its attributes allow."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from ndpipe.errors import Location, SourceError
from ndpipe.frontend import calls, dialect
from ndpipe.frontend.access import Flow, accesses
from ndpipe.frontend.annotations import Annotations, Stated, whole_number
from ndpipe.frontend.builtins import BARRIERS, COMPUTE_ID, WORK_ITEM_FUNCTIONS, demangle
from ndpipe.frontend.ctype import parameter_types
from ndpipe.frontend.diagnostics import Diagnostic, ignored
from ndpipe.frontend.layout import Layout
from ndpipe.frontend.llvm import Function, Module, OpaqueType, PointerType, Scalar, Space
from ndpipe.frontend.program import PIPE, Argument, Signature
from ndpipe.frontend.reader import Metadata
from ndpipe.job import Triple
from ndpipe.options import LARGEST_CACHE

DEFAULT_GROUP_SIZE = 256
DEFAULT_LOCAL_BYTES = 16 * 1024

_KINDS: dict[Space, Literal["global", "constant", "local"]] = {
    Space.GLOBAL: "global",
    Space.CONSTANT: "constant",
    Space.LOCAL: "local",
}
_GROUP_COPIES = (*calls.ASYNC_COPIES, calls.WAIT_FOR_COPIES)
_OPAQUE_FEATURES = {"spirv.Queue": "device queues"}


class Signatures:
    """Works out the signatures of one module's kernels."""

    def __init__(
        self,
        module: Module,
        metadata: Metadata,
        annotations: Annotations,
        constant_cache: int | None,
    ) -> None:
        self.warnings: list[Diagnostic] = []
        self._module = module
        self._metadata = metadata
        self._annotations = annotations
        self._constant_cache = constant_cache
        self._layout = Layout(module.pointer_bits)

    def of(self, functions: Sequence[Function], location: Location) -> Signature:
        """Of the first function, given all the others that it calls."""
        kernel = functions[0]
        stated = self._annotations.kernels[kernel.name]
        autorun = "autorun" in stated
        if kernel.name not in self._metadata.subprograms:
            what = f"the kernel '{kernel.name}' cannot be built with the attribute 'nodebug'"
            raise SourceError.at(location, what)
        places = self._argument_places(kernel, location)
        if autorun and places:
            what = f"the autorun kernel '{kernel.name}' cannot have arguments: no host launches it"
            raise SourceError.at(places[0], what, "Send it the values through a channel.")
        self._check_queries(functions, autorun, location)
        called = calls.builtins_called(self._module, functions)
        has_barrier = not called.isdisjoint({*BARRIERS, *_GROUP_COPIES})
        required = _required_size(kernel)
        simd = _simd(stated, required)
        shape = _compute_shape(stated)
        units = math.prod(shape)
        many_items = math.prod(required or ()) > 1
        ndrange = has_barrier or many_items or units > 1 or bool(called & WORK_ITEM_FUNCTIONS)
        return Signature(
            name=kernel.name,
            location=location,
            args=tuple(self._arguments(functions, places)),
            kind="autorun" if autorun else "ndrange" if ndrange else "task",
            reqd_work_group_size=required,
            max_work_group_size=_largest_group(stated, required, has_barrier),
            default_group_bound=has_barrier and not (required or "max_work_group_size" in stated),
            declared_task=self._declared_task(stated, many_items),
            uses_global_offset=bool(_number(stated, "uses_global_work_offset", 1)),
            simd=simd,
            compute_units=units,
            groups_in_flight=_number(stated, "ndpipe_groups_in_flight", 0) or None,
            compute_shape=shape if autorun else (1, 1, 1),
        )

    def outline(self, kernel: Function, location: Location) -> Signature:
        """Of a kernel whose arguments no host can give."""
        what = f"'{kernel.name}' cannot be launched, as images and samplers are not supported yet"
        self.warnings.append(Diagnostic("warning", location, what))
        places = [location] * len(kernel.parameters)
        return Signature(kernel.name, location, tuple(self._arguments([kernel], places)), "task")

    def _check_queries(self, functions: Sequence[Function], autorun: bool, start: Location) -> None:
        kernel = functions[0].name
        for call in (each for f in functions for each in calls.instructions(f) if each.callee):
            name = demangle(call.callee).name
            place = call.location or start
            if autorun and name in (*WORK_ITEM_FUNCTIONS, *_GROUP_COPIES):
                what = f"the autorun kernel '{kernel}' has no work-items, so it cannot call {name}"
                raise SourceError.at(place, what, "get_compute_id tells its copies apart.")
            if name != COMPUTE_ID:
                continue
            if not autorun:
                what = f"get_compute_id needs an autorun kernel, and '{kernel}' is not one"
                raise SourceError.at(place, what, "Pass the number as an argument.")
            if isinstance(dimension := call.operands[0], Scalar) and dimension.bits > 2:
                raise SourceError.at(place, "get_compute_id takes the dimension 0, 1 or 2")

    def _argument_places(self, kernel: Function, location: Location) -> list[Location]:
        """Where each argument is declared. Refuses the kinds that have no hardware."""
        lines = {variable.name: variable.location for variable in kernel.variables.values()}
        places = [lines.get(parameter.name, location) for parameter in kernel.parameters]
        for parameter, place in zip(kernel.parameters, places, strict=True):
            if isinstance(parameter.type, OpaqueType):
                feature = _OPAQUE_FEATURES.get(parameter.type.name, "images and samplers")
                hint = f"Pass the data of '{parameter.name}' through a __global pointer."
                raise SourceError.at(place, f"{feature} are not supported yet", hint)
        return places

    def _arguments(
        self, functions: Sequence[Function], places: Sequence[Location]
    ) -> Iterator[Argument]:
        kernel = functions[0]
        access, hinted = accesses(functions), _cache_hints(functions)
        for parameter, name, type, place in zip(
            kernel.parameters,
            map(str, kernel.metadata.get("kernel_arg_name", ())),
            parameter_types(self._metadata, kernel.name),
            places,
            strict=True,
        ):
            name = name or f"arg{kernel.parameters.index(parameter)}"
            if not (type.pointee and isinstance(parameter.type, PointerType)):
                alignment = parameter.align or self._layout.alignment(parameter.type)
                value = Argument(
                    name, "value", type.name, type.size, place, type.scalar, type.size, alignment
                )
                yield replace(value, members=type.members)
                continue
            kind = _KINDS[parameter.type.space]
            stated = self._annotations.arguments[kernel.name, name]
            local_bytes = _number(stated, "local_mem_size", DEFAULT_LOCAL_BYTES)
            cache = self._constant_cache if kind == "constant" else None
            cache = hinted.get(parameter.name, cache) if kind != "local" else None
            yield Argument(
                name=name,
                kind=kind,
                type=PIPE if dialect.PIPE in type.name else type.name,
                size=self._layout.size(parameter.type),
                location=place,
                scalar=type.pointee.scalar,
                element_size=type.pointee.size,
                members=type.pointee.members,
                alignment=parameter.align or 1,
                restrict="noalias" in parameter.flags,
                access="read" if kind == "constant" else access[parameter.name],
                local_bytes=local_bytes if kind == "local" else None,
                cache_bytes=stated["ndpipe_cache"].values[0] if "ndpipe_cache" in stated else cache,
            )

    def _declared_task(self, stated: Stated, many_items: bool) -> bool:
        limit = stated.get("max_global_work_dim")
        if limit and limit.values != (0,):
            why = "only the value 0 changes the hardware"
            self.warnings.append(ignored("attribute", "max_global_work_dim", limit.location, why))
            limit = None
        declaration = stated.get("task") or limit or stated.get("autorun")
        if declaration and many_items:
            what = "this kernel runs as one work-item, but its reqd_work_group_size asks for more"
            raise SourceError.at(declaration.location, what, "Remove one of the two attributes.")
        return declaration is not None


def _cache_hints(functions: Sequence[Function]) -> dict[str, int]:
    """By parameter, the largest cache that a `__burst_coalesced_cached_load` asks for."""
    hints = [
        (f, c) for f in functions for c in calls.instructions(f) if c.callee == dialect.CACHE_HINT
    ]
    sizes: dict[str, int] = {}
    flow = Flow(functions if hints else functions[:1])
    for function, call in hints:
        size = min(max(whole_number(call.operands[0]) or 0, 0), LARGEST_CACHE)
        for _, name in flow.targets(function.name, call.operands[1]) & flow.arguments.keys():
            sizes[name] = max(size, sizes.get(name, 0))
    return sizes


def _number(stated: Stated, name: str, default: int) -> int:
    return stated[name].values[0] if name in stated else default


def _required_size(kernel: Function) -> Triple | None:
    if "reqd_work_group_size" not in kernel.metadata:
        return None
    x, y, z = (int(size) % 2**32 for size in kernel.metadata["reqd_work_group_size"])
    return x, y, z


def _largest_group(stated: Stated, required: Triple | None, has_barrier: bool) -> int | None:
    bound = stated.get("max_work_group_size")
    if bound and required and math.prod(required) > math.prod(bound.values):
        what = (
            f"max_work_group_size allows {math.prod(bound.values)} work-items, "
            f"but reqd_work_group_size asks for {math.prod(required)}"
        )
        raise SourceError.at(bound.location, what, "Remove max_work_group_size.")
    if required:
        return math.prod(required)
    if bound:
        return math.prod(bound.values)
    return DEFAULT_GROUP_SIZE if has_barrier else None


def _compute_shape(stated: Stated) -> Triple:
    units = stated.get("num_compute_units")
    if units and len(units.values) > 1 and "autorun" not in stated:
        what = "'num_compute_units' takes several numbers only on an autorun kernel"
        hint = f"Write num_compute_units({math.prod(units.values)})."
        raise SourceError.at(units.location, what, hint)
    x, y, z, *_ = *(units.values if units else ()), 1, 1, 1
    return x, y, z


def _simd(stated: Stated, required: Triple | None) -> int:
    lanes = _number(stated, "num_simd_work_items", 1)
    if lanes == 1:
        return lanes
    location = stated["num_simd_work_items"].location
    attribute = f"num_simd_work_items({lanes})"
    is_power = lanes.bit_count() == 1
    if required is None:
        width = 1 << (lanes.bit_length() - 1)
        hint = (
            f"Add __attribute__((reqd_work_group_size(X, 1, 1))) with X a multiple of {width}, "
            f"such as {width}, {2 * width} or {4 * width}."
        )
        if not is_power:
            hint = f"The width must be a power of two, such as {width}. {hint}"
        raise SourceError.at(location, f"{attribute} needs reqd_work_group_size", hint)
    x = required[0]
    if is_power and x % lanes == 0:
        return lanes
    fault = f"does not divide the work-group's X size, {x}" if is_power else "is not a power of two"
    widths = ", ".join(str(1 << n) for n in range(x.bit_length()) if x % (1 << n) == 0)
    hint = f"Widths that work with an X size of {x}: {widths}."
    raise SourceError.at(location, f"{attribute} {fault}", hint)
