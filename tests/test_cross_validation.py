"""Choosing alpha, against scikit-learn and against separate fits."""

import numpy as np
import pytest
from problems import make
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsparse import (
    ElasticNetCV,
    InputError,
    Lasso,
    LassoCV,
    PathCV,
    SparseLogisticRegression,
    fit_path,
    load,
)

SPLITTERS = [
    KFold(3),
    ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0),
    TimeSeriesSplit(2),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=["kfold", "shuffle", "time"])
@pytest.mark.parametrize(
    ("shape", "density", "how"),
    [
        ((101, 23), 1.0, {"n_workers": 3}),
        ((101, 23), 0.3, {"n_workers": 2, "solver": "hydra"}),
        ((5000, 25), 1.0, {"n_workers": 2}),
        ((5000, 25), 1.0, {"fit_intercept": False}),
        ((60, 5000), 1.0, {"n_workers": 2}),
    ],
)
def test_matches_scikit_learn(shape, density, how, splitter):
    X, y = make("squared", *shape, density=density)
    weights = np.random.default_rng(0).uniform(0.5, 2, y.size)
    shared = {"alphas": [0.3, 0.6, 0.15, 0.1], "l1_ratio": 0.8, "cv": splitter, "tol": 1e-11}
    shared["fit_intercept"] = how.get("fit_intercept", True)
    ours = ElasticNetCV(**shared | how).fit(X, y, weights)
    peer = linear_model.ElasticNetCV(**shared, max_iter=10**5).fit(X, y, weights)
    np.testing.assert_allclose(ours.mse_path_, peer.mse_path_, rtol=1e-4)
    assert ours.alpha_ == peer.alpha_
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-4)


def test_each_fold_is_a_fit_of_its_own():
    X, y = make("logistic")
    X[34:, 5] = 0.1  # constant without the first fold
    offset, options = (
        np.linspace(-1, 1, 101),
        {"standardize": True, "penalty_factor": np.arange(23) > 1},
    )
    model = SparseLogisticRegression(**options, tol=1e-11, n_workers=2)
    found = PathCV(model, alphas=4, cv=KFold(3), min_ratio=0.1).fit(X, y, offset=offset)
    np.testing.assert_array_equal(
        found.alphas_[:4], fit_path(model, X, y, alphas=4, min_ratio=0.1, offset=offset).alphas
    )
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        path = fit_path(model, X[train], y[train], alphas=found.alphas_, offset=offset[train])
        losses = [
            log_loss(y[test], path.model(at).predict_proba(X[test], offset[test]))
            for at in range(path.alphas.size)
        ]
        np.testing.assert_allclose(found.loss_path_[:, fold], losses, rtol=1e-4)


def test_default_folds_are_shuffled_stratified_and_the_same_on_any_ranks():
    X, _ = make(n=200)
    y = 1.0 * (np.arange(200) < 5)  # unless each fold gets one, its null loss differs
    paths = [
        PathCV(SparseLogisticRegression(tol=1e-10, **how), alphas=[10.0, 0.02]).fit(X, y).loss_path_
        for how in ({}, {"n_workers": 3}, {"n_workers": 2, "solver": "hydra"}, {"random_state": 1})
    ]
    np.testing.assert_allclose(paths[0][0], log_loss(y, np.full(200, 0.025)))
    np.testing.assert_allclose(paths[1:3], [paths[0]] * 2, rtol=1e-4)
    assert not np.allclose(paths[3][1], paths[0][1], rtol=1e-3)


