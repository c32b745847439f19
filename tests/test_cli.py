"""The command line, as a real process."""

import json
import os
import pty
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import BIN
from oracles import assert_optimal, solve
from problems import make
from sklearn.datasets import dump_svmlight_file

from distsparse import Lasso, PathCV, SparseLogisticRegression, load

X, Y = make("logistic", density=0.3)
LOGISTIC = ("--loss", "logistic", "--alpha", 0.02)


@pytest.fixture
def data(tmp_path):
    dump_svmlight_file(X, 2 * Y - 1, str(tmp_path / "data.svm"), zero_based=False)
    return tmp_path / "data.svm"


@pytest.mark.parametrize("backend", ["threads", "mpi", "dask"])
def test_fit_and_predict(cli, data, tmp_path, backend, request):
    processes = 2 if backend == "mpi" else None
    where = ["--workers", 2] if backend == "threads" else []
    if backend == "dask":
        where = ["--scheduler", request.getfixturevalue("cluster").scheduler_address]
    saved, out = tmp_path / "model.npz", tmp_path / "out.txt"
    done = cli("fit", data, *LOGISTIC, *where, "--out", saved, "--json", processes=processes)
    assert done.returncode == 0, done.stderr
    summary, model, settings = json.loads(done.stdout), load(saved), {"loss": "logistic"}
    assert_optimal(model, X, Y, solve(X, Y, alpha=0.02, **settings)[-1], alpha=0.02, **settings)
    assert (summary["backend"], summary["ranks"]) == (backend, 3 if backend == "dask" else 2)
    assert (summary["gap"], summary["nonzeros"]) == (model.dual_gap_, np.count_nonzero(model.coef_))
    assert f"non-zeros {summary['nonzeros']}  elapsed" in done.stderr

    done = cli("predict", saved, data, "--out", out, *where, processes=processes)
    assert done.returncode == 0, done.stderr
    assert out.read_text().split() == [f"{label:g}" for label in model.predict(X)]


def test_a_path_and_probabilities_at_one_of_its_points(cli, data, tmp_path):
    saved, out = tmp_path / "path.npz", tmp_path / "out.txt"
    cli("fit", data, "--loss", "logistic", "--path", 3, "--min-ratio", 0.04, "--out", saved)
    path = load(saved)
    np.testing.assert_allclose(path.alphas / path.alphas[0], [1, 0.2, 0.04])
    cli("predict", saved, data, "--out", out, "--kind", "probability", "--alpha", path.alphas[1])
    np.testing.assert_allclose(np.loadtxt(out), path.model(1).predict_proba(X)[:, 1])


def test_a_table_from_inspection_to_export(cli, tmp_path):
    frame = pd.DataFrame(X[:, :4].toarray(), columns=list("abcd")).assign(
        site=np.resize(["x", "y", "z"], 101), sick=np.where(Y > 0, "yes", "=no")
    )
    frame.to_csv(table := tmp_path / "data.csv", index=False)
    store, saved, out = tmp_path / "store", tmp_path / "model.npz", tmp_path / "out"
    reading = "--target", "sick", "--ignore", "c, d"
    assert cli("convert", table, store, *reading, processes=2).returncode == 0
    facts = json.loads(cli("inspect", table, *reading, "--json").stdout)
    assert (facts["rows"], facts["columns"], facts["one_hot"]) == (101, 5, ["site (3)"])
    assert f"density:                    {facts['density']}" in cli("inspect", store).stdout

    done = cli(
        "fit",
        store,
        "--loss",
        "logistic",
        "--memory",
        facts["least_memory_for_cv_bytes"],
        "--out",
        saved,
        "--json",
    )
    assert "standardising" in done.stderr
    design = pd.get_dummies(frame[["a", "b", "site"]])
    expected = PathCV(SparseLogisticRegression(standardize=True)).fit(design, frame.sick)
    assert json.loads(done.stdout)["alpha"] == pytest.approx(expected.alpha_)
    assert json.loads(cli("inspect", saved, "--json").stdout)["alpha"] == load(saved).alpha_
    cli("predict", saved, table, "--out", out)
    assert out.read_text().split() == [
        label.replace("=", "'=") for label in expected.predict(design)
    ]
    cli("export", saved, "--out", out)
    assert pd.read_csv(out).coefficient[0] == pytest.approx(expected.intercept_[0], abs=1e-2)


