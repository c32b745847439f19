"""What all data sets are: a description of files, from which each rank reads its own share."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from distsparse.backends.communicator import Communicator
from distsparse.backends.launcher import launched_processes
from distsparse.data.intake import Intake
from distsparse.data.parts import Parts
from distsparse.errors import InputError


@dataclass(frozen=True)
class Dataset(ABC):
    """Nothing is read until a rank asks for its share."""

    files: tuple[Path, ...]

    format: ClassVar[str]
    _BYTES_PER_ENTRY: ClassVar[float] = 4  # on the low side, as ranks share parsing well

    @abstractmethod
    def read(self, comm: Communicator, intake: Intake) -> Parts: ...

    @property
    def inputs(self) -> list[Path]:
        """Every file that is read, so that no output takes its place."""
        return list(self.files)

    @property
    def is_tabular(self) -> bool:
        """Whether the columns come from a table, and so may be in any units."""
        return False

    def for_prediction(self) -> "Dataset":
        """Without whatever would leave rows out."""
        return self

    def entries(self, processes: int) -> int:
        return int(sum(map(size_of, self.files)) / (self._BYTES_PER_ENTRY * processes))


def size_of(file: Path) -> int:
    if not file.is_file():
        raise InputError(f"{file} {'is not a regular file' if file.exists() else 'does not exist'}")
    return file.stat().st_size


def is_dask(values: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(values)


def backend_for(name: str, X: Any) -> str:
    if is_dask(X) and name not in ("auto", "dask"):
        raise InputError(f"a Dask collection needs backend='dask', not {name!r}")
    if name != "auto":
        return name
    if is_dask(X):
        return "dask"
    if launched_processes() == 1:
        return "threads"
    if isinstance(X, Dataset):
        return "mpi"
    raise InputError(
        f"this is one of {launched_processes()} processes started together, so name the backend: "
        "'mpi' if X is this rank's block of one data set, 'threads' for a fit of its own"
    )
