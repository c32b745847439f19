"""What all linear estimators do: fit through the engine, keep the outcome, predict."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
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

from distsparse.arrays import Array
from distsparse.data.parts import as_matrix
from distsparse.data.svmlight import Dataset
from distsparse.engine.job import Job, Schedule, WarmStart, require_number
from distsparse.engine.launch import is_dask, launch
from distsparse.engine.progress import progress_display
from distsparse.engine.result import Outcome, Status
from distsparse.errors import InputError
from distsparse.losses import Logistic, Loss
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
from distsparse.penalties import Penalty

_REMEDIES = {
    Status.MAX_ITER: "raise max_iter or tol, or try another solver",
    Status.STALLED: "rounding keeps it from falling, so raise tol or alpha, or try another solver",
}


def _classifies(model: "LinearModel") -> bool:
    return model._loss().classifies


def _is_logistic(model: "LinearModel") -> bool:
    return isinstance(model._loss(), Logistic)


class LinearModel(Parameters, BaseEstimator, ABC):
    intercept_: Any  # a number, or for a classifier an array of one, as in scikit-learn

    @abstractmethod
    def _loss(self) -> Loss: ...

    @abstractmethod
    def _penalty(self) -> Penalty: ...

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, sparse matrix, data frame, Dask collection or `open_dataset(...)`."""
        outcome = self._solve(self._schedule, X, y, sample_weight, offset)
        return self._adopt(outcome, 0)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """Predicted values or labels; lazy for a Dask collection."""
        check_is_fitted(self)
        if not _classifies(self):
            return self._predict(X, offset, None)
        return self._predict(X, offset, partial(labels, self.classes_))

    @available_if(_classifies)
    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The linear predictor, positive for `classes_[1]`."""
        return self._predict(X, offset, None)

    @available_if(_is_logistic)
    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        return self._predict(X, offset, probabilities)

    @available_if(_is_logistic)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        return self._predict(X, offset, log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R² otherwise."""
        mixin = ClassifierMixin if _classifies(self) else RegressorMixin
        return mixin.score(self, X, y, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `distsparse.load`. An existing one is replaced only by a whole one."""
        check_is_fitted(self)
        write(path, self, self._outcome(), is_path=False)

    def _schedule(self) -> Schedule:
        if self.alpha is not None:
            return Schedule((require_number("alpha", self.alpha),))
        return Schedule((1.0,)) if self._loss().quadratic else Schedule()

    def _solve(
        self, schedule: Callable[[], Schedule], X: Any, y: Any, sample_weight: Any, offset: Any
    ) -> Outcome:
        """Run the engine. `schedule` is called where its errors reach all ranks."""
        given = {"y": y, "sample_weight": sample_weight, "offset": offset}
        vectors = {name: vector for name, vector in given.items() if vector is not None}

        def make_job() -> Job:
            if y is None and not isinstance(X, Dataset):
                raise InputError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None"
                )
            return self._job(self._loss(), self._penalty(), schedule(), self._warm_start())

        with progress_display(bool(self.verbose)) as report:
            outcome = launch(
                make_job, X, vectors, self.backend, self.shard_by, self.n_workers, report
            )
        _warn_unless_converged(outcome, self.tol)
        return replace(outcome, feature_names=feature_names(X, outcome.coefs.shape[1]))

    def _warm_start(self) -> WarmStart | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef = np.ravel(self.coef_).astype(float)
        return WarmStart(coef.size, np.flatnonzero(coef), coef[coef != 0.0])

    def _adopt(self, outcome: Outcome, position: int) -> Self:
        """Become the model at one of the outcome's alphas."""
        coef, intercept = (
            outcome.coefs[position : position + 1].toarray(),
            outcome.intercepts[position],
        )
        for name in ("classes_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if outcome.classes is None:
            self.coef_, self.intercept_ = coef[0], float(intercept)
        else:
            self.coef_, self.intercept_, self.classes_ = (
                coef,
                np.array([intercept]),
                outcome.classes,
            )
        if outcome.feature_names is not None:
            self.feature_names_in_ = outcome.feature_names
        self.n_features_in_, self.index_base_ = coef.shape[1], outcome.index_base
        self.alpha_, self.dual_gap_ = float(outcome.alphas[position]), float(outcome.gaps[position])
        self.result_ = replace(
            outcome.result,
            status=outcome.statuses[position],
            objective=float(outcome.objectives[position]),
            gap=self.dual_gap_,
        )
        self.n_iter_ = self.result_.iterations
        return self

    def _outcome(self) -> Outcome:
        result = self.result_
        return Outcome(
            alphas=np.array([self.alpha_]),
            coefs=sp.csr_array(np.atleast_2d(self.coef_)),
            intercepts=np.atleast_1d(self.intercept_),
            objectives=np.array([result.objective]),
            gaps=np.array([self.dual_gap_]),
            statuses=[result.status],
            result=result,
            classes=getattr(self, "classes_", None),
            index_base=self.index_base_,
            feature_names=getattr(self, "feature_names_in_", None),
        )

    def _predictor(self, link: Link | None) -> Predictor:
        coef, intercept = np.ravel(self.coef_).astype(float), float(np.ravel(self.intercept_)[0])
        return Predictor(coef, intercept, link, self.index_base_)

    def _predict(self, X: Any, offset: Any, link: Link | None) -> Any:
        check_is_fitted(self)
        if not isinstance(X, Dataset):
            X = X if is_dask(X) or hasattr(X, "columns") else as_matrix(X)
            validate_data(self, _header(X), reset=False, skip_check_array=True)
        return predict(self._predictor(link), X, offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        if _classifies(self):
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(multi_class=False),
            )
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def _header(X: Any) -> Any:
    """Something with X's columns that is cheap to look at."""
    return X._meta if is_dask(X) and hasattr(X, "columns") else X


def feature_names(X: Any, n_features: int) -> Array | None:
    """The column names, if X has one string for each of the model's columns."""
    names = list(getattr(X, "columns", ()))
    named = len(names) == n_features and all(isinstance(name, str) for name in names)
    return np.array(names, dtype=object) if named else None


def _warn_unless_converged(outcome: Outcome, tol: float) -> None:
    failed = [at for at, status in enumerate(outcome.statuses) if status != Status.CONVERGED]
    if failed:
        at, others = failed[0], f" and {len(failed) - 1} other alphas" if failed[1:] else ""
        warnings.warn(
            f"The fit did not converge at alpha={outcome.alphas[at]:.4g}{others}: the gap is "
            f"{outcome.gaps[at] / outcome.objectives[at]:.2g} of the objective, above tol={tol:g}; "
            f"{_REMEDIES[outcome.statuses[at]]}.",
            ConvergenceWarning,
            stacklevel=4,
        )
