"""What every rank runs, whichever backend started it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats, Indices
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.backends.machine import peak_memory
from distsparse.data.budget import Budget, least_bytes
from distsparse.data.intake import FittingStash
from distsparse.data.parts import Source
from distsparse.data.plan import positions
from distsparse.data.residence import make_block
from distsparse.data.schema import Schema
from distsparse.data.shard import take_share
from distsparse.data.survey import Survey, survey
from distsparse.engine.explorer import Explorer
from distsparse.engine.folds import likely_tracks, make_folds
from distsparse.engine.job import Job
from distsparse.engine.monitor import Monitor
from distsparse.engine.result import Outcome, Result, Solution, Status
from distsparse.engine.setup import set_up
from distsparse.engine.targets import prepare_targets
from distsparse.errors import InputError
from distsparse.matrix.sharded import Axis, ShardedMatrix
from distsparse.matrix.streamed import Meter
from distsparse.solvers.choice import choose


class Inputs(NamedTuple):
    training: Source
    validation: Source | None

    def entries(self, processes: int) -> int:
        return sum(source.entries(processes) for source in self if source is not None)


def run_rank(
    job: Job, backend: str, comm: Communicator, inputs: Inputs, report: Reporter | None
) -> Outcome:
    monitor, meter = Monitor(report if comm.rank == 0 else None), Meter(comm)
    with monitor.phase("load"):
        budget = Budget.of(job.memory, comm)
        found = _read(inputs, comm, budget)
        shape, schema = found.shape, found.schema or Schema(width=found.shape[1])
        if schema.labels and not job.loss.classifies:
            raise InputError(
                f"the target is text, such as {schema.labels[0]!r}: use a logistic loss"
            )
        tracks = likely_tracks(job.selection, found.training_rows)
        solver, layout = choose(job.choices, found, budget, comm.size, tracks)
        if least_bytes(shape, layout, comm.size, 1) > budget.rank:
            budget.room(shape, layout, comm.size, tracks)  # refuses before any long vector is made
        share, samples = take_share(comm, found, layout, budget), Axis(comm, layout == "samples")
        found = replace(found, tiles=[], vectors={})
        targets = prepare_targets(share.vectors, job.loss, job.fit_intercept, samples, shape[0])
        folds = make_folds(job.selection, share, targets, samples, found.training_rows, job.seed)
        room = budget.room(shape, layout, comm.size, len(folds))
        block = make_block(share, found, budget, room, meter)
        matrix = ShardedMatrix(block, comm, layout, room.gram_columns(budget.threads))
        columns, moved = positions(share.columns), share.bytes_resharded
        del share  # what was parsed or moved can now be freed
        is_streamed = bool(comm.allreduce(np.array([block.is_streamed], int))[0])
    comm.rounds = comm.bytes_sent = 0
    with monitor.phase("prepare"):
        setup = set_up(job, solver, matrix, columns, shape, schema.covariates, targets, folds)
    explorer = Explorer(job, setup, solver, shape, budget, room, is_streamed, monitor)
    alphas, scores = explorer.run()

    solutions = [setup.tracks[0].solved[at] for at in range(alphas.size)]
    coefs, shifts = _gather(solutions, columns, setup.shift, matrix.features, shape[1])
    rounds, size = comm.rounds, block.column_bytes().sum() if block.is_streamed else 0
    totals = comm.allreduce(
        np.array([comm.bytes_sent, moved, meter.bytes_read * block.is_streamed, size], float)
    )
    _, _, intercepts, objectives, gaps, statuses, iterations, *_ = zip(*solutions, strict=True)
    result = Result(
        status=next((each for each in statuses if each != Status.CONVERGED), Status.CONVERGED),
        objective=objectives[-1],
        gap=float(gaps[-1]),
        iterations=sum(iterations),
        solver=solver.name,
        shard_by=layout,
        backend=backend,
        ranks=comm.size,
        rounds=rounds,
        passes=round(float(totals[2] / max(totals[3], 1)), 2) if is_streamed else monitor.passes,
        streamed=is_streamed,
        bytes_sent=int(totals[0]),
        bytes_resharded=int(totals[1]),
        peak_memory=int(comm.allreduce(np.array([peak_memory()]), np.maximum)[0]),
        phase_seconds=dict(monitor.phase_seconds),
        history=monitor.history,
    )
    classes = targets.classes
    if schema.labels and classes is not None:
        classes = np.array(schema.labels)[classes.astype(int)]
    return Outcome(
        alphas=alphas,
        coefs=coefs,
        intercepts=comm.agree(np.array(intercepts) + (targets.level - shifts)),
        objectives=np.array(objectives),
        gaps=np.array(gaps),
        statuses=list(statuses),
        result=result,
        classes=classes,
        schema=schema.completed(comm),
        scores=scores,
        chosen=job.selection.choose(scores) if job.selection and scores is not None else None,
    )


def _read(inputs: Inputs, comm: Communicator, budget: Budget) -> Survey:
    found = survey(comm, inputs.training.read(comm, FittingStash(budget, None, comm)))
    if inputs.validation is None:
        return found
    other = survey(comm, inputs.validation.read(comm, FittingStash(budget, found.schema, comm)))
    return found.with_validation(other, {"y", "offset"})


def _gather(
    solutions: list[Solution], columns: Indices, shift: Floats, features: Axis, n_columns: int
) -> tuple[sp.csr_array, Floats]:
    """The whole path's coefficients, and what the columns' shift adds to each prediction."""
    own = [
        (columns[each.columns], each.values, shift[each.columns] @ each.values)
        for each in solutions
    ]
    shares = features.comm.allgather(own) if features.split else [own]
    places, values, shifts = zip(
        *(share[at] for at in range(len(own)) for share in shares), strict=True
    )
    starts = np.cumsum([0, *map(len, places)])[:: len(shares)]
    coefs = sp.csr_array(
        (np.concatenate(values), np.concatenate(places), starts), (len(own), n_columns)
    )
    coefs.sort_indices()
    return coefs, np.reshape(shifts, (len(own), -1)).sum(axis=1)
