"""A rank's part in resuming a fit and in taking snapshots of it, which rank 0 reports."""

import logging
import time

from distsparse.backends.base import Reporter
from distsparse.engine.fingerprint import Marks, first_difference
from distsparse.engine.lifting import Lifting
from distsparse.engine.monitor import Monitor
from distsparse.engine.setup import Setup
from distsparse.engine.snapshot import Snapshot, Stage
from distsparse.errors import InputError
from distsparse.matrix.sharded import Axis

SNAPSHOT_SECONDS, OVERHEAD = 0.5, 0.02
_LONGEST_WAIT = 120.0  # one write that stalled must not put off the next for an hour
_LOOK_SECONDS, _MOST_SKIPPED = 0.1, 15

_log = logging.getLogger("distsparse")


def refusal(folder: str, difference: str) -> InputError:
    return InputError(
        f"the checkpoint in {folder} is of another fit: it differs in {difference}. "
        "Name another folder, or delete that one to start afresh"
    )


class Keeper:
    def __init__(
        self, features: Axis, lifting: Lifting, monitor: Monitor, report: Reporter | None
    ) -> None:
        self._features, self._lifting = features, lifting
        self._monitor, self._report = monitor, report
        self._setup: Setup
        self._number = -1  # of the stage under way
        self._stages: list[Stage] = []
        self._looked = time.monotonic()
        self._due, self._stride, self._skip = self._looked + SNAPSHOT_SECONDS, 1, 0

    def identify(self, data: Marks, last: Snapshot | None) -> None:
        """Only rank 0 need have the `last` snapshot."""
        comm = self._features.comm
        self._data, last = data, comm.broadcast(last)
        if last and (difference := comm.agree(first_difference(last.data, data))):
            if last.origin:
                raise refusal(last.origin, difference)
            if comm.rank == 0:
                _log.warning("the recomputed data differ in %s: starting afresh", difference)
        elif last:
            self._stages = list(last.stages)

    def begin(self, setup: Setup) -> Setup:
        """The next stage, as far as it had come."""
        if self._number >= 0:
            self.save()
        self._number += 1
        if self._number < len(self._stages):
            stage = self._stages[self._number]
            setup, self._monitor.alphas = setup._replace(alphas=stage.alphas), stage.alphas
            for position, solution in stage.restore(setup, self._lifting):
                self._monitor.note(position, solution)
        self._setup = setup
        return setup

    def tick(self) -> None:
        """Take a snapshot if one is due. On feature shards all ranks must call it in step."""
        comm = self._features.comm
        if self._skip:
            self._skip -= 1
        elif self._features.split:
            # Agreeing costs a message, so quick iterations do not ask every time.
            now = time.monotonic()
            skip = int(_LOOK_SECONDS * self._stride / (now - self._looked + 1e-9))
            is_due, self._skip = comm.broadcast((now >= self._due, min(skip, _MOST_SKIPPED)))
            self._looked, self._stride = now, self._skip + 1
            if is_due:
                self.save()
        elif time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        setup, start = self._setup, time.monotonic()
        is_first = self._features.comm.rank == 0
        if (is_first or self._features.split) and any(t.done or t.guesses for t in setup.tracks):
            stage = Stage.capture(setup, self._monitor.alphas, self._lifting)
            if is_first and self._report:
                self._stages[self._number : self._number + 1] = [stage]
                self._report(Snapshot(self._data, list(self._stages)))
        cost = time.monotonic() - start
        self._due = start + cost + max(SNAPSHOT_SECONDS, min(cost / OVERHEAD, cost + _LONGEST_WAIT))
