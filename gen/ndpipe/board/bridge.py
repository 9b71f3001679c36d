"""The board's end of the link that `runtime.link` describes, over a serial port or UDP."""

# Migen and LiteX have no types.
# pyright: basic, reportOperatorIssue=false, reportAttributeAccessIssue=false
# pyright: reportOptionalMemberAccess=false, reportCallIssue=false

from __future__ import annotations

import functools
import operator
import zlib
from typing import Any

from litex.soc.interconnect import stream, wishbone
from litex.soc.interconnect.packet import PacketFIFO
from migen import FSM, Case, Cat, If, Memory, Module, Mux, NextState, NextValue, Signal

from ndpipe.runtime.link import END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE, FILL_WORDS, UDP_PORT

_RAM_WORDS = 512
_CRC_START = 0xFFFF_FFFF
_CRC_RESIDUE = 0xDEBB_20E3
"""What the CRC's register holds after any packet that ends in its own CRC-32."""


def _next_crc(mixed: Any) -> Any:
    """The register after one word, from the old one XOR that word. The step is linear."""
    columns = [
        zlib.crc32((1 << bit).to_bytes(4, "little"), _CRC_START) ^ _CRC_START for bit in range(32)
    ]
    return Cat(
        functools.reduce(operator.xor, (mixed[k] for k in range(32) if columns[k] >> bit & 1))
        for bit in range(32)
    )


class Bridge(Module):
    """Stores a request, checks it, and only then runs it on `bus`.

    `word` brings `data`, and `end` ends a request, in the same cycle or later. Whatever comes while
    the bridge is busy is lost, and the host sends it again. The reply leaves by `source`, and has
    `reply_words` words.
    """

    def __init__(self) -> None:
        self.data, self.word, self.end = Signal(32), Signal(), Signal()
        self.source = stream.Endpoint([("data", 32)])
        self.reply_words = Signal(max=_RAM_WORDS + 3)
        self.bus = wishbone.Interface(data_width=32, address_width=32, addressing="word")

        self._crc, self._mixed, self._stepped = Signal(32), Signal(32), Signal(32)
        self.comb += self._stepped.eq(_next_crc(self._mixed))
        self._session, self._number = Signal(32), Signal(16)
        self._asked_session, self._asked_number = Signal(32), Signal(17)
        self._ours = Signal()
        self._length, self._at = Signal(max=_RAM_WORDS), Signal(max=_RAM_WORDS + 3)
        self._results = Signal(max=_RAM_WORDS)
        self._request, self._reply = self._ram(), self._ram()
        # A RAM answers a cycle after its address has moved.
        self._moving, self._fetched = Signal(), Signal()
        self.sync += self._fetched.eq(~self._moving)
        self.submodules.fsm = self._fsm = FSM(reset_state="CLEAR")
        self._receive()
        self._execute()
        self._send()

    def _ram(self) -> Any:
        memory = Memory(32, _RAM_WORDS)
        port = memory.get_port(write_capable=True)
        self.specials += memory, port
        return port

    def _receive(self) -> None:
        fsm, length, request = self._fsm, self._length, self._request
        fsm.act(
            "CLEAR", NextValue(length, 0), NextValue(self._crc, _CRC_START), NextState("RECEIVE")
        )
        fsm.act(
            "RECEIVE",
            self._mixed.eq(self._crc ^ self.data),
            request.adr.eq(length),
            request.dat_w.eq(self.data),
            If(
                self.word & (length != _RAM_WORDS - 1),
                request.we.eq(1),
                NextValue(length, length + 1),
                NextValue(self._crc, self._stepped),
                If(length == 0, NextValue(self._asked_session, self.data)),
                If(length == 1, NextValue(self._asked_number, self.data)),
            ),
            If(self.end, NextState("CHECK")),
        )
        fsm.act(
            "CHECK",
            NextValue(self._ours, self._asked_session == self._session),
            NextValue(length, length - 1),
            If((self._crc == _CRC_RESIDUE) & (length >= 3), NextState("DECIDE")).Else(
                NextState("CLEAR")
            ),
        )
        number, opening, following = self._asked_number[:16], self._asked_number[16], Signal(16)
        self.sync += following.eq(self._number + 1)
        fsm.act(
            "DECIDE",
            self._moving.eq(1),
            If(
                Mux(self._ours, number == following, opening),
                NextValue(self._session, self._asked_session),
                NextValue(self._number, number),
                NextValue(self._ours, 1),
                NextValue(self._results, 0),
                NextValue(self._at, 2),
                NextState("COMMAND"),
            )
            .Elif(~self._ours | (number == self._number), NextState("ANSWER"))
            .Else(NextState("CLEAR")),
        )

    def _execute(self) -> None:
        fsm, bus, request, at = self._fsm, self.bus, self._request, self._at
        writing, filling, left = Signal(), Signal(), Signal(max=FILL_WORDS + 1)
        advance = [NextValue(at, at + 1), self._moving.eq(1)]
        self.comb += [bus.sel.eq(0xF), bus.we.eq(writing)]
        fsm.act(
            "COMMAND",
            request.adr.eq(at),
            If(at >= self._length, NextState("ANSWER")).Elif(
                self._fetched,
                NextValue(writing, request.dat_r[31]),
                NextValue(filling, request.dat_r[30]),
                NextValue(left, request.dat_r),
                *advance,
                NextState("ADDRESS"),
            ),
        )
        fsm.act(
            "ADDRESS",
            request.adr.eq(at),
            If(self._fetched, NextValue(bus.adr, request.dat_r[2:]), *advance, NextState("FETCH")),
        )
        fsm.act(
            "FETCH",
            request.adr.eq(at),
            NextValue(bus.dat_w, request.dat_r),
            If(left == 0, NextState("COMMAND")).Elif(self._fetched, NextState("ACCESS")),
        )
        fsm.act(
            "ACCESS",
            request.adr.eq(at),
            bus.cyc.eq(1),
            bus.stb.eq(1),
            self._reply.adr.eq(self._results),
            self._reply.dat_w.eq(bus.dat_r),
            If(
                bus.ack,
                NextValue(bus.adr, bus.adr + 1),
                NextValue(left, left - 1),
                If(writing, If(~filling | (left == 1), *advance)).Else(
                    self._reply.we.eq(1), NextValue(self._results, self._results + 1)
                ),
                NextState("FETCH"),
            ),
        )

    def _send(self) -> None:
        """A request of another session gets the header alone, which shows the board's session."""
        fsm, source, at = self._fsm, self.source, self._at
        fsm.act(
            "ANSWER",
            NextValue(self.reply_words, Mux(self._ours, self._results, 0) + 3),
            NextValue(self._crc, _CRC_START),
            NextValue(at, 0),
            NextState("LOAD"),
        )
        last = Signal()
        self.comb += last.eq(at == self.reply_words - 1)
        header = Mux(at[0], self._asked_number[:16], self._session)
        fsm.act(
            "LOAD",
            self._reply.adr.eq(at - 2),
            NextValue(source.data, Mux(last, ~self._crc, Mux(at < 2, header, self._reply.dat_r))),
            NextValue(source.last, last),
            If(self._fetched, NextState("SEND")),
        )
        fsm.act(
            "SEND",
            source.valid.eq(1),
            self._mixed.eq(self._crc ^ source.data),
            If(
                source.ready,
                NextValue(self._crc, self._stepped),
                NextValue(at, at + 1),
                self._moving.eq(1),
                If(source.last, NextState("CLEAR")).Else(NextState("LOAD")),
            ),
        )


