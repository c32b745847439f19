"""Stopping a fit and resuming it, on threads."""

import json
import os
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import structured as cases
from hypothesis import given, settings
from hypothesis import strategies as st
from interruptions import Killed, eager, killed_after
from oracles import assert_optimal, solve
from problems import METHODS, make, method
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from distsparse import GroupLasso, InputError, Lasso, LassoCV, PathCV, SparseGLM, fit_path, load
from distsparse.engine import checkpoint


def assert_same_path(found, expected, tol=2e-6):
    np.testing.assert_allclose(found.alphas, expected.alphas, rtol=1e-8)
    np.testing.assert_allclose(found.objectives, expected.objectives, rtol=tol)
    np.testing.assert_allclose(found.coefs.toarray(), expected.coefs.toarray(), atol=1e-2)
    np.testing.assert_allclose(found.intercepts, expected.intercepts, atol=3e-2)
    assert found.statuses == expected.statuses


def in_fits_and_starts(fit, snapshots):
    """Kill it again and again, on 1, 2 and 3 ranks in turn. Returns the result and the kills."""
    for kills in range(200):
        with suppress(Killed), killed_after(snapshots):
            return fit(1 + kills % 3), kills
    pytest.fail("resuming makes no progress")


@pytest.mark.parametrize("name", METHODS)
def test_a_single_fit_goes_on_from_its_last_point(tmp_path, name):
    X, y = make("logistic")
    model = SparseGLM(0.005, loss="logistic", n_workers=2, checkpoint=tmp_path, **method(name))
    whole = clone(model).set_params(checkpoint=None).fit(X, y)
    with pytest.raises(Killed), killed_after(whole.n_iter_ - 1):
        model.fit(X, y)
    assert model.fit(X, y).n_iter_ < 0.7 * whole.n_iter_
    best = solve(X, y, loss="logistic", alpha=0.005)[-1]
    assert_optimal(model, X, y, best, loss="logistic", alpha=0.005)


@settings(max_examples=25)
@given(
    st.integers(1, 30),
    st.lists(
        st.tuples(st.sampled_from(["hydra", "newton", "admm"]), st.integers(1, 4)),
        min_size=2,
        max_size=2,
    ),
    st.sampled_from([1.0, 0.3]),
    st.sampled_from([{}, {"bounds": (0.01, 0.5)}, {"standardize": True, "fit_intercept": False}]),
)
def test_a_path_resumes_on_other_ranks_and_solvers(tmp_path_factory, moment, runs, density, more):
    X, y = make(p=300, density=density)
    folder, grid = tmp_path_factory.mktemp("path"), {"alphas": np.geomspace(0.5, 0.05, 8)}
    first, second = (
        Lasso(solver=solver, n_workers=ranks, checkpoint=folder, **more) for solver, ranks in runs
    )
    with suppress(Killed), killed_after(moment):
        fit_path(first, X, y, **grid)
    assert_same_path(fit_path(second, X, y, **grid), fit_path(Lasso(**more), X, y, **grid))


@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        ("squared", "sparse-group"),
        ("poisson", "graph"),
        ("huber", "latent"),
        ("hinge", "l1"),
        ("squared", "multi-task"),
        ("multinomial", "l1"),
        ("squared", "adaptive"),
        ("squared", "mcp"),
    ],
)
def test_folds_resume_with_any_penalty(tmp_path, loss, penalty):
    X, y = cases.data(loss, penalty if penalty in cases.PENALTIES else "l1")
    own = penalty if penalty in ("adaptive", "mcp") else cases.PENALTIES[penalty]

    def fit(ranks, folder=tmp_path):
        model = SparseGLM(loss=cases.LOSSES[loss], penalty=own, n_workers=ranks, checkpoint=folder)
        return PathCV(model, alphas=[0.2, 0.1, 0.05], cv=2).fit(X + 3.0, y).path_

    found, kills = in_fits_and_starts(fit, 60 if loss == "hinge" else 9)
    assert kills > 0
    assert_same_path(found, expected := fit(1, None))
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-2)


