"""The platform and its one device."""

from __future__ import annotations

import functools

from ndpipe.frontend.formats import BUFFER_BYTES
from ndpipe.opencl import limits
from ndpipe.opencl.buffers import ALIGNMENT
from ndpipe.opencl.calls import Query, UInt, call, text, u32, u64
from ndpipe.opencl.codes import OUT_OF_ORDER, PROFILING, Code, Refusal, require
from ndpipe.opencl.objects import Device, Platform
from ndpipe.opencl.session import Caller, Session

_DEFAULT_TYPE, _KNOWN_TYPES, _ALL_TYPES = 1, 0x1F, 0xFFFFFFFF
_SUBNORMALS, _INF_NAN, _NEAREST, _FMA, _EXACT_DIVIDE = 1, 2, 4, 32, 128
_EXTENSIONS = (
    "cl_khr_byte_addressable_store cl_khr_fp16 cl_khr_fp64 "
    "cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics "
    "cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics "
    "cl_khr_int64_base_atomics cl_khr_int64_extended_atomics cl_intel_channels"
)


@call
def clGetPlatformIDs(caller: Caller, room: UInt, platforms: int, count: int) -> None:
    _give_only(caller, caller.session.platform.handle, room, platforms, count)


@call
def clGetPlatformInfo(caller: Caller, platform: int, query: Query) -> None:
    _check_platform(caller, platform)
    values = {
        0x0900: "FULL_PROFILE",
        0x0901: f"OpenCL 1.2 ndpipe {_version()}",
        0x0902: caller.session.settings.platform_name,
        0x0903: "ndpipe",  # VENDOR
        0x0904: "cl_khr_icd",  # EXTENSIONS
        0x0920: "NDPIPE",  # ICD_SUFFIX_KHR
    }
    query.answer(caller, {name: text(value) for name, value in values.items()})


@call
def clGetDeviceIDs(
    caller: Caller, platform: int, wanted: int, room: UInt, devices: int, count: int
) -> None:
    _check_platform(caller, platform)
    require(room if devices else count)
    caller.write(count, u32(0))
    check_type(caller.session, wanted)
    _give_only(caller, caller.session.device.handle, room, devices, count)


@call
def clGetDeviceInfo(caller: Caller, device: Device, query: Query) -> None:
    session = caller.session
    described = _described(session)
    described[0x1000] = u64(session.found_as or session.settings.device_types[0])  # TYPE
    query.answer(caller, described)


@call("clRetainDevice", "clReleaseDevice")
def count_device(caller: Caller, device: Device) -> None:
    """Only sub-devices are counted."""


@call
def clCreateSubDevices(caller: Caller, device: Device) -> None:
    raise Refusal(Code.INVALID_VALUE)  # the device supports no kind of partition


@call
def clUnloadPlatformCompiler(caller: Caller, platform: Platform) -> None:
    """It is only a hint."""


@call
def clUnloadCompiler(caller: Caller) -> None:
    """It is only a hint."""


def check_type(session: Session, wanted: int) -> None:
    every = wanted & _ALL_TYPES == _ALL_TYPES
    require(every or (wanted and not wanted & ~_KNOWN_TYPES), Code.INVALID_DEVICE_TYPE)
    if not wanted & _DEFAULT_TYPE:
        found = [type for type in session.settings.device_types if wanted & type]
        require(found, Code.DEVICE_NOT_FOUND)
        session.found_as |= found[0]


def _check_platform(caller: Caller, handle: int) -> None:
    if handle:
        caller.session.handles.find(handle, Platform)


def _give_only(caller: Caller, handle: int, room: int, handles: int, count: int) -> None:
    require(room if handles else count)
    caller.write(handles, u64(handle))
    caller.write(count, u32(1))


@functools.cache
def _version() -> str:
    from importlib.metadata import version

    return version("ndpipe")


