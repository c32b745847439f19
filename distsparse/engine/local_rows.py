"""Sparse feature shards whose processes touch different rows: each keeps only those it touches.

A process's private rows come first, then the rows that several share. Only those are exchanged.
"""

from typing import Any, NamedTuple

import numpy as np

from distsparse.arrays import Indices
from distsparse.backends.communicator import Communicator
from distsparse.data.plan import split_evenly
from distsparse.data.survey import Survey
from distsparse.engine.folds import Fold
from distsparse.engine.targets import Targets
from distsparse.losses.base import traits
from distsparse.matrix.block import Block
from distsparse.matrix.sparse import SparseBlock
from distsparse.solvers import Hydra
from distsparse.solvers.base import Task
from distsparse.solvers.choice import Choice

# Sums over rows then cost a message each, which fewer private rows would not repay.
FEWEST_PRIVATE, _MOST_SHARED = 4096, 0.5
# A column with so much weight on its zeros is never centred, which would fill all its rows.
_LEAST_ABSENT = 0.01
_WHILE_LOADING = 0.1  # y and the weights over all rows, as a share of all vectors over them


class LocalRows(NamedTuple):
    rows: Indices  # within X
    private: int

    def targets(self, whole: Targets) -> Targets:
        names = "y", "weights", "row_weights", "offset", "strata"
        return whole._replace(**{name: self._of(getattr(whole, name)) for name in names})

    def fold(self, whole: Fold) -> Fold:
        return Fold(*map(self._of, whole))

    def _of(self, vector: Any) -> Any:
        return vector[self.rows] if isinstance(vector, np.ndarray) else vector


def may_localise(choice: Choice, task: Task, found: Survey, comm: Communicator) -> bool:
    is_suited = isinstance(choice[0], Hydra) and traits(task.loss).smooth and task.outputs == 1
    return is_suited and found.sparse and comm.processes.size > 1


def fewest_rows(n_rows: int, comm: Communicator) -> int:
    """For the budget, before it is known which rows are shared."""
    return int(n_rows * max(1 / comm.processes.size, _WHILE_LOADING))


def find_local_rows(
    block: Block, targets: Targets, folds: list[Fold], room: float, comm: Communicator
) -> LocalRows | None:
    """None if it is not worth it, or if a block is not resident with `room` for a copy."""
    n_rows, absent = block.shape[0], 0.0
    touched = np.zeros(n_rows, bool)
    if is_able := isinstance(block, SparseBlock) and block.column_bytes().sum() <= room:
        touched = block.row_counts() > 0.0
    touched = comm.threads.allreduce(touched, np.maximum)
    if is_able:
        weightings = (targets.weights * (1 if train is None else train) for train, _ in folds)
        absent = min(each[~touched].sum() / (each.sum() or 1.0) for each in weightings)
    if comm.allreduce(np.array([absent]), np.minimum)[0] < _LEAST_ABSENT:
        return None
    holders = comm.across(touched.astype(np.int32))
    shared = np.flatnonzero(holders > 1)
    if shared.size > min(_MOST_SHARED * n_rows, n_rows - FEWEST_PRIVATE):
        return None
    [(first, last)] = split_evenly(n_rows, comm.processes.size)[comm.processes.rank]
    touched[first:last] |= holders[first:last] == 0  # empty rows count in the loss too
    private = np.flatnonzero(touched & (holders <= 1))
    return LocalRows(np.append(private, shared), private.size)
