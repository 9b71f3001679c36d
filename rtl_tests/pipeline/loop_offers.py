"""The far side of the three streams on which every loop control makes offers."""

PACES = [(0.0, 0.0, 0.0), (0.8, 0.0, 0.0), (0.0, 0.6, 0.0), (0.0, 0.0, 0.9), (0.4, 0.4, 0.4)]
"""Chances of a pause at `enter`, at `issue` and at `leave`."""


class Offers:
    """Takes them at a pace, and checks that one which was refused stands.

    Most controls may withdraw an offer at `enter`, so that is checked only with `enter_stands`.
    """

    def __init__(self, tb, pace, *, enter_stands=False):
        self._tb, self._enter_stands = tb, enter_stands
        self._pauses = dict(zip(("enter", "issue", "leave"), pace, strict=True))
        self._refused = {}
        self.ready = {}

    def drive(self, *, entering):
        """Chooses which streams are ready at the next edge. `entering`: a context is waiting."""
        for port, pause in self._pauses.items():
            self.ready[port] = self._tb.random.random() >= pause and (port != "enter" or entering)
            self._tb[f"{port}__ready"] = self.ready[port]

    def read(self):
        """Each stream's offer at the last edge, or None."""
        tb, offers = self._tb, {}
        for port, ready in self.ready.items():
            offers[port] = offer = tb[f"{port}__payload"] if tb[f"{port}__valid"] else None
            if self._enter_stands or port != "enter":
                assert self._refused.get(port) in (None, offer), f"{port} changed a waiting offer"
            self._refused[port] = None if ready else offer
        return offers
