"""`distsparse convert`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from distsparse.backends import open_backend
from distsparse.cli import common
from distsparse.cli.data_options import Data, reads_data


@reads_data()
def convert(
    data: Data,
    store: Annotated[Path, typer.Argument(help="The folder to make.")],
    memory: common.Memory = None,
    overwrite: common.Overwrite = False,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """Write data as a store, from which a fit reads only the columns that it needs."""
    with common.command(backend_name, scheduler) as name:
        import distsparse

        with open_backend(name):
            dataset = distsparse.open_dataset(data, **reading)
        distsparse.convert(
            dataset, store, memory=memory, overwrite=overwrite, backend=name, n_workers=workers
        )
