"""`distsparse fit`."""

import json
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from distsparse.backends import open_backend
from distsparse.cli import common, model_options
from distsparse.cli.data_options import Data, reads_data
from distsparse.errors import InputError, require_number

_STRENGTH, _MODEL, _SOLVER = "Penalty strength (default: --cv 5)", "Model", "Solver"


@reads_data()
@model_options.chooses_model
def fit(
    data: Data,
    alpha: Annotated[float | None, Option(help="This alpha.", rich_help_panel=_STRENGTH)] = None,
    alpha_ratio: Annotated[
        float | None,
        Option(help="This share of the least alpha with no non-zeros.", rich_help_panel=_STRENGTH),
    ] = None,
    path: Annotated[
        int | None,
        Option(min=1, help="This many alphas, from that one down.", rich_help_panel=_STRENGTH),
    ] = None,
    min_ratio: Annotated[
        float | None,
        Option(help="Where a path ends.", show_default="0.01", rich_help_panel=_STRENGTH),
    ] = None,
    cv: Annotated[
        int | None,
        Option(min=2, help="Choose alpha by this many folds.", rich_help_panel=_STRENGTH),
    ] = None,
    validation: Annotated[
        str | None, Option(help="Choose alpha on these data.", rich_help_panel=_STRENGTH)
    ] = None,
    validation_target: Annotated[
        str | None, Option(help="Their target, if not --target.", rich_help_panel=_STRENGTH)
    ] = None,
    rule: Annotated[
        str | None,
        Option(help="min, 1se, aic or bic.", show_default="min", rich_help_panel=_STRENGTH),
    ] = None,
    patience: Annotated[
        int | None,
        Option(min=1, help="Stop so many alphas past the best.", rich_help_panel=_STRENGTH),
    ] = None,
    intercept: Annotated[bool, Option(help="Fit an intercept.", rich_help_panel=_MODEL)] = True,
    standardize: Annotated[
        bool | None,
        Option(
            help="Penalise as if columns had unit variance.",
            show_default="for CSV and Parquet, unless the penalty takes differences",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    positive: Annotated[
        bool, Option("--positive", help="Allow no negative coefficients.", rich_help_panel=_MODEL)
    ] = False,
    tol: Annotated[
        float, Option(help="The gap allowed, over the objective.", rich_help_panel=_SOLVER)
    ] = 1e-6,
    max_iter: Annotated[
        int, Option(help="Iterations allowed for each alpha.", rich_help_panel=_SOLVER)
    ] = 10_000,
    solver: Annotated[
        str, Option(help="auto, hydra, admm, sdca-admm, newton or fista.", rich_help_panel=_SOLVER)
    ] = "auto",
    shard_by: Annotated[
        str, Option(help="auto, samples or features.", rich_help_panel=_SOLVER)
    ] = "auto",
    seed: Annotated[int, Option(min=0, help="The random seed.", rich_help_panel=_SOLVER)] = 0,
    memory: common.Memory = None,
    workers: common.Workers = None,
    scheduler: common.Scheduler = None,
    backend_name: common.BackendName = "auto",
    checkpoint: Annotated[
        Path | None,
        Option(
            help="Save progress in this folder, and resume from it.", rich_help_panel=common.CLUSTER
        ),
    ] = None,
    out: Annotated[Path | None, Option(help="Save the model or path here.")] = None,
    as_json: common.Json = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False,
    *,
    model: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Fit a model. Exit status: 0 converged, 2 bad input, 3 not converged, 1 anything else."""
    started = time.perf_counter()
    with common.command(backend_name, scheduler) as backend_name:
        from distsparse import PathCV, SparseGLM, fit_path

        with open_backend(backend_name) as backend:
            choosing = any(each is not None for each in (cv, validation, rule, patience))
            grid = _grid(alpha, alpha_ratio, path, min_ratio, choosing)
            dataset, held_out = _open(data, validation, validation_target, reading)
            loss, penalty = model_options.loss_of(model), model_options.penalty_of(model)
            if out and backend.coordinates:
                others = model_options.input_files(model) + (held_out.inputs if held_out else [])
                if checkpoint:  # the model may go there too
                    with suppress(OSError):  # the fit names the cause
                        checkpoint.mkdir(parents=True, exist_ok=True)
                common.require_writable(out, dataset.inputs + others)
            speaks = backend.coordinates and not quiet
            wanted = dataset.is_tabular and not model_options.equates_coefficients(penalty)
            if standardize is None and (standardize := wanted) and speaks:
                print(
                    "standardising the columns (--no-standardize to keep their units)",
                    file=sys.stderr,
                )
        estimator = SparseGLM(
            loss=loss,
            penalty=penalty,
            fit_intercept=intercept,
            standardize=bool(standardize),
            positive=positive,
            tol=tol,
            max_iter=max_iter,
            solver=solver,
            shard_by=shard_by,
            backend=backend_name,
            n_workers=workers,
            memory=memory,
            checkpoint=checkpoint,
            random_state=seed,
            verbose=not quiet,
        )
        saved: Any
        with warnings.catch_warnings(record=True) as complaints:
            if choosing or (alpha, alpha_ratio, path) == (None, None, None):
                saved = PathCV(estimator, cv=cv, rule=rule or "min", patience=patience, **grid)
                fitted = saved.fit(dataset, validation=held_out).path_
            else:
                saved = fitted = fit_path(estimator, dataset, **grid)
        if backend.coordinates:
            for complaint in complaints:
                print(f"distsparse: {complaint.message}", file=sys.stderr)
            if speaks and (one_hot := common.encoded_columns(fitted.schema).get("one_hot")):
                print(f"one-hot encoded: {', '.join(one_hot)}", file=sys.stderr)
            if speaks:
                common.name_positive_class(fitted.classes)
            if out:
                # Where and how loudly it was fitted is no part of the model.
                saved.estimator.set_params(
                    backend="auto", n_workers=None, memory=None, verbose=False
                )
                (saved if path or saved is not fitted else fitted.model()).save(out)
            summary = _summary(fitted, time.perf_counter() - started)
            print(json.dumps(summary) if as_json else _sentence(summary), flush=True)
    if not fitted.result.status.is_success:
        raise typer.Exit(common.NOT_CONVERGED)


def _open(
    data: list[str], validation: str | None, target: str | None, reading: dict[str, Any]
) -> tuple[Any, Any]:
    """The training and validation sets. A store beside other files leaves the options to them."""
    from distsparse import open_dataset
    from distsparse.data.store import is_store

    if not validation:
        if target:
            raise InputError("--validation-target goes with --validation")
        return open_dataset(data, **reading), None
    stored = is_store(Path(data[0])), is_store(Path(validation))
    own: dict[str, Any] = (
        {} if stored == (False, True) else reading | {"target": target or reading["target"]}
    )
    held_out = open_dataset(validation, **own)
    if held_out.format in ("npy", "npz") and (not target or own["weight"] or own["offset"]):
        raise InputError(
            "arrays for validation need --validation-target, and take no --weight or --offset"
        )
    return open_dataset(data, **({} if stored == (True, False) else reading)), held_out


def _grid(
    alpha: float | None,
    alpha_ratio: float | None,
    path: int | None,
    min_ratio: float | None,
    choosing: bool,
) -> dict[str, Any]:
    if sum(choice is not None for choice in (alpha, alpha_ratio, path)) > 1:
        raise InputError("give only one of --alpha, --alpha-ratio and --path")
    if alpha is None and alpha_ratio is None:
        return {"alphas": path or 100, "min_ratio": min_ratio}
    if min_ratio is not None or choosing:
        raise InputError(
            "--min-ratio, --cv, --validation, --rule and --patience need a path, not one alpha"
        )
    if alpha is not None:
        return {"alphas": [require_number("--alpha", alpha)]}
    return {"alphas": 1, "min_ratio": require_number("--alpha-ratio", alpha_ratio, 1e-300)}


def _summary(fitted: Any, seconds: float) -> dict[str, Any]:
    at = fitted.alphas.size - 1 if fitted.chosen is None else fitted.chosen
    measures = fitted.stationarities
    return {
        "alpha": float(fitted.alphas[at]),
        "nonzeros": fitted.coefs[at : at + 1].nnz,
        "seconds": seconds,
        **({} if fitted.scores is None else {"score": float(fitted.scores[at].mean())}),
        **vars(fitted.result),
        "objective": float(fitted.objectives[at]),
        "gap": float(fitted.gaps[at]) if measures is None else None,
        "stationarity": None if measures is None else float(measures[at]),
        "history": [entry._asdict() for entry in fitted.result.history],
    }


def _sentence(summary: dict[str, Any]) -> str:
    measure = "gap {gap:.1e}"
    if summary["gap"] is None:
        measure = "stationarity {stationarity:.1e} (not convex, so not certified)"
    return (
        "{status}: alpha {alpha:.6g}, {nonzeros:,} non-zeros, objective {objective:.9g}, "
        + measure
        + "\n{solver} by {shard_by} on {ranks} rank(s) ({backend}): {seconds:.2f} s, "
        "{passes:g} passes, {rounds:,} rounds, {bytes_sent:,} bytes sent"
    ).format(**summary)
