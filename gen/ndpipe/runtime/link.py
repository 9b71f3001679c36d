"""Reads and writes a board's bus, over a wire that may lose or damage anything.

A request is 32-bit little-endian words: a session, a sequence number, commands, and a CRC-32. A
command is a count of words, with `WRITE` set or not, then an address, then the words to write. The
reply has the board's session, the same sequence number, the words that were read, and a CRC-32.

The board runs a request only if its CRC holds and its number is the next. It answers a repeat with
its last reply, so a request that is sent many times takes effect once. `board.bridge` is that end.
"""

from __future__ import annotations

import secrets
import socket
import struct
import time
import zlib
from collections.abc import Iterator
from typing import Any, Protocol

from ndpipe.errors import OptionError, RunError, ToolError

WRITE = 1 << 31
FILL = 1 << 30
"""With `WRITE`: the command has one word, which goes to every address."""
FILL_WORDS = 1 << 12
OPEN = 1 << 16
"""Set beside the 16-bit sequence number of a session's first request."""
PACKET_WORDS = 352
"""The most in a request or a reply, so that it fits one Ethernet frame."""
UDP_PORT = 1234
BAUD = 1_000_000
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD
"""A serial port frames packets by SLIP (RFC 1055)."""

_BODY_WORDS = PACKET_WORDS - 3
_TRIES = 8
_UDP = "udp://"


class Wire(Protocol):
    """Carries packets, some of the time. An `OSError` means that it is gone."""

    name: str
    patience: float
    """Seconds in which the reply to the largest request comes."""

    def send(self, packet: bytes) -> None: ...
    def receive(self, seconds: float) -> bytes | None: ...
    def pause(self, seconds: float) -> None: ...
    def now(self) -> float: ...
    def close(self) -> None: ...