def test_numbered_arrays_under_mpirun_with_a_validation_set(cli, tmp_path):
    wide, y = make(n=12_000, p=100)
    for number in range(11):
        np.save(tmp_path / f"part{number}.npy", wide[1000 * number :][:1000])
    for name, values in (("y", y[:11_000]), ("test", wide[11_000:]), ("truth", y[11_000:])):
        np.save(tmp_path / f"{name}.npy", values)
    store, saved, out = tmp_path / "store", tmp_path / "model.npz", tmp_path / "out"
    cli(
        "convert",
        *sorted(tmp_path.glob("part*")),
        store,
        "--target",
        tmp_path / "y.npy",
        processes=2,
    )
    fit = "fit", store, "--validation", tmp_path / "test.npy", "--path", 5, "--out", saved
    assert "need --validation-target" in cli(*fit).stderr
    cli(*fit, "--validation-target", tmp_path / "truth.npy")
    expected = PathCV(Lasso(), alphas=5).fit(
        wide[:11_000], y[:11_000], validation=(wide[11_000:], y[11_000:])
    )
    np.testing.assert_allclose(load(saved).loss_path_, expected.loss_path_, rtol=1e-5)
    out.write_text("kept\n")
    with out.open("a") as log:
        subprocess.run(
            [BIN / "distsparse", "export", saved, "--out", "/dev/stdout"], stdout=log, check=True
        )
    assert out.read_text().startswith("kept\nfeature,")


def test_a_generated_store_is_solved_from_disk(cli, tmp_path):
    cli(
        "generate", "sparse-lasso", store := tmp_path / "store", "--density", 0.1, "--columns", 8000
    )
    alpha = json.loads(cli("inspect", store, "--json").stdout)["known_optimum_at_alpha"]
    summary = json.loads(cli("fit", store, "--alpha", alpha, "--memory", "12MB", "--json").stdout)
    assert (summary["nonzeros"], summary["streamed"]) == (20, True)
    assert cli("generate", "lasso", store).returncode == 2


def test_not_converging_has_its_own_status(cli, data):
    done = cli("fit", data, *LOGISTIC, "--max-iter", 1, "--solver", "fista", "--json")
    assert (done.returncode, json.loads(done.stdout)["status"]) == (3, "max_iter")
    assert "raise max_iter" in done.stderr


def test_a_bad_line_on_one_rank_ends_all_and_overwrites_nothing(cli, data, tmp_path):
    data.write_text(data.read_text() + "1 7:x\n")
    (saved := tmp_path / "model.npz").write_text("old")
    done = cli("fit", data, *LOGISTIC, "--out", saved, processes=2, timeout=60)
    assert (done.returncode, saved.read_text()) == (2, "old")
    assert done.stderr.count(f"rank 1: {data}, line 102") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--alpha", 1, "--path", 5], "one of --alpha"),
        (["--alpha", 1, "--out", "{data}"], "is one of the input files"),
        (["--alpha", 1, "--out", "{data}.d/model"], "does not exist"),
        (["{data}.missing", "--alpha", 1], "data.svm.missing does not exist"),
        (["--alpha", 1, "--solver", "hydra", "--shard-by", "samples"], "cannot work on"),
    ],
)
def test_bad_arguments(cli, data, arguments, message):
    done = cli("fit", data, *(str(word).format(data=data) for word in arguments))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_launcher_from_another_mpi_is_refused(cli, data, tmp_path):
    launcher = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0"}
    done = cli("fit", data, *LOGISTIC, "--out", tmp_path / "model.npz", **launcher)
    assert done.returncode == 2
    assert "each is alone in MPI" in done.stderr
    assert not (tmp_path / "model.npz").exists()


def test_a_terminal_gets_a_live_line(data):
    ours, theirs = pty.openpty()
    command = [BIN / "distsparse", "fit", data, "--alpha", "0.02"]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 1 << 16)
    assert b"\x1b[2K" in shown
    assert b"alpha 0.02  gap" in shown


@pytest.mark.parametrize("solver", ["auto", "hydra", "admm"])
def test_w8a_under_mpirun(cli, public_data, solver):
    options = "--loss", "logistic", "--alpha-ratio", 0.01, "--solver", solver, "--json"
    summary = json.loads(cli("fit", public_data / "libsvm/w8a", *options, processes=2).stdout)
    assert summary["status"] == "converged"
    assert summary["objective"] == pytest.approx(0.0571507364, rel=1e-6)
