"""`distsparse inspect`."""

import json
import zipfile
from pathlib import Path
from typing import Annotated, Any

import typer

from distsparse.backends import open_backend
from distsparse.cli import common
from distsparse.cli.data_options import reads_data

_SHOWN_NAMES = 10


@reads_data()
def inspect(
    data: Annotated[list[str], typer.Argument(help="Data as for fit, or a saved model.")],
    workers: Annotated[
        int | None,
        typer.Option(
            min=1, help="The threads that the estimates are for.", show_default="all cores"
        ),
    ] = None,
    as_json: common.Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Show the shape, density and memory needs of data, or what a model holds."""
    with common.command("threads", None):
        facts = _model(Path(data[0])) if _is_model(data) else _data(data, reading, workers)
        if as_json:
            print(json.dumps(facts))
            return
        from distsparse.data.budget import show_size

        for name, value in facts.items():
            if name.endswith("_bytes"):
                value = show_size(value)
            elif isinstance(value, list):
                value = ", ".join(map(str, value[:_SHOWN_NAMES])) + ", ..." * bool(
                    value[_SHOWN_NAMES:]
                )
            elif isinstance(value, int):
                value = f"{value:,}"
            print(f"{name.removesuffix('_bytes').replace('_', ' ') + ':':28}{value}")


def _is_model(data: list[str]) -> bool:
    if len(data) > 1 or not zipfile.is_zipfile(data[0]):
        return False
    with zipfile.ZipFile(data[0]) as archive:
        return "header.npy" in archive.namelist()


def _model(file: Path) -> dict[str, Any]:
    from distsparse import load

    saved = load(file)
    path = getattr(saved, "path_", saved)
    model = path.model() if hasattr(path, "coefs") else saved
    measure = model.result_.stationarity
    return {
        "kind": type(saved).__name__,
        "columns": model.n_features_in_,
        **common.encoded_columns(model.schema_),
        "alphas": path.alphas.size if hasattr(path, "coefs") else 1,
        "alpha": model.alpha_,
        "nonzeros": int((model.coef_ != 0).sum()),
        "status": model.result_.status,
        "objective": model.result_.objective,
        **({"gap": model.dual_gap_} if measure is None else {"stationarity": measure}),
    }


def _data(data: list[str], reading: dict[str, Any], workers: int | None) -> dict[str, Any]:
    from distsparse import open_dataset
    from distsparse.backends.machine import memory_limit, usable_cores
    from distsparse.data.budget import least_bytes, process_budget
    from distsparse.data.inspection import survey_only
    from distsparse.engine.folds import DEFAULT_FOLDS
    from distsparse.matrix.sharded import LAYOUTS

    dataset, threads = open_dataset(data, **reading), workers or usable_cores()
    with open_backend("threads") as backend:
        found = backend.run(survey_only, dataset, workers, None)
    fit, cv = (
        threads * min(least_bytes(found.shape, layout, threads, tracks) for layout in LAYOUTS)
        for tracks in (1, 1 + DEFAULT_FOLDS)
    )
    optimum = getattr(dataset, "optimum", None)
    return {
        "format": dataset.format,
        "rows": found.shape[0],
        "columns": found.shape[1],
        "density": float(f"{found.entries / (found.shape[0] * found.shape[1]):.4g}"),
        **common.encoded_columns(found.schema),
        **({"known_optimum_at_alpha": optimum.alpha} if optimum else {}),
        "matrix_bytes": int(found.nbytes),
        "threads": threads,
        "least_memory_to_fit_bytes": int(fit),
        "least_memory_for_cv_bytes": int(cv),
        "default_memory_bytes": int(process_budget(None, memory_limit())),
    }