class SerialEnd(Module):
    """SLIP framing, between a bridge and a UART's PHY, which has byte streams."""

    def __init__(self, bridge: Bridge, phy: Any) -> None:
        received, escaped, lane, byte = phy.source, Signal(), Signal(2), Signal(8)
        meant = Mux(received.data == ESCAPED_END, END, ESCAPE)
        self.comb += [received.ready.eq(1), byte.eq(Mux(escaped, meant, received.data))]
        arrivals = {
            END: [bridge.end.eq(1), lane.eq(0)],
            ESCAPE: [escaped.eq(1)],
            "default": [
                bridge.data.eq(Cat(bridge.data[8:], byte)),
                bridge.word.eq(lane == 3),
                lane.eq(lane + 1),
            ],
        }
        self.sync += [
            bridge.word.eq(0),
            bridge.end.eq(0),
            If(received.valid, escaped.eq(0), Case(received.data, arrivals)),
        ]

        self.submodules.split = split = stream.Converter(32, 8)
        self.submodules.fsm = fsm = FSM()
        self.comb += bridge.source.connect(split.sink)
        given, sent = split.source, phy.sink
        special = (given.data == END) | (given.data == ESCAPE)
        taken = [given.ready.eq(1), If(given.last, NextState("END")).Else(NextState("BYTE"))]
        fsm.act(
            "BYTE",
            sent.valid.eq(given.valid),
            sent.data.eq(Mux(special, ESCAPE, given.data)),
            If(sent.valid & sent.ready, If(special, NextState("ESCAPED")).Else(*taken)),
        )
        fsm.act(
            "ESCAPED",
            sent.valid.eq(1),
            sent.data.eq(Mux(given.data == END, ESCAPED_END, ESCAPED_ESCAPE)),
            If(sent.ready, *taken),
        )
        fsm.act("END", sent.valid.eq(1), sent.data.eq(END), If(sent.ready, NextState("BYTE")))


class UdpEnd(Module):
    """Joins a bridge to LiteEth's UDP. A reply goes to whoever sent the latest datagram."""

    def __init__(self, bridge: Bridge, udp: Any) -> None:
        port = udp.crossbar.get_port(UDP_PORT, dw=32)
        received, sent = port.source, port.sink
        # Ethernet cannot pause inside a frame, so a reply is gathered whole.
        layout = stream.EndpointDescription([("data", 32)], [("length", 16)])
        self.submodules.queue = queue = PacketFIFO(layout, _RAM_WORDS, 2, buffered=True)
        self.sync += [
            bridge.data.eq(received.data),
            bridge.word.eq(received.valid),
            bridge.end.eq(received.valid & received.last),
            If(
                received.valid & ~sent.valid,
                sent.ip_address.eq(received.ip_address),
                sent.dst_port.eq(received.src_port),
            ),
        ]
        self.comb += [
            received.ready.eq(1),
            bridge.source.connect(queue.sink),
            queue.sink.length.eq(4 * bridge.reply_words),
            queue.source.connect(sent),
            sent.last_be.eq(Mux(sent.last, 0b1000, 0)),
            sent.src_port.eq(UDP_PORT),
        ]