@pytest.mark.parametrize("kind", ["gram", "pool", "streamed"])
def test_cross_validation_resumes_however_it_explores(tmp_path, request, kind):
    X, y = make(**{"gram": {"n": 5000}, "pool": {"p": 5000}, "streamed": {"p": 600}}[kind])
    grid = {"alphas": 6, "min_ratio": 0.3, "cv": 3}
    expected = LassoCV(**grid).fit(X, y).path_
    if kind == "streamed":
        request.getfixturevalue("tight")
    found, kills = in_fits_and_starts(
        lambda ranks: LassoCV(**grid, n_workers=ranks, checkpoint=tmp_path).fit(X, y).path_, 30
    )
    assert (kills > 0, found.result.streamed) == (True, kind == "streamed")
    assert_same_path(found, expected)
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-2)


def test_a_finished_fit_is_not_solved_again_and_saves_without_its_folder(tmp_path):
    X, y = make()
    X[:, 3] += 1e6
    model = LassoCV(alphas=10, checkpoint=tmp_path / "new" / "folder")
    first = clone(model).fit(X, y)
    model.set_params(n_workers=3, solver="hydra").fit(X, y)
    assert all(entry.certified for entry in model.result_.history)
    np.testing.assert_array_equal(model.coef_, first.coef_)
    np.testing.assert_array_equal(model.mse_path_, first.mse_path_)
    assert model.intercept_ == pytest.approx(first.intercept_, rel=1e-12)
    model.save(tmp_path / "model.npz")
    assert load(tmp_path / "model.npz").checkpoint is None


@pytest.mark.parametrize("bounds", [None, ([0.01] + [-9.0] * 22, 9.0)])
def test_more_iterations_finish_what_did_not_converge(tmp_path, bounds):
    X, y = make()
    model = LassoCV(alphas=[9.0, 0.1, 0.05, 0.01], cv=2, solver="fista", bounds=bounds)
    expected = clone(model).fit(X, y).path_
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=30, checkpoint=tmp_path).fit(X, y)
    found = model.set_params(max_iter=10_000).fit(X, y).path_
    assert_same_path(found, expected)
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-2)


def changed(values, place, by=1e-3):
    values = values.copy()
    values[place] += by
    return values


CHANGES = {
    "the entries of X": [
        lambda X, y: ({}, changed(X, (5, 7)), y),
        lambda X, y: ({}, 2.0 * X, y),
        lambda X, y: ({}, X[:, ::-1], y),
        lambda X, y: ({}, X[::-1], y),
    ],
    "the shape of X": [lambda X, y: ({}, X[1:], y[1:])],
    "y": [lambda X, y: ({}, X, changed(y, 100, 1e-15 * 4)), lambda X, y: ({}, X, y[::-1])],
    "the sample weights": [lambda X, y: ({}, X, y, np.arange(101))],
    "the offset": [lambda X, y: ({}, X, y, None, y)],
    "the folds": [lambda X, y: ({"random_state": 1}, X, y), lambda X, y: ({"cv": 3}, X, y)],
    "the alphas": [lambda X, y: ({"alphas": 4}, X, y)],
    "the bounds": [lambda X, y: ({"positive": True}, X, y)],
    "tol": [lambda X, y: ({"tol": 1e-9}, X, y)],
    "standardize": [lambda X, y: ({"standardize": True}, X, y)],
}


@pytest.mark.parametrize("difference", CHANGES)
def test_another_fit_is_refused_and_nothing_is_overwritten(tmp_path, difference):
    X, y = make()
    model = LassoCV(alphas=3, cv=2, checkpoint=tmp_path).fit(X, y)
    saved = (tmp_path / "checkpoint.npz").read_bytes()
    for change in CHANGES[difference]:
        parameters, *data = change(X, y)
        with pytest.raises(InputError, match=f"of another fit: it differs in {difference}\\."):
            clone(model).set_params(n_workers=2, **parameters).fit(*data)
    assert (tmp_path / "checkpoint.npz").read_bytes() == saved


def test_penalty_settings_count_by_value(tmp_path):
    X, y = make(p=4)
    for groups in ([0, 0, 1, 1], np.array([0, 0, 1, 1], "i1")):
        GroupLasso(0.1, groups=groups, checkpoint=tmp_path).fit(X, y)
    with pytest.raises(InputError, match="the penalty's groups"):
        GroupLasso(0.1, groups=[0, 1, 1, 1], checkpoint=tmp_path).fit(X, y)


def test_groups_by_name_notice_other_names(tmp_path):
    X, y = make(p=3)
    model = GroupLasso(0.1, groups={"one": ["a", "b"], "two": ["c"]}, checkpoint=tmp_path)
    model.fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.raises(InputError, match="the names of the columns"):
        model.fit(pd.DataFrame(X, columns=list("acb")), y)


