"""A launch that has passed every check, and the jobs that carry it out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from ndpipe.errors import LaunchError
from ndpipe.host.arguments import pack
from ndpipe.host.launch import Launch
from ndpipe.host.memory import Region, View
from ndpipe.job import Job, NDRange
from ndpipe.runtime.manifest import Kernel
from ndpipe.runtime.ndrange import plan
from ndpipe.wording import count, suggest

if TYPE_CHECKING:
    from ndpipe.host.built import Built

_ONE_WORK_ITEM = NDRange(1, (1, 1, 1), (1, 1, 1), (0, 0, 0))


@dataclass(frozen=True)
class Call:
    name: str
    kernel: Kernel
    ndrange: NDRange
    args: tuple[bytes | View, ...]
    background: bool

    @property
    def views(self) -> list[View]:
        return [arg for arg in self.args if isinstance(arg, View)]

    def jobs(self, regions: Mapping[View, Region], *, shadow: bool = False) -> list[Job]:
        """What an engine must run, on the buffers themselves or on the model's copies."""
        args = tuple(
            arg
            if isinstance(arg, bytes)
            else regions[arg].address_of(arg).to_bytes(arg.argument.size, "little")
            for arg in self.args
        )
        used = {v: regions[v].shadow if shadow else regions[v].buffer for v in self.views}
        buffers = tuple(dict.fromkeys(used.values()))
        read_only = frozenset(buffers) - {buffer for view, buffer in used.items() if view.written}
        items = self.ndrange.work_items
        # A task has no dispatcher and asks for no ID, so each work-item is one more start.
        task = self.kernel.kind == "task"
        ndrange, starts = (_ONE_WORK_ITEM, items) if task else (self.ndrange, min(items, 1))
        return [
            Job(self.name, ndrange, args, buffers, self.background, read_only=read_only)
            for _ in range(starts)
        ]


def find_kernel(built: Built, name: object) -> Kernel:
    kernels = built.manifest.kernels
    if isinstance(name, str) and name in kernels:
        if kernels[name].kind == "autorun":
            raise LaunchError(
                f"'{name}' is an autorun kernel, so it cannot be launched\n"
                "It starts by itself at reset; reach it through its channels."
            )
        return kernels[name]
    raise LaunchError(
        f"the design built from {built.name} has no kernel named {name!r}; "
        + suggest(name, built.manifest.launchable)
    )


def check_launch(built: Built, launch: object) -> Call:
    if not isinstance(launch, Launch):
        raise LaunchError(
            f"expected an ndpipe.Launch, not a {type(launch).__name__}\n"
            "Pass each launch as an argument of its own, as in run(*launches)."
        )
    name, kernel = launch.kernel, find_kernel(built, launch.kernel)
    pairs = zip(kernel.args, _given_arguments(name, kernel, launch.args), strict=True)
    args = tuple(pack(name, argument, given) for argument, given in pairs)
    ndrange = plan(name, kernel, launch.global_size, launch.local_size, launch.global_offset)
    return Call(name, kernel, ndrange, args, bool(launch.background))


def _given_arguments(name: str, kernel: Kernel, args: object) -> Sequence[object]:
    given = cast(Sequence[object], args) if isinstance(args, list | tuple) else None
    if given is not None and len(given) == len(kernel.args):
        return given
    declared = f"{name}({', '.join(f'{arg.type} {arg.name}' for arg in kernel.args)})"
    if given is None:
        raise LaunchError(f"the arguments of {declared} must be in a list")
    raise LaunchError(
        f"{declared} takes {count(len(kernel.args), 'argument')}, but is given {len(given)}"
    )
