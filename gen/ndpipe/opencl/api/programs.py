"""Making, building and linking programs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from ndpipe.errors import Error, OptionError
from ndpipe.frontend.clang import compile_file
from ndpipe.frontend.libraries import Libraries
from ndpipe.opencl import binaries
from ndpipe.opencl.api.contexts import check_devices
from ndpipe.opencl.calls import Query, UInt, call, text, u32, u64
from ndpipe.opencl.codes import Code, Refusal, require
from ndpipe.opencl.executables import Executable, build
from ndpipe.opencl.objects import Context, Device
from ndpipe.opencl.programs import FAILED, IN_PROGRESS, SUCCESS, Program
from ndpipe.opencl.session import Caller
from ndpipe.opencl.settings import split
from ndpipe.opencl.sources import Objects, Unit, lay_out

_BINARY_SIZES, _BINARIES, _NUM_KERNELS, _KERNEL_NAMES = range(0x1165, 0x1169)
_LIBRARY = "-create-library"
_LINK_OPTIONS = (
    *(_LIBRARY, "-enable-link-options", "-cl-denorms-are-zero", "-cl-no-signed-zeros"),
    *("-cl-no-signed-zeroes", "-cl-unsafe-math-optimizations", "-cl-finite-math-only"),
    "-cl-fast-relaxed-math",
)

_Step = Callable[[Sequence[str]], tuple[Executable | Objects, Sequence[str]]]
"""From the words of the options to a binary and its warnings."""


@call
def clCreateProgramWithSource(
    caller: Caller, context: Context, count: UInt, strings: int, lengths: int
) -> Program:
    require(count and strings)
    addresses = caller.words(strings, count)
    require(all(addresses))
    sizes = caller.words(lengths, count) if lengths else [0] * count
    parts = zip(addresses, sizes, strict=True)
    # Many programs give the size of a buffer that the text does not fill.
    texts = (caller.read(at, size) if size else caller.string(at) for at, size in parts)
    return Program(context, b"".join(each.partition(b"\0")[0] for each in texts))


@call
def clCreateProgramWithBinary(
    caller: Caller, context: Context, count: UInt, devices: int,
    lengths: int, pointers: int, statuses: int,
) -> Program:  # fmt: skip
    require(count and devices)
    check_devices(caller, count, devices)
    require(lengths and pointers)
    sizes, addresses = caller.words(lengths, count), caller.words(pointers, count)
    given = [bool(size and address) for size, address in zip(sizes, addresses, strict=True)]
    caller.write(statuses, u32(*(0 if each else Code.INVALID_VALUE for each in given)))
    require(all(given))
    try:
        binary = binaries.restore(caller.read(addresses[0], sizes[0]))
    except Error as error:
        caller.write(statuses, u32(Code.INVALID_BINARY) * count)
        raise Refusal(Code.INVALID_BINARY, str(error)) from None
    program = Program(context)
    program.replace_binary(binary)
    return program


@call
def clCreateProgramWithBuiltInKernels(
    caller: Caller, context: Context, count: UInt, devices: int, names: int
) -> Program:
    check_devices(caller, count, devices)
    raise Refusal(Code.INVALID_VALUE)  # there are none


@call
def clBuildProgram(
    caller: Caller, program: Program, count: UInt, devices: int,
    options: int, notify: int, user_data: int,
) -> None:  # fmt: skip
    _check_request(caller, count, devices, notify, user_data)
    require(not program.kernels and program.status != IN_PROGRESS, Code.INVALID_OPERATION)
    session, source, binary = caller.session, program.source, program.binary

    def step(words: Sequence[str]) -> tuple[Executable, Sequence[str]]:
        if source is not None:
            units = (Unit(source.decode("latin-1"), tuple(words), session.directory),)
        elif isinstance(binary, Objects):
            units = binary.units
        elif binary:
            return binary, ()
        else:
            raise Refusal(Code.INVALID_OPERATION)
        return _built(units, split(session.settings.options))

    codes = Code.INVALID_BUILD_OPTIONS, Code.BUILD_PROGRAM_FAILURE
    _perform(caller, program, options, step, codes, (notify, user_data))


@call
def clCompileProgram(
    caller: Caller, program: Program, count: UInt, devices: int, options: int,
    header_count: UInt, headers: int, names: int, notify: int, user_data: int,
) -> None:  # fmt: skip
    _check_request(caller, count, devices, notify, user_data)
    require(bool(header_count) == bool(headers) == bool(names))
    session, embedded = caller.session, dict[str, str]()
    pairs = zip(caller.words(headers, header_count), caller.words(names, header_count), strict=True)
    for handle, name in pairs:
        header = session.handles.find(handle, Program).source
        if header is None or not name:
            raise Refusal(Code.INVALID_VALUE)
        embedded.setdefault(os.fsdecode(caller.string(name)), header.decode("latin-1"))
    source = program.source
    if source is None or program.kernels or program.status == IN_PROGRESS:
        raise Refusal(Code.INVALID_OPERATION)

    def step(words: Sequence[str]) -> tuple[Objects, Sequence[str]]:
        unit = Unit(source.decode("latin-1"), tuple(words), session.directory, embedded)
        path, options = lay_out([unit], split(session.settings.options))
        warnings = compile_file(path, options, Libraries(options)).warnings
        if warnings and "-Werror" in words and "-w" not in words:
            raise Error("\n".join(map(str, warnings)))
        return Objects((unit,)), [] if "-w" in words else list(map(str, warnings))

    codes = Code.INVALID_COMPILER_OPTIONS, Code.COMPILE_PROGRAM_FAILURE
    _perform(caller, program, options, step, codes, (notify, user_data))


@call
def clLinkProgram(
    caller: Caller, context: Context, count: UInt, devices: int, options: int,
    input_count: UInt, inputs: int, notify: int, user_data: int,
) -> int:  # fmt: skip
    _check_request(caller, count, devices, notify, user_data)
    require(input_count and inputs)
    session, units = caller.session, list[Unit]()
    for handle in caller.words(inputs, input_count):
        binary = session.handles.find(handle, Program).binary
        if not isinstance(binary, Objects):
            raise Refusal(Code.INVALID_OPERATION)
        units += binary.units

    def step(words: Sequence[str]) -> tuple[Executable | Objects, Sequence[str]]:
        # The options of arithmetic are permissions, which a linker need not use.
        if unknown := [word for word in words if word not in _LINK_OPTIONS]:
            raise OptionError(f"unknown option of the linker '{unknown[0]}'")
        if _LIBRARY in words:
            return Objects(tuple(units), library=True), ()
        if "-enable-link-options" in words:
            raise OptionError(f"-enable-link-options needs {_LIBRARY}")
        return _built(units, split(session.settings.options))

    program = Program(context)
    handle = session.handles.issue(program, caller)
    codes = Code.INVALID_LINKER_OPTIONS, Code.LINK_PROGRAM_FAILURE
    try:
        _perform(caller, program, options, step, codes, (notify, user_data))
    except Refusal as refusal:
        if refusal.code == Code.LINK_PROGRAM_FAILURE:
            refusal.value = handle  # for its log
        else:
            program.release()
        raise
    return handle


@call
def clGetProgramInfo(caller: Caller, program: Program, query: Query) -> None:
    values = {
        0x1160: u32(program.references),
        0x1161: u64(program.context.handle),
        0x1162: u32(1),  # NUM_DEVICES
        0x1163: u64(caller.session.device.handle),
        0x1164: (program.source or b"") + b"\0",
    }
    if query.name == _BINARY_SIZES:
        values[_BINARY_SIZES] = u64(len(binaries.store(program.binary)))
    elif query.name == _BINARIES:
        # The value is an input too: it says where the binary goes.
        require(not query.value or query.size >= 8)
        address = caller.words(query.value, 1)[0] if query.value else 0
        caller.write(address, binaries.store(program.binary))
        values[_BINARIES] = u64(address)
    elif query.name in (_NUM_KERNELS, _KERNEL_NAMES):
        names = executable_of(program).entries
        values |= {_NUM_KERNELS: u64(len(names)), _KERNEL_NAMES: text(";".join(names))}
    query.answer(caller, values)


@call
def clGetProgramBuildInfo(caller: Caller, program: Program, device: Device, query: Query) -> None:
    binary = program.binary
    kind = (2 if binary.library else 1) if isinstance(binary, Objects) else 4 if binary else 0
    values = {
        0x1181: u32(program.status),
        0x1182: text(program.options),
        0x1183: text(program.log),
        0x1184: u32(kind),  # BINARY_TYPE: a library, an object, an executable or none
    }
    query.answer(caller, values)


def executable_of(program: Program) -> Executable:
    """A binary needs no `clBuildProgram`, which programs written for FPGAs often leave out."""
    if not isinstance(program.binary, Executable):
        raise Refusal(Code.INVALID_PROGRAM_EXECUTABLE)
    return program.binary


def _check_request(caller: Caller, count: int, devices: int, notify: int, user_data: int) -> None:
    require(notify or not user_data)
    check_devices(caller, count, devices)


def _built(units: Sequence[Unit], extra: Sequence[str]) -> tuple[Executable, Sequence[str]]:
    executable = build(units, extra)
    return executable, executable.program.warnings if executable.program else ()


def _perform(
    caller: Caller, program: Program, options: int, step: _Step,
    codes: tuple[Code, Code], callback: tuple[int, int],
) -> None:  # fmt: skip
    """`codes` are those for bad options and for any other failure."""
    session = caller.session
    program.options = os.fsdecode(caller.string(options)) if options else ""
    program.status, program.log = IN_PROGRESS, ""
    if program.source is not None:
        program.replace_binary(None)
    try:
        with session.unlocked(program):
            binary, warnings = step(split(program.options))
        program.replace_binary(binary)
        program.status, program.log = SUCCESS, "".join(f"{each}\n" for each in warnings)
    except OptionError as error:
        program.log = f"{error}\n"
        raise Refusal(codes[0], str(error)) from None
    except Error as error:
        program.log = f"{error}\n"
        raise Refusal(codes[1]) from None
    finally:
        program.status = FAILED if program.status == IN_PROGRESS else SUCCESS
        if callback[0] and program.alive:
            session.notifier.post(callback[0], program.handle, callback[1], holding=program)
