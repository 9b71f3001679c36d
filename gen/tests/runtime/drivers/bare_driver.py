"""A driver written from docs/integration.md, which checks nothing and so can do anything."""

import copy

import numpy as np

from ndpipe import sim
from ndpipe.job import Buffer

CONTROL = 0x00
START, DONE, IDLE = 1, 2, 4
MOST_CYCLES = 100_000


def arrays(launch):
    return [arg for arg in launch.args if isinstance(arg, np.ndarray)]


def modelled(design, launches, weights):
    """Copies of the launches after the model has run them in order from reset, and the log."""
    launches = copy.deepcopy(launches)
    with design.open(engine="model") as device:
        device.feed("weights", weights)
        for launch in launches:
            device.run(launch)
        return launches, device.drain("log").tobytes()


class Driver:
    """The design reads and writes the launches' arrays in place."""

    def __init__(self, design, engine, memory):
        self.kernels = design.manifest["kernels"]
        self.ports = {stream["id"]: stream["port"] for stream in design.manifest["streams"]}
        verilog = design._compiled.hardware().verilog
        opened = sim.open_engine(engine, verilog=verilog, manifest=design.interface, memory=memory)
        self.board = opened.transport
        self._buffers = {}

    def read(self, kernel, offset):
        return self.board.read32(self.kernels[kernel]["base"] + offset)

    def write(self, kernel, offset, value):
        self.board.write32(self.kernels[kernel]["base"] + offset, int(value) % 2**32)

    def settings(self, kernel):
        """The offsets of all sizes and arguments."""
        described = self.kernels[kernel]
        sizes = [at for at in described["registers"].values() if isinstance(at, list)]
        return [*(at for axes in sizes for at in axes), *(a["offset"] for a in described["args"])]

    def load(self, launch):
        described = self.kernels[launch.kernel]
        for argument, value in zip(described["args"], launch.args, strict=True):
            word = self._address(value) if isinstance(value, np.ndarray) else value
            self.write(launch.kernel, argument["offset"], word)
        if described["kind"] == "ndrange":
            pairs = zip(launch.global_size, launch.local_size, strict=True)
            groups = [whole // max(part, 1) for whole, part in pairs]
            self.write(launch.kernel, described["registers"]["work_dim"], 3)
            for name in ("global_size", "local_size", "num_groups", "global_offset"):
                values = groups if name == "num_groups" else getattr(launch, name)
                for offset, value in zip(described["registers"][name], values, strict=True):
                    self.write(launch.kernel, offset, value)

    def start(self, kernel):
        self.write(kernel, CONTROL, START)

    def poll(self, kernel, mask, wanted):
        """Reads control until its bits in `mask` are `wanted`. Returns how often done was set."""
        deadline, dones = self.board.state.cycle + MOST_CYCLES, 0
        while self.board.state.cycle < deadline:
            control = self.read(kernel, CONTROL)
            dones += bool(control & DONE)
            if control & mask == wanted:
                return dones
        raise AssertionError(f"{kernel} hangs with control {control:#x}")

    def finish(self, kernel):
        """Waits until nothing runs or is pending. Returns how often done was set."""
        dones = self.poll(kernel, IDLE, IDLE)
        assert self.read(kernel, self.kernels[kernel]["registers"]["status"]) == 0, kernel
        return dones

    def feed(self, weights):
        self.board.feed(self.ports["weights"], weights.tobytes())

    def log(self):
        """Hostile stalls can keep the last values waiting at the port for a while."""
        self.board.run(500)
        return self.board.take(self.ports["log"])

    def free(self):
        """Unmaps every array, so that any access to one is a fault."""
        while self._buffers:
            self.board.unmap(self._buffers.popitem()[1])

    def _address(self, array):
        """The same addresses serve again after `free`, which exposes a stale cache."""
        if id(array) not in self._buffers:
            address = 0x10000 * (len(self._buffers) + 1)
            self._buffers[id(array)] = Buffer("array", address, array.view(np.uint8))
            self.board.map(self._buffers[id(array)])
        return self._buffers[id(array)].address
