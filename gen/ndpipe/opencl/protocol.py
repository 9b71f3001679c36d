"""How the server has a thread of the host program read and write that program's memory.

Each thread has a socket of its own, which keeps the bounds of messages. The thread sends a call,
and then carries out orders until one tells it to return. client/client.c is the other end.
"""

from __future__ import annotations

import socket
import struct
from enum import IntEnum

from ndpipe.opencl.codes import Code, Refusal

MESSAGE_BYTES = 1 << 14
SENT_BYTES = 1 << 12
"""The most of what a pointer points at that is sent with a call, and so needs no order."""
HEAP_BYTES = 1 << 34
"""Of address space, for all buffers. Only the pages in use take memory."""
HANDLES = 1 << 24


class Order(IntEnum):
    RETURN = 0
    """The value and the error code."""
    PUT = 1
    """An address and a size; the bytes follow."""
    COPY = 2
    """To, from, bytes a row, rows, and the two pitches."""
    CALL = 3
    """A function and four arguments."""
    PRINT = 4
    """Nothing and a size; the text follows."""
    GET = 5
    """An address and a size. The answer is the bytes."""
    MEASURE = 6
    """An address. The answer is the length of the string there."""
    SYNC = 7
    """The answer says that all earlier orders have been carried out."""


class Role(IntEnum):
    """What the program says on the control socket. All but the last come with a new socket."""

    CALLER = 0
    CALLER_IN_CALLBACK = 1
    COURIER = 2
    """A thread that copies and prints for commands that end while no call is under way."""
    NOTIFIER = 3
    """A thread that runs the program's callbacks."""
    GOODBYE = 4


_ORDER = struct.Struct("<7Q")
_PIECE = MESSAGE_BYTES - 2 * _ORDER.size
_MASK = (1 << 64) - 1


class Gone(BaseException):
    """The host program, or this thread of it, has ended."""


class HostThread:
    """Orders are sent together, when one needs an answer or the message is full."""

    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self.sent: dict[int, bytes] = {}
        """What came with the current call, by its address."""
        self._orders = bytearray()

    def read(self, address: int, size: int) -> bytes:
        sent = self.sent.get(address, b"")
        if size <= len(sent):
            return sent[:size]
        pieces: list[bytes] = []
        for start in range(0, size, _PIECE):
            wanted = min(_PIECE, size - start)
            pieces.append(self._ask(Order.GET, address + start, wanted))
            if len(pieces[-1]) != wanted:
                raise Refusal(Code.INVALID_VALUE, f"the address {address:#x} cannot be read")
        return b"".join(pieces)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        """An array of pointers or of `size_t`."""
        return struct.unpack(f"<{count}Q", self.read(address, 8 * count))

    def string(self, address: int) -> bytes:
        return self.read(address, int.from_bytes(self._ask(Order.MEASURE, address), "little"))

    def write(self, address: int, data: bytes) -> None:
        """A null pointer is how a program says that it does not want a result."""
        if address:
            self._add_with_data(Order.PUT, address, data)

    def print(self, text: bytes) -> None:
        self._add_with_data(Order.PRINT, 0, text)

    def copy(
        self, to: int, source: int, size: int, rows: int = 1, pitches: tuple[int, int] = (0, 0)
    ) -> None:
        self._add(_ORDER.pack(Order.COPY, to, source, size, rows, *pitches))

    def call(self, function: int, *arguments: int) -> None:
        words = [argument & _MASK for argument in arguments] + [0] * (5 - len(arguments))
        self._add(_ORDER.pack(Order.CALL, function, *words))

    def sync(self) -> None:
        if self._orders:
            self._ask(Order.SYNC)

    def finish(self, value: int, code: int) -> None:
        self._orders += _ORDER.pack(Order.RETURN, value, code & _MASK, 0, 0, 0, 0)
        self._send()

    def receive(self) -> bytes:
        try:
            message = self.link.recv(MESSAGE_BYTES)
        except OSError:
            raise Gone from None
        if not message:
            raise Gone
        return message

    def _add_with_data(self, order: Order, address: int, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            piece = data[start : start + _PIECE]
            head = _ORDER.pack(order, address + start, len(piece), 0, 0, 0, 0)
            self._add(head + piece + bytes(-len(piece) % 8))

    def _add(self, order: bytes) -> None:
        # There is always room left for the order that ends a message.
        if len(self._orders) + len(order) + _ORDER.size > MESSAGE_BYTES:
            self._send()
        self._orders += order

    def _ask(self, order: Order, address: int = 0, size: int = 0) -> bytes:
        self._orders += _ORDER.pack(order, address, size, 0, 0, 0, 0)
        self._send()
        return self.receive()

    def _send(self) -> None:
        try:
            self.link.send(self._orders)
        except OSError:
            raise Gone from None
        finally:
            self._orders.clear()
