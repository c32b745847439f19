"""What the commands share: options, the cluster, output files and exit statuses."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from distsparse.backends.launcher import launched_processes, launched_rank
from distsparse.errors import InputError, RankError

FAILED, BAD_INPUT, NOT_CONVERGED = 1, 2, 3
CLUSTER = "Where it runs"

Model = Annotated[Path, typer.Argument(help="A saved model or path.")]
PathAlpha = Annotated[
    float | None,
    typer.Option(help="Use the path's point nearest to this.", show_default="the chosen or last"),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a store that exists.")]
Memory = Annotated[
    str | None,
    typer.Option(
        help="The budget of each process, such as 2GB.",
        show_default="half of its limit",
        rich_help_panel=CLUSTER,
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, help="Threads in each process.", show_default="by size", rich_help_panel=CLUSTER
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(help="The address of a Dask scheduler.", rich_help_panel=CLUSTER)
]
BackendName = Annotated[
    str,
    typer.Option(
        "--backend",
        help="auto, threads, mpi or dask. auto is MPI under mpirun or srun.",
        rich_help_panel=CLUSTER,
    ),
]


def with_options(
    into: str, options: dict[str, tuple[type, str]], panel: str
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add options of these types and texts to a command, which gets them as one dictionary."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            own = {name: arguments.pop(name) for name in options}
            command(**arguments, **{into: own})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != into]
        for name, (kind, text) in options.items():
            annotation = Annotated[kind | None, typer.Option(help=text, rich_help_panel=panel)]  # type: ignore[valid-type]
            own.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
                )
            )
        run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return run

    return decorate


@contextmanager
def command(backend: str, scheduler: str | None) -> Iterator[str]:
    """Connect to the cluster and name its backend; turn errors into a message and a status."""
    if backend == "auto":
        backend = "mpi" if launched_processes() > 1 else "dask" if scheduler else "threads"
    try:
        with ExitStack() as stack:
            if scheduler:
                if backend != "dask":
                    raise InputError(f"--scheduler is for Dask, but this is a run on {backend}")
                from distsparse.cli.scheduler import connect

                stack.enter_context(connect(scheduler))
            yield backend
    except (ValueError, OSError, RankError, MemoryError) as error:
        # MPI processes all have the same error by now.
        if backend != "mpi" or launched_rank() == 0:
            print(f"distsparse: {error}", file=sys.stderr)
        bad_input = isinstance(error, ValueError | FileNotFoundError | PermissionError)
        raise typer.Exit(BAD_INPUT if bad_input else FAILED) from error


def require_writable(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse a bad output path before the work, not after it."""
    if out.is_dir():
        raise InputError(f"--out {out} is a folder")
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"--out {out} is one of the input files")
    folder = out.resolve().parent
    if (out.is_file() or not out.exists()) and not os.access(folder, os.W_OK):
        cause = "cannot be written to" if folder.exists() else "does not exist"
        raise InputError(f"--out {out}: the folder {folder} {cause}")


def saved_model(file: Path, alpha: float | None, speaks: bool) -> Any:
    """The saved estimator, or one point of a saved path."""
    from distsparse import load

    saved = load(file)
    if not hasattr(path := getattr(saved, "path_", saved), "coefs"):
        if alpha is not None:
            raise InputError("--alpha chooses a point of a path, but this is a single model")
        return saved
    estimator = path.model(None if alpha is None else int(abs(path.alphas - alpha).argmin()))
    if speaks:
        print(f"using the path's point at alpha {estimator.alpha_:.6g}", file=sys.stderr)
    return estimator


def name_positive_class(classes: Any) -> None:
    if classes is not None and classes.size == 2:
        print(
            f"coefficients and probabilities are for the label {classes.tolist()[1]!r}",
            file=sys.stderr,
        )


def encoded_columns(schema: Any) -> dict[str, Any]:
    """Facts about how a table or a PLINK set became columns."""
    encoding, variants = schema.encoding, schema.variants
    facts = {
        "one_hot": encoding and [f"{name} ({len(own)})" for name, own in encoding.levels.items()],
        "hashed": encoding and encoding.hashed,
        "variants": variants and variants.fills.size,
        "covariates": schema.covariates,
        "labels": schema.labels,
    }
    return {name: value for name, value in facts.items() if value}
