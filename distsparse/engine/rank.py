"""What every rank runs, whichever backend started it."""

from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from distsparse.arrays import Floats
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.backends.machine import peak_memory
from distsparse.data.budget import Budget
from distsparse.data.intake import FittingStash
from distsparse.data.parts import Source, target_roles
from distsparse.data.plan import positions
from distsparse.data.residence import make_block
from distsparse.data.schema import Schema
from distsparse.data.shard import take_share
from distsparse.data.survey import Survey, survey
from distsparse.engine import fingerprint
from distsparse.engine.explorer import Explorer
from distsparse.engine.folds import make_folds
from distsparse.engine.gathering import gather
from distsparse.engine.job import Job
from distsparse.engine.keeper import Keeper
from distsparse.engine.lifting import Lifting
from distsparse.engine.monitor import Monitor
from distsparse.engine.planning import data_columns, lying_whole, plan_fit, problem_size
from distsparse.engine.result import Outcome, Result, Status
from distsparse.engine.setup import Setup, set_up
from distsparse.engine.snapshot import Snapshot
from distsparse.engine.targets import prepare_targets
from distsparse.engine.trail import Trail
from distsparse.errors import InputError
from distsparse.losses.base import traits
from distsparse.losses.multinomial import Multinomial
from distsparse.matrix.sharded import Axis, ShardedMatrix
from distsparse.matrix.streamed import Meter
from distsparse.solvers.base import Task
from distsparse.solvers.choice import possible_choices
from distsparse.solvers.smoothing import Smoothing

Keeping: TypeAlias = Literal["memory", "file"] | None  # where snapshots go


class Inputs(NamedTuple):
    training: Source
    validation: Source | None
    last: Snapshot | None  # to resume from; only the first process need have it

    def entries(self, processes: int) -> int:
        return sum(source.entries(processes) for source in self[:2] if source is not None)


def run_rank(
    job: Job,
    backend: str,
    keeping: Keeping,
    comm: Communicator,
    inputs: Inputs,
    report: Reporter | None,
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
        job = replace(job, penalty=job.penalty.for_data(data_columns(job, schema, shape[1])))
        found, together = lying_whole(found, job.penalty.together()), job.penalty.together()
        solver, layout = plan_fit(job, found, budget, comm)
        share = take_share(comm, found, layout, budget, together=together)
        found, samples = replace(found, tiles=[], vectors={}), Axis(comm, layout == "samples")
        targets = prepare_targets(share.vectors, job, samples, shape[0])
        possible_choices(solver, layout, Task(job.loss, job.penalty, targets.outputs))
        folds = make_folds(job.selection, share, targets, samples, found.training_rows, job.seed)
        size = problem_size(job, shape, targets.outputs)
        own = job.penalty.process_bytes(targets.outputs) / budget.threads
        budget.require(
            own, "the null space of the penalty matrix, which l1_ratio above 0 would spare"
        )
        room = replace(budget, rank=budget.rank - own).room(size, layout, comm.size, len(folds))
        block = make_block(share, found, budget, room, meter)
        matrix = ShardedMatrix(block, comm, layout, room.gram_columns(budget.threads))
        has_intercepts = job.fit_intercept and (samples.split or comm.rank == 0)
        columns, moved = positions(share.columns), share.bytes_resharded
        lifting = Lifting.of(job.penalty, columns, shape[1], targets.outputs, has_intercepts)
        keeper = probe = None
        if keeping:
            keeper, rows = Keeper(matrix.features, lifting, monitor, report), positions(share.rows)
            marks = {"the shape of X": list(shape), "the covariates": schema.covariates}
            marks |= fingerprint.row_marks(share.vectors, targets, folds, rows, samples)
            probe = fingerprint.probe(rows, shape[0])
            del rows
        del share  # what was parsed or moved can now be freed
        is_streamed = bool(comm.allreduce(np.array([block.is_streamed], int))[0])
    comm.rounds = comm.bytes_sent = 0
    method = solver if traits(job.loss).smooth else Smoothing(solver)

    def explore(job: Job, pilots: list[Trail] | None) -> tuple[Setup, Floats, Floats | None]:
        with monitor.phase("prepare"):
            own = targets, folds, pilots, None if pilots else probe
            setup = set_up(job, method, matrix, lifting, schema.covariates, *own)
            if keeper and setup.probed:
                entries = fingerprint.column_marks(*setup.probed, columns, matrix.features)
                keeper.identify(marks | entries, inputs.last)
            setup = keeper.begin(setup) if keeper else setup
        limits = size, budget, room, is_streamed
        return setup, *Explorer(job, setup, method, *limits, monitor, keeper).run()

    pilots = None
    if pilot := job.penalty.pilot():
        pilots = [track.start for track in explore(job.as_pilot(pilot), None)[0].tracks]
    setup, alphas, scores = explore(job, pilots)
    if keeper and keeping == "file":
        keeper.save()

    solutions = [setup.tracks[0].solved[at] for at in range(alphas.size)]
    coefs, intercepts = gather(solutions, lifting, setup.shift, matrix.features)
    intercepts += targets.level
    if isinstance(targets.loss, Multinomial):  # only their differences matter
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    rounds, stored = comm.rounds, block.column_bytes().sum() if block.is_streamed else 0
    totals = comm.allreduce(
        np.array([comm.bytes_sent, moved, meter.bytes_read * block.is_streamed, stored], float)
    )
    _, _, _, objectives, measures, ends, iterations, *_ = zip(*solutions, strict=True)
    is_convex, gaps, statuses = job.penalty.convex, np.array(measures), list(ends)
    if not is_convex:
        gaps[:] = np.nan
        statuses = [Status.STATIONARY if each.is_success else each for each in ends]
    result = Result(
        status=next((each for each in statuses if not each.is_success), statuses[0]),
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
        stationarity=None if is_convex else float(measures[-1]),
    )
    classes = targets.classes
    if schema.labels and classes is not None:
        classes = np.array(schema.labels)[classes.astype(int)]
    return Outcome(
        alphas=alphas,
        coefs=coefs,
        intercepts=comm.agree(intercepts if targets.outputs > 1 else intercepts[:, 0]),
        objectives=np.array(objectives),
        gaps=gaps,
        statuses=statuses,
        stationarities=None if is_convex else np.array(measures),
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
    return found.with_validation(
        other, {*target_roles(found.vectors | other.vectors), "y", "offset"}
    )
