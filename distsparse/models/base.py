"""What all linear estimators do: fit through the engine, keep the outcome, predict."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from distsparse.backends import open_backend
from distsparse.data.batch import find_columns
from distsparse.data.budget import parse_size
from distsparse.data.dataset import Dataset, backend_for, is_dask
from distsparse.data.parts import as_matrix, split_targets
from distsparse.data.products import dataset_product
from distsparse.data.schema import Encoding
from distsparse.engine.job import Job, Schedule, WarmStart
from distsparse.engine.launch import Given, Placement, launch
from distsparse.engine.progress import progress_display
from distsparse.engine.result import Outcome, Status
from distsparse.engine.selection import Selection
from distsparse.errors import InputError, require_number
from distsparse.losses import Logistic, Loss
from distsparse.losses.base import traits
from distsparse.models.export import write_coefficients
from distsparse.models.model_file import write
from distsparse.models.parameters import Parameters
from distsparse.models.prediction import (
    Link,
    Predictor,
    labels,
    log_probabilities,
    predict,
    probabilities,
)
from distsparse.penalties import OverlappingGroups, Penalty

_REMEDIES = {
    Status.MAX_ITER: "raise max_iter or tol, or try another solver",
    Status.STALLED: "rounding keeps it from falling, so raise tol or alpha, or try another solver",
}


def _classifies(model: "LinearModel") -> bool:
    return model._loss().classifies


def _counts(model: "LinearModel") -> bool:
    return traits(model._loss()).counts


def _is_logistic(model: "LinearModel") -> bool:
    return isinstance(model._loss(), Logistic)


class LinearModel(Parameters, BaseEstimator, ABC):
    alpha: Any
    intercept_: Any  # a number, or for a classifier an array of one, as in scikit-learn

    @abstractmethod
    def _loss(self) -> Loss: ...

    @abstractmethod
    def _penalty(self) -> Penalty: ...

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, sparse matrix, data frame, Dask collection or `open_dataset(...)`."""
        outcome = self._solve(lambda: (self._schedule(), None), given(X, y, sample_weight, offset))
        return self._adopt(outcome, 0)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Predicted values or labels; lazy for a Dask collection."""
        check_is_fitted(self)
        if not _classifies(self):
            return self._predict(X, offset, np.exp if _counts(self) else None)
        return self._predict(X, offset, partial(labels, self.classes_))

    def linear_predictor(self, X: Any, offset: Any = None) -> Any:
        """X w + b + offset."""
        return self._predict(X, offset, None)

    @available_if(_classifies)
    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor. With two classes, it is positive for `classes_[1]`."""
        return self._predict(X, offset, None)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        return self._predict(X, offset, probabilities)

    @available_if(_is_logistic)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        return self._predict(X, offset, log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, the share of deviance explained for counts, or else R²."""
        if _counts(self):
            from sklearn.metrics import d2_tweedie_score

            score = partial(d2_tweedie_score, sample_weight=sample_weight, power=1)
            tables = (np.asarray(each).reshape(len(each), -1).T for each in (y, self.predict(X)))
            return float(np.mean(list(map(score, *tables))))
        mixin = ClassifierMixin if _classifies(self) else RegressorMixin
        return mixin.score(self, X, y, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `distsparse.load`. An existing one is replaced only by a whole one."""
        check_is_fitted(self)
        write(path, self, self._outcome(), "model")

    def export(self, path: str | os.PathLike[str], format: str = "csv") -> None:
        """Write the non-zero coefficients as "csv", or as "plink" for `plink2 --score`."""
        check_is_fitted(self)
        write_coefficients(path, self._outcome(), format)

    def _schedule(self) -> Schedule:
        if self.alpha is not None:
            return Schedule((require_number("alpha", self.alpha),))
        return Schedule((1.0,)) if self._loss().quadratic else Schedule()

    def _solve(
        self,
        plan: Callable[[], tuple[Schedule, Selection | None]],
        data: Given,
        validation: Given | None = None,
    ) -> Outcome:
        """Run the engine. `plan` is called where its errors reach all ranks."""

        def make_job() -> Job:
            if "y" not in data.vectors and not isinstance(data.X, Dataset):
                raise InputError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None"
                )
            schedule, selection = plan()
            if validation and _names(validation.X) != _names(data.X):
                raise InputError("the validation set has other column names than X")
            penalty, start = self._penalty(), self._warm_start()
            if selection and selection.is_criterion and not _counts_nonzeros(penalty):
                raise InputError(
                    f"the rule {selection.rule!r} counts non-zeros, which says nothing of the "
                    f"complexity under {type(penalty).__name__}: use folds"
                )
            names = _names(data.X) if penalty.refers_to_columns else []
            return self._job(self._loss(), penalty, schedule, start, selection, names)

        is_table = self._takes_table() and _dimensions(data.vectors.get("y")) == 2
        if is_table:
            data, validation = _by_target(data), validation and _by_target(validation)
        with progress_display(bool(self.verbose)) as report:
            where = Placement(self.backend, self.shard_by, self.n_workers, self.checkpoint)
            outcome = launch(make_job, data, validation, where, report)
        _warn(outcome, self.tol)
        if is_table:
            outcome = replace(outcome, intercepts=outcome.intercepts.reshape(len(outcome.gaps), -1))
        if len(names := _names(data.X)) == outcome.n_features:
            return replace(outcome, schema=replace(outcome.schema, encoding=Encoding(names)))
        return outcome

    def _takes_table(self) -> bool:
        """Whether y may have a column for each of several outputs."""
        with suppress(InputError):  # it is raised again where it reaches all ranks
            return self._penalty().joins_outputs and not _classifies(self)
        return False

    def _warm_start(self) -> WarmStart | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        return WarmStart(sp.csr_array(np.atleast_2d(self.coef_), dtype=float))

    def _adopt(self, outcome: Outcome, position: int) -> Self:
        """Become the model at one of the outcome's alphas."""
        coef = outcome.coefs[position : position + 1].toarray().reshape(-1, outcome.n_features)
        intercept, measures = outcome.intercepts[position], outcome.stationarities
        for name in ("classes_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if outcome.classes is not None:
            self.classes_ = outcome.classes
        if outcome.classes is None and not intercept.ndim:
            self.coef_, self.intercept_ = coef[0], float(intercept)
        else:
            self.coef_, self.intercept_ = coef, np.array(intercept, ndmin=1)
        if (names := outcome.feature_names) is not None:
            self.feature_names_in_ = names
        self.n_features_in_, self.schema_ = coef.shape[1], outcome.schema
        self.alpha_, self.dual_gap_ = float(outcome.alphas[position]), float(outcome.gaps[position])
        self.result_ = replace(
            outcome.result,
            status=outcome.statuses[position],
            objective=float(outcome.objectives[position]),
            gap=self.dual_gap_,
            stationarity=None if measures is None else float(measures[position]),
        )
        self.n_iter_ = self.result_.iterations
        return self

    def _outcome(self) -> Outcome:
        result = self.result_
        return Outcome(
            alphas=np.array([self.alpha_]),
            coefs=sp.csr_array(np.reshape(self.coef_, (1, -1))),
            intercepts=np.reshape(self.intercept_, (1, -1) if self._is_table() else 1),
            objectives=np.array([result.objective]),
            gaps=np.array([self.dual_gap_]),
            statuses=[result.status],
            result=result,
            classes=getattr(self, "classes_", None),
            schema=self.schema_,
            stationarities=None if result.stationarity is None else np.array([result.stationarity]),
        )

    def _is_table(self) -> bool:
        return np.ndim(self.coef_) == 2 and len(getattr(self, "classes_", ())) != 2

    def _predict(self, X: Any, offset: Any, link: Link | None) -> Any:
        check_is_fitted(self)
        coef, intercept = np.atleast_2d(self.coef_).astype(float), np.ravel(self.intercept_)
        schema, predictor = self.schema_, Predictor(coef, intercept, self._is_table(), link, None)
        if isinstance(X, Dataset):
            with open_backend(backend_for(self.backend, X)) as backend:
                program = partial(dataset_product, coef, schema, parse_size(self.memory))
                z, has_offset = backend.surviving(
                    partial(backend.run, program, X.for_prediction(), self.n_workers, None)
                )
            if has_offset and offset is not None:
                raise InputError("the data set brings its own offset: do not pass one as well")
            if schema.offset and not has_offset and offset is None:
                raise InputError(
                    f"the model needs the offset {schema.offset!r}, which the data lack"
                )
            return predictor.finish(z, offset)
        if schema.from_files and schema.encoding and not schema.variants and hasattr(X, "columns"):
            if schema.offset and offset is None:
                offset = X[find_columns([schema.offset], X.columns, "X")[0]]
            return predict(replace(predictor, encoding=schema.encoding), X, offset)
        X = X if is_dask(X) or hasattr(X, "columns") else as_matrix(X)
        validate_data(self, _header(X), reset=False, skip_check_array=True)
        return predict(predictor, X, offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        if _classifies(self):
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(multi_class=_is_logistic(self)),
            )
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = self._takes_table()
            tags.target_tags.positive_only = _counts(self)
        return tags


def _counts_nonzeros(penalty: Penalty) -> bool:
    return penalty.separable or penalty.grouped or isinstance(penalty, OverlappingGroups)


def _dimensions(y: Any) -> int:
    return y.ndim if hasattr(y, "ndim") else np.asarray(y).ndim


def _by_target(data: Given) -> Given:
    own = split_targets(data.vectors["y"]) if "y" in data.vectors else {}
    return data._replace(vectors=data.vectors | own)


def _header(X: Any) -> Any:
    """Something with X's columns that is cheap to look at."""
    return X._meta if is_dask(X) and hasattr(X, "columns") else X


def given(
    X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, groups: Any = None
) -> Given:
    vectors = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
    return Given(X, {name: vector for name, vector in vectors.items() if vector is not None})


def _names(X: Any) -> list[str]:
    """The column names, if all are strings."""
    names = list(getattr(X, "columns", ()))
    return list(map(str, names)) if all(isinstance(name, str) for name in names) else []


def _warn(outcome: Outcome, tol: float) -> None:
    if count := outcome.schema.left_out:
        warnings.warn(f"{count:,} samples have no phenotype and were left out", stacklevel=4)
    if outcome.scores is not None and (count := np.isnan(outcome.scores).any(axis=1).sum()):
        message = f"{count} alphas did not converge on every fold and could not be chosen"
        warnings.warn(f"{message}; raise max_iter or tol.", ConvergenceWarning, stacklevel=4)
    failed = [at for at, status in enumerate(outcome.statuses) if not status.is_success]
    if failed:
        at, others = failed[0], f" and {len(failed) - 1} other alphas" if failed[1:] else ""
        name, sizes = "the gap", outcome.gaps
        if outcome.stationarities is not None:
            name, sizes = "the stationarity measure", outcome.stationarities
        warnings.warn(
            f"The fit did not converge at alpha={outcome.alphas[at]:.4g}{others}: {name} is "
            f"{sizes[at] / outcome.objectives[at]:.2g} of the objective, above tol={tol:g}; "
            f"{_REMEDIES[outcome.statuses[at]]}.",
            ConvergenceWarning,
            stacklevel=4,
        )
