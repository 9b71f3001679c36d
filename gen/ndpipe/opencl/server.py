"""The process that answers one host program. The library starts it, and it ends with that program.

Its descriptor 3 is the control socket and 4 the heap. Neither has a name, so no other process can
reach them and nothing is left behind.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

from ndpipe.errors import Error, unexpected, with_severity
from ndpipe.opencl.api import TABLE
from ndpipe.opencl.calls import Call
from ndpipe.opencl.client.library import digest
from ndpipe.opencl.codes import Code, Refusal
from ndpipe.opencl.protocol import Gone, HostThread, Role
from ndpipe.opencl.session import Addresses, Caller, Session
from ndpipe.opencl.settings import from_environment

_CONTROL, _HEAP = 3, 4
_SWITCH_SECONDS = 0.0005
"""The longest that a call waits for the thread that simulates."""
_NOTICE_SECONDS = 0.5
"""The executor sees within this that the program has ended, unless it is building."""


def main(arguments: Sequence[str]) -> int:
    """The arguments are the library's digest, the program's process ID, and `Addresses`."""
    os.closerange(_HEAP + 1, os.sysconf("SC_OPEN_MAX"))
    os.set_inheritable(_CONTROL, False)
    os.set_inheritable(_HEAP, False)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it shows progress from its own process group
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.setswitchinterval(_SWITCH_SECONDS)
    warnings.showwarning = lambda message, *_: print(
        with_severity(str(message), "warning"), file=sys.stderr
    )
    try:
        if arguments[0] != digest():
            raise Error("the OpenCL library is from another version of ndpipe; run `ndpipe icd`")
        process, *addresses = map(int, arguments[1:])
        session = Session(from_environment(os.environ), process, _HEAP, Addresses(*addresses))
    except Error as error:
        print(with_severity(str(error)), file=sys.stderr)
        return 1
    sys.stdout = session.printed
    _start(_listen, session, socket.socket(fileno=_CONTROL))
    with suppress(KeyboardInterrupt, Gone):
        session.executor.run()
    return 0


def _start(function: Callable[..., None], *arguments: object) -> None:
    def run() -> None:
        with suppress(Gone):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def _listen(session: Session, control: socket.socket) -> None:
    message = b""
    with suppress(OSError):
        while True:
            message, descriptors, *_ = socket.recv_fds(control, 1, 1)
            if not descriptors:
                break
            os.set_inheritable(descriptors[0], False)
            link, role = socket.socket(fileno=descriptors[0]), Role(message[0])
            if role == Role.COURIER:
                session.executor.courier = HostThread(link)
            elif role == Role.NOTIFIER:
                _start(session.notifier.serve, HostThread(link))
            else:
                in_callback = role == Role.CALLER_IN_CALLBACK
                _start(_answer_calls, Caller(link, session, in_callback=in_callback))
    if not session.executor.stop(orderly=message == bytes([Role.GOODBYE]), wait=_NOTICE_SECONDS):
        os.kill(os.getpid(), signal.SIGTERM)


def _answer_calls(caller: Caller) -> None:
    session = caller.session
    with caller.link:
        while True:
            message = caller.receive()
            with session.lock:
                outcome = _answer(TABLE[message[0]], caller, message)
                if not caller.in_callback:
                    session.notifier.give_time()
                caller.deliveries = session.deliveries
            caller.finish(*outcome)


def _answer(call: Call, caller: Caller, message: bytes) -> tuple[int, int]:
    try:
        return call.answer(caller, message), 0
    except Refusal as refusal:
        if refusal.reason:
            caller.session.complain(f"{call.name}: {refusal.reason}")
        return refusal.value, refusal.code
    except MemoryError:
        return 0, Code.OUT_OF_HOST_MEMORY
    except Exception as error:
        if os.environ.get("NDPIPE_TRACEBACK"):
            traceback.print_exc()
        caller.session.complain(f"{call.name}: {unexpected(error)}")
        return 0, Code.OUT_OF_RESOURCES


if __name__ == "__main__":
    status = main(sys.argv[1:])
    sys.stderr.flush()
    os._exit(status)  # the other threads are blocked on sockets, or hold the lock
