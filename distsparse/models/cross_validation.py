"""Estimators that choose their own alpha."""

import os
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from distsparse.data.dataset import Dataset
from distsparse.engine.job import Schedule
from distsparse.engine.result import Outcome
from distsparse.engine.selection import RULES, Selection
from distsparse.errors import InputError
from distsparse.models.base import LinearModel, given
from distsparse.models.linear import ElasticNet, Lasso
from distsparse.models.model_file import write
from distsparse.models.parameters import Parameters
from distsparse.models.path import Path, schedule_of
from distsparse.solvers.base import require_count


def _delegated(name: str) -> Any:
    def call(self: "Selecting", X: Any, offset: Any = None) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, offset)

    call.__name__, call.__doc__ = name, f"`{name}` of the model at the chosen alpha."
    return available_if(lambda self: hasattr(self._estimator(), name))(call)


@dataclass(eq=False, repr=False, kw_only=True)
class Selecting(BaseEstimator):
    """What all of them do. Fitted attributes of the chosen model are theirs too."""

    alphas: Any = 100
    min_ratio: float | None = None
    cv: Any = None
    rule: str = "min"
    patience: int | None = None

    predict = _delegated("predict")
    linear_predictor = _delegated("linear_predictor")
    decision_function = _delegated("decision_function")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")

    def _estimator(self) -> LinearModel:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        groups: Any = None,
        validation: Any = None,
    ) -> Self:
        """`validation` replaces folds: a data set, or (X, y) and then any weights and offset."""
        if validation is not None and not isinstance(validation, Dataset | tuple):
            raise InputError("validation must be a data set or a tuple (X, y)")
        held_out = (validation,) if isinstance(validation, Dataset) else validation
        outcome = self._estimator()._solve(
            lambda: self._plan(groups is not None, validation is not None),
            given(X, y, sample_weight, offset, groups),
            None if held_out is None else given(*held_out),
        )
        return self._take(outcome)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole path with its scores, for `distsparse.load`."""
        check_is_fitted(self)
        write(path, self, self.path_, "model")

    def export(self, path: str | os.PathLike[str], format: str = "csv") -> None:
        check_is_fitted(self)
        self.best_estimator_.export(path, format)

    def _plan(self, has_groups: bool, has_validation: bool) -> tuple[Schedule, Selection]:
        if self.rule not in RULES:
            raise InputError(f"rule must be one of {RULES}, not {self.rule!r}")
        require_count("patience", self.patience)
        if self._estimator().warm_start:
            raise InputError("warm_start does not go with choosing alpha: paths start from zero")
        folds = self.cv
        if isinstance(folds, str | float) or (isinstance(folds, Integral) and int(folds) < 2):
            raise InputError(
                f"cv must be a count of 2 or more, a splitter or splits, not {folds!r}"
            )
        if not (folds is None or isinstance(folds, Integral) or hasattr(folds, "split")):
            folds = [(train, test) for train, test in folds]
        selection, has_folds = (
            Selection(folds, self.rule, self.patience),
            has_groups or folds is not None,
        )
        if selection.is_criterion and (has_folds or has_validation):
            raise InputError(f"the rule {self.rule!r} uses neither folds nor a validation set")
        if has_validation and (has_folds or self.rule == "1se"):
            raise InputError("a validation set takes the place of folds, and so of the rule '1se'")
        return schedule_of(self.alphas, self.min_ratio), selection

    def _take(self, outcome: Outcome) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.path_ = Path(**vars(outcome), estimator=clone(self._estimator()))
        self.best_estimator_ = self.path_.model()
        self.alphas_, self.loss_path_ = outcome.alphas, outcome.scores
        for name, value in vars(self.best_estimator_).items():
            if name.endswith("_"):
                setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._estimator())


@dataclass(eq=False, repr=False)
class PathCV(MetaEstimatorMixin, Selecting):
    """Fit `estimator` along a path, and choose alpha by folds, a validation set, AIC or BIC.

    The model at that alpha is the one fitted to all the training rows, so nothing is fitted again.
    """

    estimator: Any

    def _estimator(self) -> LinearModel:
        if not isinstance(self.estimator, LinearModel):
            raise InputError(f"PathCV needs a distsparse estimator, not {self.estimator!r}")
        return self.estimator


@dataclass(eq=False, repr=False)
class LassoCV(Parameters, Selecting):
    """`PathCV(Lasso(...))`, with all parameters in one list."""

    def _estimator(self) -> LinearModel:
        return Lasso(**self._shared())

    def _shared(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Parameters)}

    @property
    def mse_path_(self) -> Any:
        """The held-out mean squared error, for each alpha and fold."""
        if self.loss_path_ is None or self.rule in ("aic", "bic"):
            raise AttributeError("mse_path_ needs folds or a validation set")
        return 2.0 * self.loss_path_


@dataclass(eq=False, repr=False)
class ElasticNetCV(LassoCV):
    """`PathCV(ElasticNet(...))`, with all parameters in one list."""

    _: KW_ONLY
    l1_ratio: float = 0.5

    def _estimator(self) -> LinearModel:
        return ElasticNet(l1_ratio=self.l1_ratio, **self._shared())
