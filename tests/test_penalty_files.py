"""Groups, edges and matrices from files, and the command line's options for them."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.io import mmwrite
from structured import MATRIX, data
from typer.testing import CliRunner

from distsparse import GroupLasso, InputError, SparseGLM, load, open_dataset
from distsparse.cli import app
from distsparse.data.penalty_files import read_edges, read_groups
from distsparse.losses import Huber
from distsparse.penalties import Fused, Generalized, LatentGroups, TotalVariation, TrendFilter


@pytest.mark.parametrize(
    "text",
    [
        "a,x\nb,x\nc,y\n",
        "\ufeffColumn;Group\r\na;x\r\n\r\nb;x\r\n;\r\nc;y\r\n",
        'Our groups\n"feature","group"\n"a", "x"\n"b", "x"\n"c", "y"',
        "position,group,column\n7,x,a\n8,x,b\n9,y,c\n",
        "# from the 2020 survey, revised\na x\nb x\nc y\n# the end, at last\n",
        "a   x\n b x \nc y\n",
        "group\tcolumn\t\nx\ta\t\nx\tb\t\ny\tc\t\n",
    ],
)
def test_groups_as_people_save_them(text, tmp_path):
    (tmp_path / "groups").write_text(text)
    assert read_groups(tmp_path / "groups") == {
        "groups": {"x": ["a", "b"], "y": ["c"]},
        "weights": None,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,1\n1,2,-1\n", "line 2.*not negative"),
        ("0,1\n2\n3,4\n", "line 2: expected"),
        ("", "empty"),
    ],
)
def test_a_bad_line_is_named(text, message, tmp_path):
    (tmp_path / "edges").write_text(text)
    with pytest.raises(InputError, match=message):
        read_edges(tmp_path / "edges")


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = data("squared")
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("data.csv", index=False)
    (tmp_path / "edges.csv").write_text("from,to,weight\nx0,X1,2\n5,x2,0.5\n")
    (tmp_path / "sets.txt").write_text("x0 a\nx1 a\nx1 b\nx2 b\n")
    sp.save_npz("D.npz", MATRIX)
    mmwrite("D.mtx", MATRIX)
    command = "fit data.csv --target y --no-standardize --alpha 0.1 --json --quiet "
    return lambda options: CliRunner().invoke(app, command + options)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--edges edges.csv --l1-ratio 0.2", {"penalty": Fused([(0, 1), (5, 2)], [2, 0.5], 0.2)}),
        ("--penalty latent-groups --groups sets.txt", {"penalty": LatentGroups([[0, 1], [1, 2]])}),
        ("--shape 2x8 --isotropic", {"penalty": TotalVariation((2, 8), True)}),
        ("--penalty trend --order 2", {"penalty": TrendFilter(2)}),
        ("--penalty-matrix D.npz", {"penalty": Generalized(MATRIX)}),
        ("--penalty-matrix D.mtx", {"penalty": Generalized(MATRIX)}),
        ("--loss huber --delta 0.5 --solver sdca-admm", {"loss": Huber(0.5)}),
    ],
)
def test_options_make_the_same_model_as_python(fit, options, settings):
    expected = SparseGLM(0.1, **settings).fit(*data("squared")).result_.objective
    assert json.loads(fit(options).stdout)["objective"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--groups sets.txt", "'x1' is in more than one group"),
        ("--edges sets.txt", "no column 'a'"),
        ("--penalty fused --groups sets.txt", "--groups does not apply"),
        ("--penalty generalized", "needs --penalty-matrix"),
        ("--penalty-matrix sets.txt", "is no matrix"),
        ("--delta 2", "--delta does not apply"),
        ("--edges edges.csv --out edges.csv", "one of the input files"),
    ],
)
def test_bad_options_are_refused(fit, options, message):
    done = fit(options)
    assert done.exit_code == 2 and message in done.stderr


def test_the_levels_of_a_column_are_a_group(tmp_path):
    X, y = data("squared", p=2)
    colours = np.array(["red", "green", "blue"])[np.arange(90) % 3]
    frame = pd.DataFrame(
        {"a": X[:, 0], "colour": colours, "b": X[:, 1], "y": y + (colours == "red")}
    )
    frame.to_csv(tmp_path / "data.csv", index=False)
    source = open_dataset(tmp_path / "data.csv", target="y")
    default, named, labelled = (
        GroupLasso(0.02, groups=groups).fit(source).coef_
        for groups in (None, {"c": ["Colour"]}, [0, 1, 2, 2, 2])
    )
    assert default[2:].all()
    np.testing.assert_allclose([default, named], [labelled, labelled], atol=1e-6)


def test_an_initial_model_is_matched_by_name(fit):
    assert fit("--out first.npz").exit_code == 0
    expected = json.loads(fit("--penalty adaptive --initial first.npz").stdout)["objective"]
    pd.read_csv("data.csv").iloc[:, ::-1].to_csv("data.csv", index=False)
    found = json.loads(fit("--penalty adaptive --initial first.npz").stdout)["objective"]
    assert found == pytest.approx(expected, rel=1e-6)


def test_fused_columns_keep_their_units_by_default(fit):
    command = "fit data.csv --target y --penalty fused --alpha 100 --out model.npz"
    assert CliRunner().invoke(app, command).exit_code == 0
    assert np.unique(load("model.npz").coef_).size == 1
