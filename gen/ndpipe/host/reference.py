"""The golden model, with what a device must know of it once it has settled."""

from __future__ import annotations

from ndpipe.job import Finding
from ndpipe_model import Model


class Reference(Model):
    @property
    def complete(self) -> bool:
        """Whether every kernel has finished or is waiting, and none for room in a channel."""
        tasks = self._scheduler.tasks
        offers = (task.launch.ports.offer for task in tasks)
        backed_up = any(offer is not None and offer.transfer.writes for offer in offers)
        return not backed_up and all(task.waits for task in tasks)

    def take_findings(self) -> list[Finding]:
        """Those of autorun kernels and background jobs that no wait has reported."""
        findings, self._findings = self._findings, []
        for task in self._scheduler.tasks:
            if task.launch.job.background:
                findings += task.launch.dependences.take_findings()
        return findings
