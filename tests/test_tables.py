"""CSV and Parquet files, against pandas."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from problems import make

from distsparse import (
    InputError,
    Lasso,
    LassoCV,
    SparseLogisticRegression,
    convert,
    load,
    open_dataset,
)
from distsparse.data.budget import Budget

X, Y = make(n=120, p=3)
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(X, columns=["age", "dose", "mass"]).assign(
    site=RNG.choice(["north", "east, far", 'two\n"lines"'], 120), done=X[:, 0] > 0, y=Y
)


def lasso(**options):
    return Lasso(0.01, tol=1e-11, **options)


def expected(frame=FRAME, **data):
    design = pd.get_dummies(frame.drop(columns="y"), prefix_sep="=").astype(float)
    return lasso().fit(design, frame.y, **data).predict(design, data.get("offset"))


def padded(text):
    return "Trial,,,,,\n,,,,,\n" + text.replace("north,True", "north ,TRUE") + ",,,,,\n\n"


SAVINGS = {
    "plain": lambda: FRAME.to_csv(index=False),
    "index": lambda: FRAME.to_csv(),
    "tabs": lambda: FRAME.to_csv(index=False, sep="\t"),
    "european": lambda: FRAME.to_csv(index=False, sep=";", decimal=","),
    "windows": lambda: "\ufeff" + FRAME.to_csv(index=False, lineterminator="\r\n"),
    "capitals": lambda: FRAME.rename(columns=str.upper).to_csv(index=False),
    "title": lambda: "Trial of 2026\n\n" + FRAME.to_csv(index=False),
    "padded": lambda: padded(FRAME.to_csv(index=False)),
    "spaced": lambda: FRAME.to_csv(index=False).replace(",True,", ", True, ") + "  \n",
    "r": lambda: FRAME.to_csv(index_label=False),
    "reordered": lambda: FRAME.iloc[:, ::-1].to_csv(index=False),
}


@pytest.mark.parametrize("ranks", [1, 7])
@pytest.mark.parametrize("saving", SAVINGS)
def test_files_as_people_save_them(tmp_path, monkeypatch, saving, ranks):
    monkeypatch.setattr(Budget, "chunk", 500)
    (tmp_path / "data.csv").write_bytes(SAVINGS[saving]().encode())
    model = lasso(n_workers=ranks).fit(open_dataset(tmp_path / "data.csv", target="y"))
    np.testing.assert_allclose(
        model.predict(open_dataset(tmp_path / "data.csv")), expected(), atol=1e-4
    )
    np.testing.assert_allclose(model.predict(FRAME), expected(), atol=1e-4)


def test_roles_across_files_and_a_store(tight, tmp_path):
    extra = {"w": RNG.uniform(0, 2, 120), "base": RNG.standard_normal(120), "id": range(120)}
    frame = FRAME.assign(**extra)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(frame[:50].to_csv(index=False).encode()))
    frame[50:].iloc[:, ::-1].to_csv(tmp_path / "b.tsv", sep="\t", index=False)
    dataset = open_dataset(tmp_path, target="y", weight="w", offset="base", ignore="id")
    wanted = expected(sample_weight=extra["w"], offset=extra["base"])
    unlabelled = open_dataset(tmp_path)
    for source in (dataset, convert(dataset, tmp_path / "store")):
        lasso(n_workers=2).fit(source).save(tmp_path / "_model")
        for data in (unlabelled, source, frame):
            np.testing.assert_allclose(load(tmp_path / "_model").predict(data), wanted, atol=1e-4)


@pytest.mark.parametrize("ranks", [1, 3])
def test_partitions_are_encoded_by_value(tmp_path, ranks):
    sites = [RNG.choice(["a", "c"], 40), RNG.choice(["b", "a"], 40), [None] * 40]
    for day, site in enumerate(sites):
        rows, folder = slice(40 * day, 40 * day + 40), tmp_path / "all" / f"day=d{day}"
        folder.mkdir(parents=True)
        column = pa.array(site).dictionary_encode() if day < 2 else pa.nulls(40)
        table = pa.table({"x": X[rows, 0], "site": column, "y": Y[rows]})
        pq.write_table(table, folder / "0.parquet", row_group_size=15)
    model = lasso(n_workers=ranks).fit(open_dataset(tmp_path / "all", target="y", ignore="day"))
    assert model.feature_names_in_.tolist() == ["x", "site=", "site=a", "site=b", "site=c"]
    frame = pd.DataFrame({"x": X[:, 0], "site": [s or "" for own in sites for s in own], "y": Y})
    np.testing.assert_allclose(
        model.predict(open_dataset(tmp_path / "all")), expected(frame), atol=1e-4
    )
    np.testing.assert_array_equal(
        model.predict(frame.assign(site=frame.site.str.upper())), model.predict(frame)
    )
    pd.DataFrame({"site": ["new"], "x": [2.0]}).to_parquet(tmp_path / "new.parquet")
    unseen = model.predict(open_dataset(tmp_path / "new.parquet"))
    np.testing.assert_allclose(unseen, model.intercept_ + 2 * model.coef_[0])
    assert "day=d1" in lasso().fit(open_dataset(tmp_path / "all", target="y")).feature_names_in_


def test_parquet_with_more_pages_than_the_budget_holds(tmp_path):
    frame = (
        pd.DataFrame(make(n=4000, p=40)[0]).add_prefix("x").assign(site=np.resize(["a", "b"], 4000))
    )
    frame.to_parquet(tmp_path / "data.parquet")
    dataset = open_dataset(tmp_path / "data.parquet", target="x0")
    small, large = (lasso(memory=memory, n_workers=1).fit(dataset) for memory in ("4MB", None))
    np.testing.assert_allclose(small.predict(dataset), large.predict(frame), atol=1e-4)


def test_hashing_agrees_with_one_hot_and_traffic_follows_the_working_set(tmp_path):
    FRAME.to_parquet(tmp_path / "data.parquet")
    dataset = open_dataset(tmp_path / "data.parquet", target="y", hashed="site")
    model = lasso(n_workers=2).fit(dataset)
    assert model.n_features_in_ == 4 + 2**20
    assert model.result_.bytes_sent < 2**20
    np.testing.assert_allclose(model.predict(dataset), expected(), atol=1e-4)


def test_missing_numbers_take_the_training_mean(tmp_path):
    gappy = FRAME.assign(dose=FRAME.dose.where(FRAME.index % 7 != 3))
    gappy.to_csv(tmp_path / "data.csv", index=False, na_rep="NA")
    model = lasso(n_workers=2).fit(open_dataset(tmp_path / "data.csv", target="y"))
    wanted = expected(gappy.fillna({"dose": gappy.dose.mean()}))
    np.testing.assert_allclose(model.predict(gappy[3:4]), wanted[3:4], atol=1e-4)


def test_levels_do_not_depend_on_their_spelling(tmp_path):
    frame = pd.DataFrame({"site": [1.0, 2.0, np.nan] * 40, "done": X[:, 0] > 0, "y": Y})
    frame.to_csv(tmp_path / "data.csv", index=False)
    model = lasso().fit(
        open_dataset(tmp_path / "data.csv", target="y", categorical=["site", "done"])
    )
    np.testing.assert_allclose(
        model.predict(frame),
        expected(frame.astype({"site": str, "done": str}).fillna("")),
        atol=1e-4,
    )


@pytest.mark.parametrize("ranks", [1, 9])
def test_a_row_with_all_values_missing_keeps_its_prediction(tmp_path, ranks):
    FRAME[["age", "dose", "y"]].to_csv(tmp_path / "data.csv", index=False)
    model = lasso(n_workers=ranks).fit(open_dataset(tmp_path / "data.csv", target="y"))
    (tmp_path / "new.csv").write_text("age,dose\n1,2\n,\n,\n3,\n,\n,\n")
    new = pd.DataFrame({"age": [1, np.nan, np.nan, 3], "dose": [2, *[np.nan] * 3]})
    np.testing.assert_allclose(
        model.predict(open_dataset(tmp_path / "new.csv")), model.predict(new)
    )


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_folders_hide_nothing(tmp_path, ending):
    for name, frame in (("a", FRAME[["age", "y"]]), ("b", FRAME[["age", "dose", "y"]])):
        getattr(frame, f"to_{ending}")(tmp_path / f"{name}.{ending}", index=False)
    with pytest.raises(InputError, match=f"a.{ending} has no column 'dose'"):
        lasso().fit(open_dataset(tmp_path, target="y"))
    assert len(open_dataset([tmp_path, tmp_path / "a*"], target="y").files) == 2
    for name, message in (("2024", "holds the folder 2024"), ("_delta_log", "deleted rows")):
        (tmp_path / name).mkdir()
        with pytest.raises(InputError, match=message):
            open_dataset(tmp_path)
        (tmp_path / name).rmdir()


def test_labels_of_text_and_a_fold_column(tmp_path):
    frame = FRAME[["age", "dose"]].assign(
        y=np.where(Y > 0.5, "sick", "fine"), part=list("abc") * 40
    )
    frame.to_csv(tmp_path / "data.csv", index=False)
    dataset = open_dataset(tmp_path / "data.csv", target="y", fold="part")
    model = SparseLogisticRegression(0.01, n_workers=2).fit(dataset)
    peer = SparseLogisticRegression(0.01).fit(X[:, :2], frame.y)
    assert model.predict(dataset).tolist() == peer.predict(X[:, :2]).tolist()
    with pytest.raises(InputError, match="the target is text"):
        Lasso().fit(dataset)
    numeric = open_dataset(tmp_path / "data.csv", target="age", fold="part", ignore="y")
    found = LassoCV(alphas=5, n_workers=2).fit(numeric).mse_path_
    np.testing.assert_allclose(
        found, LassoCV(alphas=5).fit(X[:, 1:2], X[:, 0], groups=frame.part).mse_path_
    )


ROWS = "a,b,y\n" + "1,2,3\n4,6,5\n" * 20


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (ROWS + "\n1,2,\n", {}, "line 43: the value in column 'y' is missing"),
        (ROWS + "1,NA,2\n", {"missing": "error"}, "line 42: the value in column 'b' is missing"),
        (ROWS + "1,inf,2\n", {}, "line 42: the value in column 'b' is infinite"),
        (ROWS + "1,two,2\n", {}, "column 'b' looks numeric but holds 'two'"),
        (ROWS + "1,2,3\n" * 60_000 + "1,two,2\n", {}, "line 60042, column 'b': .*'two'"),
        (ROWS + "1,2,3\n" * 300 + "1,2\n", {}, "line 342: Expected 3 columns, got 2"),
        (ROWS + "1,2\n" + ROWS[6:], {}, "line 42: Expected 3 columns, got 2"),
        ("a,y\n$5,1\n$7,2\n", {}, r"column 'a' looks numeric but holds '\$5'"),
        ("a;y\n1,250;1\n2,500;2\n", {}, "may mark decimals or thousands"),
        ("a,y\nNorth,1\nnorth,2\n", {}, "both 'North' and 'north'"),
        ("a,a,y\n1,2,3\n", {}, "two columns named 'a'"),
        ("a,why\n1,2\n", {}, "has no column 'y'; it has"),
        (ROWS, {"ignore": "c"}, "has no column 'c'"),
        (ROWS, {"weight": "y"}, "named for two purposes"),
        (ROWS, {"index_base": 1}, "index_base does not apply to csv"),
        ("a,y\n", {}, "0 sample"),
        ("", {}, "is empty"),
    ],
    ids=range(17),
)
def test_bad_tables(tmp_path, text, options, message):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        Lasso(n_workers=2).fit(open_dataset(tmp_path / "data.csv", target="y", **options))


def test_exported_names_stay_text(tmp_path):
    model = lasso().fit(pd.DataFrame(X, columns=["=1+1", "a,b", "c"]), Y)
    model.export(tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", converters={"coefficient": float})
    assert table.feature.tolist() == ["(intercept)", "'=1+1", "a,b", "c"]
    assert table.coefficient.tolist() == [model.intercept_, *model.coef_]


@pytest.mark.parametrize(
    ("name", "target"), [("winequality-red.csv", "quality"), ("leukemia.csv.gz", "y")]
)
def test_public_tables(public_data, name, target):
    frame = pd.read_csv(file := public_data / "tables" / name, sep=None, engine="python")
    model = Lasso(0.05, standardize=True, tol=1e-10)
    wanted = model.fit(frame.drop(columns=target), frame[target]).coef_
    np.testing.assert_allclose(
        model.fit(open_dataset(file, target=target)).coef_, wanted, atol=1e-6
    )
