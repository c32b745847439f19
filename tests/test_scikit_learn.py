"""The estimators as members of scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from problems import make
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import distsparse
from distsparse import ElasticNet, Lasso, SparseGLM, SparseLogisticRegression


@parametrize_with_checks(
    [
        Lasso(),
        ElasticNet(),
        SparseLogisticRegression(),
        SparseGLM(),
        distsparse.SparsePoissonRegression(),
        distsparse.GroupLasso(),
        distsparse.FusedLasso(0.1),
        distsparse.MultiTaskLasso(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_agrees_with_scikit_learn():
    X, y = make()
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), kind(tol=1e-12)), {"lasso__alpha": [1, 0.1]})
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for kind in (Lasso, linear_model.Lasso)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_probabilities_agree_with_scikit_learn():
    X, y = make("logistic")
    labels = np.where(y > 0, "yes", "no")
    ours = SparseLogisticRegression(0.05, l1_ratio=0, tol=1e-12).fit(X, labels)
    theirs = linear_model.LogisticRegression(C=1 / (0.05 * y.size), tol=1e-10, max_iter=1000)
    theirs.fit(X, labels)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_a_frame_with_other_columns_is_refused():
    X, y = make(p=3)
    model = Lasso(0.1).fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame(X, columns=list("abd")))
