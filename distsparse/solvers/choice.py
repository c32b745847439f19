"""Choosing a solver and a layout, and refusing combinations that cannot work."""

from typing import Any

from distsparse.data.budget import Budget, least_bytes
from distsparse.data.survey import Survey
from distsparse.errors import InputError
from distsparse.losses.base import traits
from distsparse.matrix.sharded import LAYOUTS, MAX_GRAM_COLUMNS, Layout
from distsparse.solvers.admm import Admm
from distsparse.solvers.base import Solver, Task
from distsparse.solvers.fista import Fista
from distsparse.solvers.hydra import Hydra
from distsparse.solvers.newton import Newton
from distsparse.solvers.sdca_admm import SdcaAdmm

SOLVERS: dict[str, type[Solver]] = {
    kind.name: kind for kind in (Newton, Hydra, Fista, Admm, SdcaAdmm)
}

Choice = tuple[Solver, Layout]

_FEW_COLUMNS = 1000  # up to here a sparse matrix's Gram matrix is quick to form and to solve
_SATURATED = 0.9  # the most non-zeros that a path comes to in practice, over the rows


def possible_choices(solver: Any, shard_by: Any, task: Task) -> list[Choice]:
    """What the settings leave open, best first where the data give no other reason."""
    if shard_by not in ("auto", *LAYOUTS):
        raise InputError(f"shard_by must be 'auto', 'samples' or 'features', not {shard_by!r}")
    every = [kind() for kind in SOLVERS.values()]
    if isinstance(solver, Solver):
        named = [solver]
    elif not (named := [each for each in every if solver in ("auto", each.name)]):
        names = ", ".join(map(repr, ["auto", *SOLVERS]))
        raise InputError(f"solver must be one of {names} or a solver's settings, not {solver!r}")

    def options(solvers: list[Solver], layouts: Any) -> list[Choice]:
        return [(own, axis) for own in solvers for axis in layouts if not own.obstacle(task, axis)]

    layouts = LAYOUTS if shard_by == "auto" else (shard_by,)
    if allowed := options(named, layouts):
        return allowed
    other, layout = (options(every, layouts) or options(every, LAYOUTS))[0]
    obstacle = named[0].obstacle(task, named[0].layouts[0] if shard_by == "auto" else shard_by)
    raise InputError(
        f"solver {getattr(solver, 'name', solver)!r} cannot {obstacle} with "
        f"{type(task.loss).__name__} and {type(task.penalty).__name__}; "
        f"solver={other.name!r} with shard_by={layout!r} can"
    )


def choose(
    choices: list[Choice],
    task: Task,
    found: Survey,
    size: tuple[int, int],
    budget: Budget,
    ranks: int,
    tracks: int,
) -> Choice:
    """Leave arrays where they lie. Shard by features where Newton's Gram matrix would not serve.

    `size` counts the predictions and the coefficients.
    """
    n_rows, n_columns = found.shape
    needs = {layout: least_bytes(size, layout, ranks, tracks) for layout in LAYOUTS}
    fits = {layout: needs[layout] <= budget.rank for layout in LAYOUTS}
    # Ranks that share a stored band of rows would each read all of it.
    few_bands = found.shared and len({top for (top, _), _ in found.shared}) < ranks
    gram = fits["samples"] and budget.room(size, "samples", ranks, tracks).gram_columns(
        budget.threads
    )
    is_large = n_rows > MAX_GRAM_COLUMNS or 3 * found.nbytes > budget.rank * ranks
    is_cramped = (few_bands and is_large) or gram < _SATURATED * min(n_rows, MAX_GRAM_COLUMNS)
    wide = n_columns > _FEW_COLUMNS and bool(found.sparse or (is_cramped and n_columns > n_rows))
    if task.outputs > 1 or task.penalty.grouped:  # the non-zeros may far outnumber the rows
        wide = wide or n_columns > n_rows
    if choices[0][0].name in ("admm", "fista"):  # they send the axis that they do not split
        wide = wide or n_columns > n_rows
    if wide and found.sparse and not (task.penalty.separable or task.penalty.grouped):
        # A pass costs less than the prox, which Newton would call many times for each.
        choices = sorted(choices, key=lambda choice: choice[0].name != "fista")
    wide = wide and traits(task.loss).smooth  # the hinge needs Newton's steps
    preferred, lying = "features" if wide else "samples", () if found.schema else found.lying
    return min(
        choices, key=lambda c: (max(needs[c[1]], budget.rank), c[1] not in lying, c[1] != preferred)
    )
