"""Reading svmlight text, against scikit-learn's reader."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_optimal, solve
from problems import make
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from distsparse import InputError, Lasso, open_dataset
from distsparse.data.budget import Budget
from distsparse.data.svmlight_parser import parse

FINITE = st.floats(-1e300, 1e300)
NUMBERS = st.one_of(
    st.integers(-(10**25), 10**25).map(str),
    st.builds(format, FINITE, st.sampled_from(["", "+g", ".3E", ".16g", ".25g"])),
    st.builds(format, st.floats(-100, 100), st.sampled_from(["", ".6f", ".22f"])),
    st.sampled_from([".5", "5.", "-0", "+.5e+1", "007", "1e-400", "9007199254740993"]),
)


@st.composite
def lines(draw):
    entries = draw(st.dictionaries(st.integers(0, 2**31 - 2), NUMBERS, max_size=5))
    words = [draw(NUMBERS), *draw(st.sampled_from([[], ["qid:7"]]))]
    words += [f"{index}:{entries[index]}" for index in sorted(entries)]
    line = draw(st.sampled_from([" ", "\t", "  "])).join(words)
    return draw(st.sampled_from([line, f" {line} ", f"{line} # 1:2", f"{line}#", "", "# note"]))


@settings(max_examples=300)
@given(st.lists(lines(), max_size=6), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_parser_agrees_with_scikit_learn(rows, ending, is_ended):
    text = (ending.join(rows) + ending * is_ended).encode()
    X, y = load_svmlight_file(io.BytesIO(text), zero_based=True)
    for found, expected in zip(parse(text), (y, X.indptr, X.indices, X.data), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_ranks_and_chunks_see_each_line_once(tmp_path, monkeypatch, ranks):
    monkeypatch.setattr(Budget, "chunk", 300)
    X, y = make(density=0.3)
    for name, rows in (("a", slice(40)), ("c", slice(40, None))):
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / f"{name}.svm"), zero_based=False)
    (tmp_path / "b.svm").touch()
    model = Lasso(0.02, n_workers=ranks).fit(open_dataset(tmp_path))
    assert_optimal(model, X, y, solve(X, y, alpha=0.02)[-1], alpha=0.02)
    np.testing.assert_allclose(model.predict(open_dataset(tmp_path / "*.svm")), model.predict(X))


def test_lines_may_end_in_a_bare_carriage_return():
    assert parse(b"1 1:2 # note\r3 2:4\r").values.tolist() == [2, 4]


def test_base_and_width_are_decided_once_and_kept(tmp_path):
    files = {"a": "1 0:1 2:1\n2 1:1\n", "b": "3 1:2 4:1\n5 2:3\n", "new": "0 2:1\n0 1:1 9:5\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    model = Lasso(0.001, n_workers=2).fit(open_dataset([tmp_path / "a", tmp_path / "b"]))
    assert (model.n_features_in_, model.schema_.index_base) == (5, 0)
    expected = model.coef_[[2, 1]] + model.intercept_
    np.testing.assert_allclose(model.predict(open_dataset(tmp_path / "new")), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2 1:1", "the label must be one finite number"),
        ("nan 1:1", "the label must be one finite number"),
        ("1 1", "expected index:value"),
        ("1 -1:2", "expected index:value"),
        ("1 1:", "the value must be a finite number"),
        ("1 1:1e", "the value must be a finite number"),
        ("1 1:1,5", "the value must be a finite number"),
        ("1 1:1e999", "the value must be a finite number"),
        ("1 2:1 2:1", "indices must ascend"),
        ("1 3000000000:1", "an index may be at most"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, line, message):
    (tmp_path / "data").write_text("1 1:1\n" * 30 + f"\n{line}\n2 2:1\n")
    with pytest.raises(InputError, match=f"data, line 32: {message}"):
        Lasso(n_workers=3).fit(open_dataset(tmp_path / "data"))


def test_a_huge_index_is_refused_before_its_vectors_are_made(tmp_path):
    (tmp_path / "data").write_text("1 1:1\n2 2000000000:1\n3 2:1\n")
    with pytest.raises(InputError, match="2,000,000,000 columns"):
        Lasso().fit(open_dataset(tmp_path / "data"))