def test_groups_stay_together():
    (X, y), groups = make(), np.arange(101) % 7
    found = LassoCV(alphas=[0.1], cv=3, n_workers=2).fit(X, y, groups=groups)
    expected = LassoCV(alphas=[0.1], cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    np.testing.assert_allclose(found.mse_path_, expected.mse_path_, rtol=1e-3)


@pytest.mark.parametrize(
    ("n", "density", "solver"), [(150, 1.0, "hydra"), (150, 0.4, "newton"), (6000, 1.0, "auto")]
)
def test_a_validation_set_is_never_trained_on(n, density, solver):
    X, y = make(n=n, density=density)
    options = {"tol": 1e-11, "solver": solver, "n_workers": 2, "standardize": True}
    found = LassoCV(alphas=10, **options).fit(X[50:], y[50:], validation=(X[:50], y[:50]))
    path = fit_path(Lasso(**options), X[50:], y[50:], alphas=10)
    errors = [np.mean((path.model(at).predict(X[:50]) - y[:50]) ** 2) for at in range(10)]
    np.testing.assert_allclose(found.mse_path_[:10, 0], errors, rtol=1e-4)


def test_rules():
    X, y = make(n=200, p=60)
    least, simple, aic, bic = (
        LassoCV(rule=rule).fit(X, y) for rule in ("min", "1se", "aic", "bic")
    )
    errors = least.mse_path_
    best = errors.mean(axis=1).argmin()
    within = errors.mean(axis=1) <= errors[best].mean() + errors[best].std(ddof=1) / np.sqrt(5)
    assert (least.alpha_, simple.alpha_) == (least.alphas_[best], least.alphas_[within].max())
    path = aic.path_
    fit = 200 * np.log(np.mean((path.coefs @ X.T + path.intercepts[:, None] - y) ** 2, axis=1))
    for model, cost in ((aic, 2), (bic, np.log(200))):
        assert model.alpha_ == path.alphas[np.argmin(fit + cost * np.diff(path.coefs.indptr))]


def test_the_path_stops_early_or_goes_further():
    X, y = make(n=100, p=300)
    full, early = LassoCV().fit(X, y), LassoCV(patience=7).fit(X, y)
    assert early.alpha_ == full.alpha_ == early.alphas_[-8]
    longer = LassoCV(alphas=10, min_ratio=0.6).fit(X, y)
    assert longer.alphas_[-1] < longer.alpha_ < longer.alphas_[9]
    np.testing.assert_allclose(np.diff(np.log(longer.alphas_)), np.log(0.6) / 9)


def test_a_failed_alpha_is_never_chosen():
    with pytest.warns(ConvergenceWarning) as complaints:
        model = LassoCV(alphas=[50.0, 0.02], max_iter=1, solver="fista").fit(*make())
    assert model.alpha_ == 50.0
    assert "could not be chosen" in str(complaints[0].message)


@pytest.mark.parametrize(
    "model",
    [
        LassoCV(alphas=[0.1, 0.01], cv=KFold(3)),
        PathCV(SparseLogisticRegression(bounds=(-1, None)), alphas=5, rule="1se"),
    ],
)
def test_round_trip(tmp_path, model):
    X, y = make("logistic")
    model.fit(X, y).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (type(loaded), loaded.alpha_) == (type(model), model.alpha_)
    np.testing.assert_array_equal(loaded.loss_path_, model.loss_path_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be"),
        ({"cv": 500}, "500 folds need as many rows"),
        ({"cv": [([0, 1], slice(0))]}, "none to test on"),
        ({"cv": [([0, 1], [999])]}, "rows that the data do not have"),
        ({"cv": [([0], [1])]}, "fold 1 leaves only one class"),
        ({"cv": 3, "rule": "bic"}, "uses neither folds"),
        ({"rule": "best"}, "rule must be"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        PathCV(SparseLogisticRegression(), **options).fit(*make("logistic"))


# On the checks' separable classes, a counted grid grows to alphas at which the probabilities are
# not determined to the seven digits that the checks compare.
@parametrize_with_checks(
    [LassoCV(alphas=5), PathCV(SparseLogisticRegression(tol=1e-10), alphas=[0.1, 0.03, 0.01])]
)
def test_estimator_checks(estimator, check):
    check(estimator)