@functools.cache
def _described(session: Session) -> dict[int, bytes]:
    """The comments are the names of the queries, after their `CL_DEVICE_`."""
    settings, options = session.settings, session.build_options
    bits, ieee = options.address_bits, _INF_NAN | _NEAREST | _FMA
    return {
        0x1001: u32(0),  # VENDOR_ID
        0x1002: u32(1),  # MAX_COMPUTE_UNITS
        0x1003: u32(3),  # MAX_WORK_ITEM_DIMENSIONS
        0x1004: u64(limits.GROUP_SIZE),  # MAX_WORK_GROUP_SIZE
        0x1005: u64(limits.GROUP_SIZE) * 3,  # MAX_WORK_ITEM_SIZES
        **dict.fromkeys(range(0x1006, 0x100C), u32(1)),  # PREFERRED_VECTOR_WIDTH_*
        0x100C: u32(round(options.clock)),  # MAX_CLOCK_FREQUENCY
        0x100D: u32(bits),  # ADDRESS_BITS
        0x1010: u64(limits.largest_buffer(bits)),  # MAX_MEM_ALLOC_SIZE
        0x1017: u64(1024),  # MAX_PARAMETER_SIZE
        0x1019: u32(8 * ALIGNMENT),  # MEM_BASE_ADDR_ALIGN
        0x101A: u32(ALIGNMENT),  # MIN_DATA_TYPE_ALIGN_SIZE
        0x101B: u64(ieee | _EXACT_DIVIDE | _SUBNORMALS * options.subnormals),  # SINGLE_FP_CONFIG
        # Caches belong to single accesses of a kernel, and none to the device.
        0x101C: u32(0),  # GLOBAL_MEM_CACHE_TYPE
        0x101D: u32(options.bus_bits // 8),  # GLOBAL_MEM_CACHELINE_SIZE
        0x101E: u64(0),  # GLOBAL_MEM_CACHE_SIZE
        0x101F: u64(limits.global_bytes(bits)),  # GLOBAL_MEM_SIZE
        0x1020: u64(limits.largest_buffer(bits)),  # MAX_CONSTANT_BUFFER_SIZE
        0x1021: u32(64),  # MAX_CONSTANT_ARGS
        0x1022: u32(1),  # LOCAL_MEM_TYPE: memory of its own
        0x1023: u64(limits.LOCAL_BYTES),  # LOCAL_MEM_SIZE
        0x1024: u32(False),  # ERROR_CORRECTION_SUPPORT
        0x1025: u64(max(1, round(1000 / options.clock))),  # PROFILING_TIMER_RESOLUTION
        0x1026: u32(True),  # ENDIAN_LITTLE
        0x1027: u32(True),  # AVAILABLE
        0x1028: u32(True),  # COMPILER_AVAILABLE
        0x1029: u64(1),  # EXECUTION_CAPABILITIES: no native kernels
        0x102A: u64(OUT_OF_ORDER | PROFILING),  # QUEUE_PROPERTIES
        0x102B: text(f"ndpipe {options.target.device.name} ({settings.runs_on})"),  # NAME
        0x102C: text("ndpipe"),  # VENDOR
        0x102D: text(".".join(_version().split(".")[:2])),  # CL_DRIVER_VERSION
        0x102E: text("FULL_PROFILE"),  # PROFILE
        0x102F: text(f"OpenCL 1.2 ndpipe {_version()}"),  # VERSION
        0x1030: text(_EXTENSIONS),  # EXTENSIONS
        0x1031: u64(session.platform.handle),  # PLATFORM
        0x1032: u64(ieee | _SUBNORMALS),  # DOUBLE_FP_CONFIG
        0x1033: u64(ieee | _SUBNORMALS),  # HALF_FP_CONFIG
        **dict.fromkeys((0x1034, 0x103C), u32(1)),  # the vector widths of `half`
        0x1035: u32(False),  # HOST_UNIFIED_MEMORY
        **dict.fromkeys(range(0x1036, 0x103C), u32(1)),  # NATIVE_VECTOR_WIDTH_*
        0x103D: text("OpenCL C 1.2 ndpipe"),  # OPENCL_C_VERSION
        0x103E: u32(True),  # LINKER_AVAILABLE
        0x103F: text(""),  # BUILT_IN_KERNELS
        0x1042: u64(0),  # PARENT_DEVICE
        0x1043: u32(0),  # PARTITION_MAX_SUB_DEVICES
        **dict.fromkeys(range(0x1044, 0x1047), u64(0)),  # the other PARTITION_*
        0x1047: u32(1),  # REFERENCE_COUNT
        0x1048: u32(True),  # PREFERRED_INTEROP_USER_SYNC
        0x1049: u64(BUFFER_BYTES),  # PRINTF_BUFFER_SIZE
        # IMAGE_SUPPORT, and the limits of images and samplers
        **dict.fromkeys((0x1016, 0x100E, 0x100F, 0x1018, 0x104A, 0x104B), u32(0)),
        **dict.fromkeys((*range(0x1011, 0x1016), 0x1040, 0x1041), u64(0)),
        # Intel's SDK answers these two, so its programs ask them.
        0x1053: u64(0),  # SVM_CAPABILITIES
        0x40F3: u32(0),  # CORE_TEMPERATURE_INTELFPGA
    }
