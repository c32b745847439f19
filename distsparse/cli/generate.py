"""`distsparse generate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from distsparse.cli import common
from distsparse.errors import InputError


class Kind(StrEnum):
    LASSO = "lasso"
    SPARSE_LASSO = "sparse-lasso"


def generate(
    kind: Kind,
    store: Annotated[Path, typer.Argument(help="The folder to make.")],
    rows: Annotated[int, Option(min=4)] = 2_000,
    columns: Annotated[int, Option(min=10)] = 20_000,
    nonzeros: Annotated[int, Option(help="In the optimum.")] = 20,
    density: Annotated[float | None, Option(help="For sparse-lasso.", show_default="0.01")] = None,
    correlation: Annotated[float, Option(help="Within each group of ten columns.")] = 0.7,
    seed: Annotated[int, Option(min=0)] = 0,
    overwrite: common.Overwrite = False,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
) -> None:
    """Write a store whose Lasso solution is known. `inspect` shows its alpha."""
    with common.command(backend_name, scheduler) as name:
        import distsparse

        if kind == Kind.LASSO and density is not None:
            raise InputError("--density goes with sparse-lasso")
        distsparse.generate(
            store,
            rows,
            columns,
            nonzeros=nonzeros,
            density=0.01 if kind == Kind.SPARSE_LASSO and density is None else density,
            correlation=correlation,
            seed=seed,
            overwrite=overwrite,
            backend=name,
            n_workers=workers,
        )
