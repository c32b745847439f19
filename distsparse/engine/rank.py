"""What every rank runs, whichever backend started it."""

from dataclasses import replace

import numpy as np
import psutil
import scipy.sparse as sp

from distsparse.arrays import Floats
from distsparse.backends.base import Reporter
from distsparse.backends.communicator import Communicator
from distsparse.backends.machine import peak_memory
from distsparse.data.parts import Source
from distsparse.data.shard import Shard, load_shard
from distsparse.data.survey import Survey, survey
from distsparse.engine import compress
from distsparse.engine.driver import Driver
from distsparse.engine.job import Job
from distsparse.engine.monitor import Monitor
from distsparse.engine.null_model import fit_null_model, with_best_intercept
from distsparse.engine.refine import Stopping
from distsparse.engine.result import Outcome, Result, Solution, Status
from distsparse.engine.setup import Setup, set_up
from distsparse.errors import InputError
from distsparse.solvers.base import Solver, Workspace
from distsparse.solvers.choice import choose

_ROUNDING_FLOOR = 1e-14  # of the loss without coefficients
_BYTES_PER_COLUMN = 200  # in the vectors that a rank keeps and makes


def run_rank(
    job: Job, backend: str, comm: Communicator, source: Source, report: Reporter | None
) -> Outcome:
    monitor = Monitor(report if comm.rank == 0 else None)
    with monitor.phase("load"):
        found = survey(comm, source.read(comm))
        solver, layout = choose(job.choices, found)
        _require_memory(found, comm, layout == "features")
        shard = load_shard(comm, found, layout)
        found = replace(found, tiles=[], vectors={})  # what was parsed or moved can now be freed
    comm.rounds = comm.bytes_sent = 0
    with monitor.phase("prepare"):
        setup = set_up(job, shard, found.shape)
    alphas, solutions = _solve(job, setup, shard, found.shape, solver, monitor)

    own = [
        (shard.columns[each.columns], each.values, setup.shift[each.columns] @ each.values)
        for each in solutions
    ]
    shares = comm.allgather(own) if layout == "features" else [own]
    rounds = comm.rounds
    bytes_sent, bytes_resharded = comm.allreduce(np.array([comm.bytes_sent, shard.bytes_resharded]))
    columns, values, shifts = zip(
        *(share[at] for at in range(len(own)) for share in shares), strict=True
    )
    starts = np.cumsum([0, *map(len, columns)])[:: len(shares)]
    coefs = sp.csr_array(
        (np.concatenate(values), np.concatenate(columns), starts), (len(own), found.shape[1])
    )
    coefs.sort_indices()
    _, _, intercepts, objectives, gaps, statuses, iterations = zip(*solutions, strict=True)
    level = setup.targets.level - np.reshape(shifts, (len(own), -1)).sum(axis=1)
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
        passes=monitor.passes,
        bytes_sent=int(bytes_sent),
        bytes_resharded=int(bytes_resharded),
        peak_memory=int(comm.allreduce(np.array([peak_memory()]), np.maximum)[0]),
        phase_seconds=dict(monitor.phase_seconds),
        history=monitor.history,
    )
    return Outcome(
        alphas=alphas,
        coefs=coefs,
        intercepts=comm.agree(np.array(intercepts) + level),
        objectives=np.array(objectives),
        gaps=np.array(gaps),
        statuses=list(statuses),
        result=result,
        classes=setup.targets.classes,
        index_base=found.index_base,
    )


def _solve(
    job: Job, setup: Setup, shard: Shard, shape: tuple[int, int], solver: Solver, monitor: Monitor
) -> tuple[Floats, list[Solution]]:
    problem = setup.problem
    with monitor.phase("prepare"):
        rng = np.random.default_rng([job.seed, problem.matrix.comm.rank])
        start = with_best_intercept(problem, problem.penalty.clip(np.zeros(problem.columns.size)))
        stopping = Stopping(job.tol, _ROUNDING_FLOOR * start.expansion.loss)
        start, pull, alpha_max, lasso_alpha_max = fit_null_model(
            setup, start, solver, rng, stopping
        )
        alphas = job.schedule.alphas(alpha_max, lasso_alpha_max)
        start_alpha = np.inf if alpha_max is None else alpha_max
        monitor.passes, monitor.alphas = 2, alphas.size
        if job.warm_start and alphas[0] < start_alpha:
            start = with_best_intercept(
                problem, problem.penalty.clip(job.warm_start.on(shard.columns, shape[1]))
            )
            pull, start_alpha = -start.gradient, alphas[0]
            monitor.passes += 1

    driver = Driver(problem, shape, solver, Workspace(rng), stopping, job.max_iter, monitor)
    solutions = []
    if compress.is_worthwhile(driver, alphas):
        solutions = compress.follow_compressed(driver, alphas, start, pull, start_alpha)
    if len(solutions) < alphas.size:
        solutions += driver.follow(alphas, start, pull, start_alpha, first=len(solutions))
    return alphas, solutions


def _require_memory(found: Survey, comm: Communicator, split: bool) -> None:
    """Refuse a stray huge index before vectors of that length are made."""
    columns = found.shape[1] * comm.threads.size / (comm.size if split else 1)
    needed = _BYTES_PER_COLUMN * columns
    if needed > 1 << 28 and needed > (total := psutil.virtual_memory().total):
        raise InputError(
            f"X has {found.shape[1]:,} columns, whose vectors alone need {needed / 1e9:,.0f} GB "
            f"in this process; the machine has {total / 1e9:,.0f} GB"
        )
