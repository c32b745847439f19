"""What a job means for the data that were found, before any rows or columns are dealt."""

from dataclasses import replace

import numpy as np

from distsparse.arrays import Indices
from distsparse.backends.communicator import Communicator
from distsparse.data.budget import Budget, least_bytes
from distsparse.data.plan import positions
from distsparse.data.schema import Schema
from distsparse.data.survey import Survey
from distsparse.engine.folds import likely_tracks
from distsparse.engine.job import Job
from distsparse.engine.local_rows import fewest_rows, may_localise
from distsparse.engine.targets import likely_outputs
from distsparse.penalties.columns import DataColumns
from distsparse.solvers.base import Task
from distsparse.solvers.choice import Choice, choose


def data_columns(job: Job, schema: Schema, count: int) -> DataColumns:
    if not job.penalty.refers_to_columns:
        return DataColumns(count)
    encoded, top = {}, len(schema.encoding.numeric) if schema.encoding else 0
    for name, levels in schema.encoding.levels.items() if schema.encoding else ():
        encoded[name], top = range(top, top + len(levels)), top + len(levels)
    names = job.names if len(job.names) == count else schema.names
    return DataColumns(count, names, schema.index_base or 0, encoded, schema.covariates)


def lying_whole(found: Survey, labels: Indices | None) -> Survey:
    """Columns cannot stay where they lie if that would part a group."""
    if labels is None or "features" not in found.lying:
        return found
    held = sum(np.unique(labels[positions(spans)]).size for spans in found.lying["features"])
    if held == np.unique(labels).size:
        return found
    return replace(found, lying={k: spans for k, spans in found.lying.items() if k != "features"})


def problem_size(job: Job, shape: tuple[int, int], outputs: int) -> tuple[int, int]:
    """How many predictions and coefficients there are."""
    copies = job.penalty.sources()
    return outputs * shape[0], outputs * (shape[1] if copies is None else copies.size)


def plan_fit(job: Job, found: Survey, budget: Budget, comm: Communicator) -> Choice:
    task = Task(job.loss, job.penalty, likely_outputs(found, job.loss, comm))
    choices = [each for each in job.choices if not each[0].obstacle(task, each[1])] or job.choices
    tracks = likely_tracks(job.selection, found.training_rows)
    size = problem_size(job, found.shape, task.outputs)
    solver, layout = choose(choices, task, found, size, budget, comm.size, tracks)
    height, width = found.shape
    if may_localise((solver, layout), task, found, comm):
        height = fewest_rows(height, comm)
    if least_bytes((height, width), layout, comm.size, 1) > budget.rank:
        budget.room(size, layout, comm.size, tracks)  # refuses before any long vector is made
    return solver, layout
