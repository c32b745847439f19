"""Saving and loading."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import structured
from problems import make
from sklearn.base import clone

from distsparse import (
    ElasticNet,
    InputError,
    Lasso,
    SparseGLM,
    SparseLogisticRegression,
    fit_path,
    load,
)
from distsparse.losses import Logistic
from distsparse.penalties import L1L2, GroupNorm
from distsparse.solvers import Hydra

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(
    "model",
    [
        Lasso(0.05, penalty_factor=[0, 1, 2], bounds=(-np.inf, [1, 2, 3])),
        ElasticNet(0.05, solver=Hydra(tau=2), standardize=True),
        SparseLogisticRegression(),
        SparseGLM(loss=Logistic(), penalty=L1L2(0.3)),
    ],
)
def test_round_trip(model, tmp_path):
    X, y = make("logistic", p=3)
    X = pd.DataFrame(X, columns=["a", "=b", "ü"])
    y = y if isinstance(model, Lasso) else pd.Series(np.where(y > 0, "yes", "no"))
    model.fit(X, y).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded.result_ == model.result_
    np.testing.assert_array_equal(loaded.feature_names_in_, X.columns)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(clone(loaded).fit(X, y).coef_, model.coef_)


def test_round_trip_of_a_path(tmp_path):
    X, y = make()
    path = fit_path(Lasso(), X, y, alphas=5)
    path.save(tmp_path / "path.npz")
    loaded = load(tmp_path / "path.npz")
    np.testing.assert_array_equal(loaded.gaps, path.gaps)
    np.testing.assert_array_equal(loaded.model(2).predict(X), path.model(2).predict(X))


def test_format_version_1_opens():
    model = load(FIXTURES / "model-v1.npz")
    X, y = make("logistic", p=4)
    expected = SparseLogisticRegression(0.02, l1_ratio=0.9).fit(X, y)
    assert (model.alpha, model.l1_ratio, model.result_.status) == (0.02, 0.9, "converged")
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_format_version_2_opens():
    model = load(FIXTURES / "model-v2.npz")
    X, y = structured.data("multinomial", p=4)
    penalty = GroupNorm({"a": [0, 2], "b": [1]}, {"a": 0.5}, l1_ratio=0.1)
    expected = SparseGLM(0.02, loss="logistic", penalty=penalty).fit(X, y)
    assert (model.penalty.groups, model.penalty.weights) == ({"a": (0, 2), "b": (1,)}, {"a": 0.5})
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_foreign_and_damaged_files_are_refused(tmp_path):
    whole = (FIXTURES / "model-v1.npz").read_bytes()
    np.savez(tmp_path / "pickled.npz", header=np.array([Explosive()]))
    np.save(tmp_path / "array.npy", np.ones(3))
    (tmp_path / "cut").write_bytes(whole[:-40])
    (tmp_path / "altered").write_bytes(whole[:100] + b"x" + whole[101:])
    (tmp_path / "empty").touch()
    for file in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{file.name} is not a distsparse model"):
            load(file)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    header = json.dumps({"format": "distsparse-model", "version": 99}).encode()
    np.savez(tmp_path / "later.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(InputError, match="version 99.*upgrade"):
        load(tmp_path / "later.npz")


FULL_DISK = """
import resource, signal, sys
from distsparse import load
model = load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
model.save(sys.argv[2])
"""


def test_a_failed_save_leaves_the_old_file(python, tmp_path):
    (target := tmp_path / "model.npz").write_text("old")
    done = python("-c", FULL_DISK, FIXTURES / "model-v1.npz", target)
    assert f"File too large: '{target}'" in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