class Link:
    """One session. Writes are gathered into packets, and are sent by the next `read` or `flush`."""

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.retries = 0
        self._session = 1 + secrets.randbelow(2**32 - 1)  # 0 is a board's just after reset
        self._number = OPEN
        self._body = bytearray()

    def write(self, address: int, data: bytes | memoryview) -> None:
        """`data` is whole words."""
        while len(data):
            if (room := 4 * (_BODY_WORDS - 2) - len(self._body)) <= 0:
                self.flush()
                continue
            part, data = data[:room], data[room:]
            self._body += struct.pack("<II", WRITE | len(part) // 4, address) + part
            address += len(part)

    def clear(self, address: int, words: int) -> None:
        for done in range(0, words, FILL_WORDS):
            self.flush()  # so that no request takes the board long
            command = WRITE | FILL | min(words - done, FILL_WORDS)
            self._body += struct.pack("<III", command, address + 4 * done, 0)

    def write32(self, address: int, value: int) -> None:
        self.write(address, struct.pack("<I", value))

    def read(self, address: int, words: int) -> bytes:
        data = bytearray()
        for done in range(0, words, _BODY_WORDS):
            if len(self._body) > 4 * (_BODY_WORDS - 2):
                self.flush()
            count = min(words - done, _BODY_WORDS)
            self._body += struct.pack("<II", count, address + 4 * done)
            data += self._exchange(count)
        return bytes(data)

    def read32(self, address: int) -> int:
        return int.from_bytes(self.read(address, 1), "little")

    def flush(self) -> None:
        if self._body:
            self._exchange(0)

    def _exchange(self, words: int) -> bytes:
        request = struct.pack("<II", self._session, self._number) + self._body
        request += struct.pack("<I", zlib.crc32(request))
        self._body.clear()
        try:
            body = self._ask(request)
        except OSError as error:
            raise RunError(f"the link {self.wire.name} has failed: {error}") from None
        if len(body) != 4 * words:
            raise RunError(f"the board at {self.wire.name} gave a reply of the wrong length")
        self._number = (self._number + 1) % OPEN
        return body

    def _ask(self, request: bytes) -> bytes:
        for _ in range(_TRIES):
            self.wire.send(request)
            for reply in self._replies():
                session, number = struct.unpack_from("<II", reply)
                if number != self._number % OPEN:
                    continue  # a late one, to a request that was sent twice
                if session == self._session:
                    return reply[8:-4]
                if self._number != OPEN:
                    cause = "opened by another program" if session else "reset or programmed anew"
                    raise RunError(f"the board at {self.wire.name} was {cause} during the run")
            self.retries += 1
        doing = "does not answer" if self._number == OPEN else "has stopped answering"
        raise RunError(
            f"the board at {self.wire.name} {doing}\n"
            "Check its cable and its power, and load the bitstream with `ndpipe program`."
        )

    def _replies(self) -> Iterator[bytes]:
        """The undamaged ones that come in time."""
        deadline = self.wire.now() + self.wire.patience
        while (left := deadline - self.wire.now()) > 0:
            reply = self.wire.receive(left) or b""
            if len(reply) >= 12 and reply[-4:] == struct.pack("<I", zlib.crc32(reply[:-4])):
                yield reply


def udp_host(link: str) -> str | None:
    """What follows `udp://`, or None for a serial port."""
    return link.removeprefix(_UDP) if link.startswith(_UDP) else None


def open_wire(link: str) -> Wire:
    """`link` is a serial port, `udp://HOST` or `udp://HOST:PORT`."""
    host = udp_host(link)
    try:
        return SerialWire(link, _serial_port(link)) if host is None else UdpWire(link, host)
    except (OSError, ValueError, OverflowError) as error:
        raise OptionError(
            f"cannot open the link {link}: {getattr(error, 'strerror', None) or error}\n"
            "A link is a serial port, such as /dev/ttyUSB0, or udp://HOST."
        ) from None


def _serial_port(name: str) -> Any:
    try:
        import serial
    except ImportError:
        raise ToolError("pyserial is not installed\nInstall the extra ndpipe[litex].") from None
    return serial.Serial(name, BAUD, write_timeout=1, exclusive=True)


class _RealTime:
    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def now(self) -> float:
        return time.monotonic()


class UdpWire(_RealTime):
    patience = 0.25

    def __init__(self, name: str, host: str) -> None:
        self.name = name
        host, _, port = host.partition(":")
        if not host:
            raise ValueError("it names no host")
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.connect((host, int(port or UDP_PORT)))
        except BaseException:
            self._socket.close()
            raise

    def send(self, packet: bytes) -> None:
        self._socket.send(packet)

    def receive(self, seconds: float) -> bytes | None:
        self._socket.settimeout(seconds)
        try:
            return self._socket.recv(4 * PACKET_WORDS)
        except TimeoutError:
            return None

    def close(self) -> None:
        self._socket.close()


class SerialWire(_RealTime):
    """`port` has pyserial's `read`, `write`, `in_waiting`, `timeout` and `close`."""

    patience = 0.25

    def __init__(self, name: str, port: Any) -> None:
        self.name = name
        self._port = port
        self._received = b""

    def send(self, packet: bytes) -> None:
        end, escape = bytes([END]), bytes([ESCAPE])
        packet = packet.replace(escape, bytes([ESCAPE, ESCAPED_ESCAPE]))
        # The first END ends whatever noise the board has gathered.
        self._port.write(end + packet.replace(end, bytes([ESCAPE, ESCAPED_END])) + end)

    def receive(self, seconds: float) -> bytes | None:
        end, escape = bytes([END]), bytes([ESCAPE])
        if end not in self._received:
            self._port.timeout = seconds
            self._received += self._port.read(max(self._port.in_waiting, 1))
        if end not in self._received:
            return None
        frame, _, self._received = self._received.partition(end)
        frame = frame.replace(bytes([ESCAPE, ESCAPED_END]), end)
        return frame.replace(bytes([ESCAPE, ESCAPED_ESCAPE]), escape)

    def close(self) -> None:
        self._port.close()
