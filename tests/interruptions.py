"""Stopping a fit at a chosen moment."""

import itertools
from contextlib import contextmanager
from unittest.mock import patch

from distsparse.engine import keeper
from distsparse.engine.checkpoint import Checkpoint


class Killed(BaseException):
    pass


def _kill():
    raise Killed


def eager():
    """Has the ranks of this process take a snapshot at every step."""
    return patch.multiple(keeper, SNAPSHOT_SECONDS=0.0, OVERHEAD=1e9, _MOST_SKIPPED=0)


@contextmanager
def killed_after(snapshots, kill=_kill):
    take, count = Checkpoint.take, itertools.count(1)

    def counting(self, snapshot):
        take(self, snapshot)
        if next(count) == snapshots:
            kill()

    with eager(), patch.object(Checkpoint, "take", counting):
        yield
