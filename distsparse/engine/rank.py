"""What every rank runs, whichever backend started it."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from distsparse.arrays import Floats
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.backends.machine import peak_memory
from distsparse.data.parts import Source
from distsparse.engine.explorer import Explorer
from distsparse.engine.fingerprint import column_marks
from distsparse.engine.gathering import gather
from distsparse.engine.job import Job
from distsparse.engine.keeper import Keeper
from distsparse.engine.loading import Loaded, load
from distsparse.engine.monitor import Monitor
from distsparse.engine.result import Outcome, Result, Status
from distsparse.engine.setup import Setup, set_up
from distsparse.engine.snapshot import Snapshot
from distsparse.engine.trail import Trail
from distsparse.losses.base import traits
from distsparse.losses.multinomial import Multinomial
from distsparse.matrix.streamed import Meter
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
        data = load(job, inputs.training, inputs.validation, meter, is_marked=bool(keeping))
    comm.rounds = comm.bytes_sent = 0
    job, matrix, lifting = data.job, data.matrix, data.lifting
    method = data.solver if traits(job.loss).smooth else Smoothing(data.solver)
    keeper = Keeper(matrix.features, lifting, monitor, report) if keeping else None

    def explore(job: Job, pilots: list[Trail] | None) -> tuple[Setup, Floats, Floats | None]:
        with monitor.phase("prepare"):
            own = data.targets, data.folds, pilots, None if pilots else data.probe
            setup = set_up(job, method, matrix, lifting, data.schema.covariates, *own)
            if keeper and setup.probed:
                entries = column_marks(*setup.probed, lifting.columns, matrix.features)
                keeper.identify(data.marks | entries, inputs.last)
            setup = keeper.begin(setup) if keeper else setup
        limits = data.size, data.budget, data.room, data.is_streamed
        return setup, *Explorer(job, setup, method, *limits, monitor, keeper).run()

    pilots = None
    if pilot := job.penalty.pilot():
        pilots = [track.start for track in explore(job.as_pilot(pilot), None)[0].tracks]
    setup, alphas, scores = explore(job, pilots)
    if keeper and keeping == "file":
        keeper.save()
    return _outcome(data, setup, alphas, scores, backend, monitor, meter)


def _outcome(
    data: Loaded,
    setup: Setup,
    alphas: Floats,
    scores: Floats | None,
    backend: str,
    monitor: Monitor,
    meter: Meter,
) -> Outcome:
    job, solver, matrix, lifting, targets, _, schema, *_ = data
    comm, block, is_streamed, moved = (
        matrix.comm,
        matrix.block,
        data.is_streamed,
        data.bytes_resharded,
    )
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
        shard_by=matrix.layout,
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
