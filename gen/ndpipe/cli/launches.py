"""Matches the launches on a command line with the kernels of a design."""

from __future__ import annotations

from ndpipe.cli.parser import Request
from ndpipe.cli.values import Reader
from ndpipe.errors import LaunchError
from ndpipe.frontend.program import PIPE
from ndpipe.host.arguments import Misfit
from ndpipe.host.built import Built
from ndpipe.host.call import find_kernel
from ndpipe.host.launch import Launch
from ndpipe.runtime.manifest import Argument
from ndpipe.wording import suggest

_POINTERS = ("global", "constant")


def make_launches(built: Built, requests: list[Request], reader: Reader) -> list[Launch]:
    binder = _Binder(built, requests, reader)
    return [
        Launch(
            name,
            [binder.value(index, argument) for argument in binder.args[index]],
            global_size=request.global_size or (1,),
            local_size=request.local_size,
            background=request.background,
        )
        for index, (request, name) in enumerate(zip(requests, binder.kernels, strict=True))
    ]


class _Binder:
    """Reads each argument once, so that `@KERNEL.NAME` gives the very same array."""

    def __init__(self, built: Built, requests: list[Request], reader: Reader) -> None:
        self.kernels = [_kernel_of(built, request) for request in requests]
        self.args = [built.manifest.kernels[name].args for name in self.kernels]
        self._requests = requests
        self._reader = reader
        self._values: dict[tuple[int, str], object] = {}
        self._begun: set[tuple[int, str]] = set()

    def value(self, index: int, argument: Argument) -> object:
        key = index, argument.name
        if key not in self._values:
            text = self._requests[index].values[argument.name]
            try:
                if key in self._begun:
                    raise Misfit(f"is given {text}, which leads back to itself")
                self._begun.add(key)
                if text.startswith("@") and argument.kind in _POINTERS:
                    self._values[key] = self._shared(index, text)
                else:
                    self._values[key] = self._reader.read(argument, text)
            except Misfit as misfit:
                raise misfit.of(self.kernels[index], argument) from None
        return self._values[key]

    def _shared(self, index: int, text: str) -> object:
        """Looks in earlier launches from the latest back, then in this one and those after it."""
        order = [*reversed(range(index)), *range(index, len(self.kernels))]
        buffers: dict[str, tuple[int, Argument]] = {}
        for other in order:
            for argument in self.args[other]:
                if argument.kind in _POINTERS:
                    name = f"@{self.kernels[other]}.{argument.name}"
                    buffers.setdefault(name, (other, argument))
        if text not in buffers:
            raise Misfit(f"is given {text}, which is no launch's buffer; {suggest(text, buffers)}")
        return self.value(*buffers[text])


def _kernel_of(built: Built, request: Request) -> str:
    """The name of the request's kernel, if the request gives exactly its arguments."""
    choices = list(built.manifest.launchable)
    if request.kernel is None and len(choices) > 1:
        raise LaunchError(
            f"{built.name} has {len(choices)} kernels, so say which to run with "
            f"--launch KERNEL; choose from {', '.join(choices)}"
        )
    only = next(iter(choices or built.manifest.kernels))
    chosen = only if request.kernel is None else request.kernel
    kernel = find_kernel(built, chosen)
    names = [argument.name for argument in kernel.args]
    for name in request.values:
        if name not in names:
            raise LaunchError(f"{chosen} has no argument named '{name}'; {suggest(name, names)}")
    request.values.update({each.name: "null" for each in kernel.args if each.type == PIPE})
    if missing := [argument for argument in kernel.args if argument.name not in request.values]:
        raise LaunchError(
            f"{chosen}: no value is given for "
            + ", ".join(f"'{argument.name}' ({argument.type})" for argument in missing)
            + "\nGive each as NAME=VALUE; `ndpipe run --help` lists the forms."
        )
    return chosen
