"""`distsparse predict`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from distsparse.atomic import replacing
from distsparse.backends import open_backend
from distsparse.cli import common
from distsparse.cli.data_options import Data, reads_data
from distsparse.errors import InputError

_LINES_AT_ONCE = 100_000


class Kind(StrEnum):
    PREDICTION = "prediction"
    PROBABILITY = "probability"
    LINEAR = "linear"


@reads_data(
    "target",
    "weight",
    "fold",
    "ignore",
    "categorical",
    "hashed",
    "buckets",
    "missing",
    "covariates",
)
def predict(
    model: common.Model,
    data: Data,
    out: Annotated[Path, typer.Option(help="Gets one line for each row of the data.")],
    kind: Annotated[
        Kind,
        typer.Option(
            help="The value or label, each class's probability (of two, the larger's), or X w + b."
        ),
    ] = Kind.PREDICTION,
    alpha: common.PathAlpha = None,
    memory: common.Memory = None,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """Predict with a saved model."""
    with common.command(backend_name, scheduler) as name:
        from distsparse import open_dataset
        from distsparse.models.export import as_text

        with open_backend(name) as backend:
            estimator = common.saved_model(model, alpha, backend.coordinates)
            if kind == Kind.PROBABILITY and not hasattr(estimator, "predict_proba"):
                raise InputError(f"{model} is not a logistic model, so it has no probabilities")
            dataset = open_dataset(data, **reading)
            if backend.coordinates:
                common.require_writable(out, [model, *dataset.inputs])
        estimator.set_params(backend=name, n_workers=workers, memory=memory)
        methods = {Kind.PROBABILITY: "predict_proba", Kind.LINEAR: "linear_predictor"}
        values = getattr(estimator, methods.get(kind, "predict"))(dataset)
        if not backend.coordinates:
            return
        if kind == Kind.PROBABILITY and values.shape[1] == 2:
            values = values[:, 1]
        with replacing(out) as file:
            for start in range(0, len(values), _LINES_AT_ONCE):
                part = values[start : start + _LINES_AT_ONCE].tolist()
                if values.ndim == 2:
                    lines = (",".join(map(_plain, row)) for row in part)
                else:
                    lines = (as_text(v) if isinstance(v, str) else _plain(v) for v in part)
                file.write("".join(f"{line}\n" for line in lines).encode())


def _plain(number: Any) -> str:
    """Labels read as they did in the data."""
    return str(number).removesuffix(".0")