def test_a_pilot_that_did_not_converge_is_taken_up_again(tmp_path):
    X, y = make()
    model = SparseGLM(0.05, penalty="adaptive", solver="fista")
    expected = clone(model).fit(X, y).result_.objective
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=2, checkpoint=tmp_path).fit(X, y)
    found = model.set_params(max_iter=10_000).fit(X, y).result_.objective
    assert found == pytest.approx(expected, rel=1e-5)


def test_ranks_stay_in_step_when_a_resumed_gram_path_goes_back_to_the_data(tmp_path):
    X, y = make(n=5000)
    model = Lasso(0.01, max_iter=1, tol=1e-13, n_workers=3, checkpoint=tmp_path)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    expected = Lasso(0.01, tol=1e-12).fit(X, y).coef_
    np.testing.assert_allclose(model.set_params(max_iter=100).fit(X, y).coef_, expected, atol=1e-6)


def test_work_that_is_done_again_is_no_progress(tmp_path, monkeypatch):
    standings, take = [], checkpoint.Checkpoint.take
    monkeypatch.setattr(
        checkpoint.Checkpoint,
        "take",
        lambda *given: standings.append(given[1].standing) or take(*given),
    )
    for _ in range(2):
        with eager():
            fit_path(Lasso(checkpoint=tmp_path, solver="hydra"), *make(), alphas=3)
    assert standings == sorted(standings)
    assert len(set(standings)) > 5
    assert standings[-1] == standings[-2]


def test_bad_folders_and_files(tmp_path, monkeypatch):
    X, y = make()
    model, file = Lasso(0.1, checkpoint=tmp_path), tmp_path / "checkpoint.npz"
    (tmp_path / ".checkpoint.npz.0.part").write_text("of a killed process")
    model.fit(X, y)
    assert sorted(each.name for each in tmp_path.iterdir()) == [".lock", file.name]
    saved = file.read_bytes()
    for damaged in (b"", saved[:-30], saved[:2000] + bytes(40) + saved[2040:]):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match="not a distsparse checkpoint, or it is damaged"):
            model.fit(X, y)
    for bad, message in ((file, "cannot be the checkpoint's folder"), (True, "must name a folder")):
        with pytest.raises(InputError, match=message):
            Lasso(checkpoint=bad).fit(X, y)
    monkeypatch.setattr(checkpoint, "LOCK_SECONDS", 0.0)
    with checkpoint._locked(tmp_path), pytest.raises(InputError, match="another fit is using"):
        model.fit(X, y)


def test_a_failing_disk_does_not_end_the_fit(tmp_path, caplog):
    folder = tmp_path / "lost"
    with killed_after(2, lambda: shutil.rmtree(folder)):
        assert fit_path(Lasso(checkpoint=folder), *make(), alphas=5).result.status == "converged"
    assert caplog.text.count("the checkpoint could not be saved") == 1


@pytest.mark.parametrize(
    ("number", "raised"),
    [
        (signal.SIGUSR1, SystemExit),
        (signal.SIGTERM, SystemExit),
        (signal.SIGINT, KeyboardInterrupt),
    ],
)
def test_a_signal_saves_the_latest_point_and_stops(tmp_path, number, raised):
    X, y = make()
    assert threading.current_thread() is threading.main_thread()
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    before = signal.getsignal(number)
    model = Lasso(0.01, solver="fista", n_workers=2, checkpoint=tmp_path)
    with pytest.raises(raised), killed_after(20, lambda: os.kill(os.getpid(), number)):
        model.fit(X, y)
    assert signal.getsignal(number) == before
    signal.signal(signal.SIGINT, outer)
    first, whole = model.fit(X, y), Lasso(0.01, solver="fista").fit(X, y)
    assert first.result_.history[0].gap < 0.2 * whole.result_.history[0].gap


def test_a_checkpoint_of_format_1_resumes(tmp_path, caplog):
    fixtures = Path(__file__).parent / "fixtures" / "checkpoint-v1"
    folder = shutil.copytree(fixtures, tmp_path / "copy")
    data = json.loads((folder / "data.json").read_text())
    model = LassoCV(alphas=6, cv=2, solver="hydra")
    expected = clone(model).fit(data["X"], data["y"]).path_
    assert_same_path(model.set_params(checkpoint=folder).fit(data["X"], data["y"]).path_, expected)
    assert "with 2 of 6 alphas finished" in caplog.text
