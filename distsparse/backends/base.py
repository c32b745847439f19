"""What every backend offers: it starts ranks and carries their messages, and nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeAlias

from distsparse.backends.communicator import Communicator
from distsparse.backends.group import Value
from distsparse.errors import InputError, RankError

Reporter: TypeAlias = Callable[[Any], None]
Program: TypeAlias = Callable[[Communicator, Any, Reporter | None], Value]


class Workload(Protocol):
    def entries(self, processes: int) -> int:
        """Roughly how many matrix entries this process will hold."""


class Backend(ABC):
    name: ClassVar[str]
    # False on the MPI processes that must leave files and the terminal to the first.
    coordinates = True

    @abstractmethod
    def run(
        self, program: Program[Value], workload: Any, n_workers: int | None, report: Reporter | None
    ) -> Value:
        """Call `program(comm, workload, report)` on every rank and return its common result."""

    def surviving(
        self, attempt: Callable[[], Value], state: Callable[[], object] = lambda: None
    ) -> Value:
        """Make `attempt`, and again if it loses a process that the cluster can do without.

        What `state` gives changes whenever the work has advanced.
        """
        return attempt()


def describe_failure(error: BaseException) -> Exception:
    """A stand-in for `error` that is sure to survive the trip to another process."""
    if isinstance(error, ValueError | FileNotFoundError | PermissionError):
        return InputError(str(error))
    return RankError(f"{type(error).__name__}: {error}")


def common_failure(failures: dict[int, Exception], processes: int) -> Exception:
    """The one error that all ranks raise: the lowest failed rank's, named unless all agree."""
    rank = min(failures)
    if len(failures) == processes and len(set(map(str, failures.values()))) == 1:
        return failures[rank]
    return type(failures[rank])(f"rank {rank}: {failures[rank]}")
