"""`distsparse predict`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from distsparse.atomic import replacing
from distsparse.backends import open_backend
from distsparse.cli import common
from distsparse.errors import InputError

_LINES_AT_ONCE = 100_000


class Kind(StrEnum):
    PREDICTION = "prediction"
    PROBABILITY = "probability"
    LINEAR = "linear"


def predict(
    model: Annotated[Path, typer.Argument(help="A saved model or path.")],
    data: common.Data,
    out: Annotated[Path, typer.Option(help="Gets one line for each row of the data.")],
    kind: Annotated[
        Kind,
        typer.Option(help="The value or label, the larger label's probability, or X w + b."),
    ] = Kind.PREDICTION,
    alpha: Annotated[
        float | None,
        typer.Option(help="For a path, use the point nearest to this.", show_default="the last"),
    ] = None,
    index_base: common.IndexBase = None,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
) -> None:
    """Predict with a saved model."""
    with common.command(backend_name, scheduler) as name, open_backend(name) as backend:
        from distsparse import load, open_dataset
        from distsparse.models import prediction

        estimator = _point(load(model), alpha, backend.coordinates)
        if kind == Kind.PROBABILITY and not hasattr(estimator, "predict_proba"):
            raise InputError(f"{model} is not a logistic model, so it has no probabilities")
        dataset, predictor = open_dataset(data, index_base=index_base), estimator._predictor(None)
        if backend.coordinates:
            common.require_writable(out, [model, *dataset.files])
        product = prediction.dataset_product(predictor, dataset, backend, workers)
        if backend.coordinates:
            values = predictor.finish(product, None)
            if kind == Kind.PROBABILITY:
                values = prediction.probabilities(values)[:, 1]
            elif kind == Kind.PREDICTION and hasattr(estimator, "classes_"):
                values = prediction.labels(estimator.classes_, values)
            _write(out, values)


def _point(saved: Any, alpha: float | None, speaks: bool) -> Any:
    if not hasattr(saved, "alphas"):
        if alpha is not None:
            raise InputError("--alpha chooses a point of a path, but this is a single model")
        return saved
    estimator = saved.model(-1 if alpha is None else int(abs(saved.alphas - alpha).argmin()))
    if speaks:
        print(f"using the path's point at alpha {estimator.alpha_:.6g}", file=sys.stderr)
    return estimator


def _write(out: Path, values: Any) -> None:
    suffix = ".0" if values.dtype.kind == "f" else ""  # labels read as they did in the data
    with replacing(out) as file:
        for start in range(0, values.size, _LINES_AT_ONCE):
            lines = values[start : start + _LINES_AT_ONCE].tolist()
            file.write("".join(f"{str(line).removesuffix(suffix)}\n" for line in lines).encode())
