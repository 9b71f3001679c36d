"""The top module's bus ports, from its manifest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from ndpipe.runtime.manifest import Manifest
from ndpipe.runtime.registers import control_bytes

CONTROL = "s_axi_control"


@dataclass(frozen=True)
class Port:
    channel: str
    """`aw`, `w`, `b`, `ar`, `r`, or `t` for a stream."""
    field: str
    bits: int
    is_input: bool

    @property
    def signal(self) -> str:
        return self.channel + self.field


@dataclass(frozen=True)
class Interface:
    name: str
    """The prefix of its ports' names."""
    kind: Literal["axi4lite", "axi4", "axi4stream"]
    is_master: bool
    ports: tuple[Port, ...]


def interfaces(manifest: Manifest) -> list[Interface]:
    address = {"addr": control_bytes(len(manifest.launchable)).bit_length() - 1}
    found = [Interface(CONTROL, "axi4lite", False, _bus(address, 32, {}, {}, is_master=False))]
    for name, bits in zip(manifest.masters, manifest.id_bits, strict=True):
        address = {"id": bits, "addr": manifest.address_bits, "len": 8, "size": 3, "burst": 2}
        address |= {"lock": 1, "cache": 4, "prot": 3, "qos": 4}
        ports = _bus(address, manifest.bus_bits, {"id": bits}, {"last": 1}, is_master=True)
        found.append(Interface(name, "axi4", True, ports))
    for stream in manifest.streams:
        ports = tuple(_channel("t", {"data": 8 * stream.bytes}, incoming=stream.direction == "in"))
        found.append(Interface(stream.port, "axi4stream", stream.direction == "out", ports))
    return found


def _bus(
    address: dict[str, int], bits: int, id: dict[str, int], last: dict[str, int], *, is_master: bool
) -> tuple[Port, ...]:
    return (
        *_channel("aw", address, incoming=not is_master),
        *_channel("w", {"data": bits, "strb": bits // 8} | last, incoming=not is_master),
        *_channel("b", id | {"resp": 2}, incoming=is_master),
        *_channel("ar", address, incoming=not is_master),
        *_channel("r", id | {"data": bits, "resp": 2} | last, incoming=is_master),
    )


def _channel(name: str, payload: Mapping[str, int], *, incoming: bool) -> Iterator[Port]:
    for field, bits in {**payload, "valid": 1}.items():
        yield Port(name, field, bits, incoming)
    yield Port(name, "ready", 1, not incoming)
