"""From a rank's inputs to its block of X, its targets and folds, and the method that suits them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from distsparse.arrays import Floats
from distsparse.backends.communicator import Communicator
from distsparse.data.budget import Budget, Room, least_bytes
from distsparse.data.intake import FittingStash
from distsparse.data.parts import Source, target_roles
from distsparse.data.plan import positions
from distsparse.data.residence import make_block
from distsparse.data.schema import Schema
from distsparse.data.shard import take_share
from distsparse.data.survey import Survey, survey
from distsparse.engine import fingerprint
from distsparse.engine.folds import Fold, make_folds
from distsparse.engine.job import Job
from distsparse.engine.lifting import Lifting
from distsparse.engine.local_rows import fewest_rows, find_local_rows, may_localise
from distsparse.engine.planning import data_columns, lying_whole, plan_fit, problem_size
from distsparse.engine.targets import Targets, prepare_targets
from distsparse.errors import InputError
from distsparse.matrix.sharded import Axis, ShardedMatrix
from distsparse.matrix.sparse import SparseBlock
from distsparse.matrix.streamed import Meter
from distsparse.solvers.base import Solver, Task
from distsparse.solvers.choice import possible_choices


class Loaded(NamedTuple):
    job: Job  # with its penalty fitted to the data's columns
    solver: Solver
    matrix: ShardedMatrix
    lifting: Lifting
    targets: Targets
    folds: list[Fold]
    schema: Schema
    size: tuple[int, int]  # predictions and coefficients; with local rows, the most of a process
    budget: Budget
    room: Room
    is_streamed: bool  # on any rank
    bytes_resharded: int
    # If they were asked for: the start of the data's fingerprint, and a vector to finish it with.
    marks: fingerprint.Marks
    probe: Floats | None


def load(
    job: Job, training: Source, validation: Source | None, meter: Meter, is_marked: bool
) -> Loaded:
    comm = meter.comm
    budget = Budget.of(job.memory, comm)
    found = _read(training, validation, comm, budget)
    shape, schema = found.shape, found.schema or Schema(width=found.shape[1])
    if schema.labels and not job.loss.classifies:
        raise InputError(f"the target is text, such as {schema.labels[0]!r}: use a logistic loss")
    named = data_columns(job, schema, shape[1])
    job = replace(job, penalty=job.penalty.for_data(named))
    together = job.penalty.together()
    found = lying_whole(found, together)
    solver, layout = plan_fit(job, found, budget, comm)
    share = take_share(comm, found, layout, budget, together=together)
    found, samples = replace(found, tiles=[], vectors={}), Axis(comm, layout == "samples")
    targets = prepare_targets(share.vectors, job, samples, shape[0])
    possible_choices(solver, layout, task := Task(job.loss, job.penalty, targets.outputs))
    folds = make_folds(job.selection, share, targets, samples, found.training_rows, job.seed)
    marks: fingerprint.Marks = {}
    if is_marked:
        marks = {"the shape of X": list(shape), "the covariates": schema.covariates}
        marks["the names of the columns"] = fingerprint.digest((named.names, named.first))
        marks |= fingerprint.row_marks(
            share.vectors, targets, folds, positions(share.rows), samples
        )

    own = job.penalty.process_bytes(targets.outputs) / budget.threads
    budget.require(own, "the null space of the penalty matrix, which l1_ratio above 0 would spare")
    rest = replace(budget, rank=budget.rank - own)
    height, width = problem_size(job, shape, targets.outputs)
    needed = partial(least_bytes, layout=layout, ranks=comm.size, tracks=len(folds))
    is_candidate = may_localise((solver, layout), task, found, comm)
    is_hopeful = is_candidate and needed((height, width)) > rest.rank
    planned = fewest_rows(height, comm) if is_hopeful else height
    room = rest.room((planned, width), layout, comm.size, len(folds))
    block = make_block(share, found, budget, room, meter)
    local = find_local_rows(block, targets, folds, room.matrix, comm) if is_candidate else None
    if local:
        assert isinstance(block, SparseBlock)
        block, targets = block.on_rows(local.rows), local.targets(targets)
        folds = [local.fold(fold) for fold in folds]
        height = int(comm.allreduce(np.array([local.rows.size]), np.maximum)[0])
    room = rest.room((height, width), layout, comm.size, len(folds))
    if is_hopeful:
        resident = needed((height, width)) + block.column_bytes().sum()
        rest.require(resident, f"its columns and the vectors of {height:,} rows")

    gram_limit = room.gram_columns(budget.threads)
    has_intercepts = job.fit_intercept and (samples.split or comm.rank == 0)
    columns, probe = positions(share.columns), None
    if is_marked:
        probe = fingerprint.probe(local.rows if local else positions(share.rows), shape[0])
    return Loaded(
        job=job,
        solver=solver,
        matrix=ShardedMatrix(block, comm, layout, gram_limit, local.private if local else None),
        lifting=Lifting.of(job.penalty, columns, shape[1], targets.outputs, has_intercepts),
        targets=targets,
        folds=folds,
        schema=schema,
        size=(height, width),
        budget=budget,
        room=room,
        is_streamed=bool(comm.allreduce(np.array([block.is_streamed], int))[0]),
        bytes_resharded=share.bytes_resharded,
        marks=marks,
        probe=probe,
    )


def _read(
    training: Source, validation: Source | None, comm: Communicator, budget: Budget
) -> Survey:
    found = survey(comm, training.read(comm, FittingStash(budget, None, comm)))
    if validation is None:
        return found
    other = survey(comm, validation.read(comm, FittingStash(budget, found.schema, comm)))
    return found.with_validation(
        other, {*target_roles(found.vectors | other.vectors), "y", "offset"}
    )
