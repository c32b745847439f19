"""PLINK sets, against bed-reader."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed, to_bed
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oracles import assert_optimal, solve
from problems import MAIN_METHODS, method
from sklearn.base import clone

from distsparse import InputError, Lasso, LassoCV, SparseGLM, convert, fit_path, load, open_dataset
from distsparse.backends.communicator import Communicator
from distsparse.data.budget import Budget
from distsparse.data.intake import Stash
from distsparse.matrix.assemble import block_of


def draw(n, p, seed=0, missing=0.05):
    rng = np.random.default_rng(seed)
    calls = rng.binomial(2, rng.uniform(0.1, 0.9, p), (n, p)).astype(float)
    calls[(rng.random((n, p)) < missing) & (np.arange(p) % 3 > 0)] = np.nan
    return calls


def write(file, calls, first=0, **properties):
    n, p = calls.shape
    ids = {"iid": [f"s{i}" for i in range(n)], "sid": [f"rs{first + j}" for j in range(p)]}
    to_bed(file, calls.copy(), ids | {"allele_1": ["A"] * p, "allele_2": ["G"] * p} | properties)
    return file


def filled(calls, source=None):
    source = calls if source is None else source
    means = np.nansum(source, axis=0) / np.maximum(1, (~np.isnan(source)).sum(axis=0))
    return np.where(np.isnan(calls), means, calls)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(1, 300),
    st.integers(1, 12),
    st.sampled_from([0.0, 0.1, 1.0]),
    st.data(),
)
def test_kernels_agree_with_bed_reader(tmp_path, n, p, missing, data):
    file = write(tmp_path / "set.bed", draw(n, p, n * p, missing))
    top = data.draw(st.integers(0, n - 1))
    rows = slice(top, data.draw(st.integers(top + 1, n)))
    [(_, tile)] = open_dataset(file).read(Communicator(), Stash(Budget(1e9, 1))).shared
    rng = np.random.default_rng(n)
    shift, coef = rng.standard_normal((2, p))
    X, block = (
        filled(open_bed(file).read(dtype=float))[rows] - shift,
        block_of(tile[rows].load()).shifted(shift),
    )
    weights, vectors = (
        rng.random(len(X)),
        rng.standard_normal((data.draw(st.sampled_from([1, 3, 19])), len(X))),
    )
    for found, expected in [
        (block.matvec(coef), X @ coef),
        (block.rmatmat(vectors), vectors @ X),
        (block.moments(weights), [weights @ X, weights @ X**2]),
        (block.gram(weights, np.arange(p), 0, np.ones(p), float), (X.T * weights) @ X),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-10)


CALLS = draw(150, 900)
RNG = np.random.default_rng(1)
TABLE = pd.DataFrame(
    {
        "IID": [f"s{i}" for i in range(150)],
        "age": RNG.normal(50, 9, 150),
        "sex": RNG.choice(["f", "m"], 150),
    }
)
TABLE["height"] = (
    filled(CALLS)[:, [1, 500, 800]].sum(axis=1) + 0.1 * TABLE.age + RNG.standard_normal(150)
)
KEPT = np.arange(150) % 10 > 1


@pytest.fixture
def study(tmp_path):
    """Two chromosomes; a shuffled table that lacks some samples and some phenotypes."""
    (tmp_path / "sets").mkdir()
    write(tmp_path / "sets/chr2.bed", CALLS[:, :400])
    write(tmp_path / "sets/chr10.bed", CALLS[:, 400:], 400)
    table = TABLE.assign(height=TABLE.height.where(KEPT))[TABLE.index % 10 > 0]
    table.sample(frac=1, random_state=0).to_csv(
        tmp_path / "table.txt", sep=" ", index=False, na_rep="NA"
    )
    return open_dataset(
        tmp_path / "sets",
        phenotypes=tmp_path / "table.txt",
        target="height",
        covariates=["age", "sex"],
    )


def design(calls=CALLS):
    return np.column_stack(
        [TABLE.age, TABLE.sex == "f", TABLE.sex == "m", filled(calls, CALLS[KEPT])]
    )


def fitted(data, **options):
    with pytest.warns(UserWarning, match="30 samples have no phenotype"):
        return Lasso(0.1, **options).fit(data)


@pytest.mark.parametrize("room", [5_000, 30_000, 1e9])
@pytest.mark.parametrize("name", MAIN_METHODS)
def test_samples_join_by_id_and_covariates_are_free(tight, study, name, room):
    tight(room)
    X, y, settings = (
        design()[KEPT],
        TABLE.height[KEPT].to_numpy(),
        {"alpha": 0.1, "penalty_factor": np.arange(903) > 2},
    )
    model = fitted(study, n_workers=3, **method(name))
    assert_optimal(model, X, y, solve(X, y, **settings)[-1], **settings)
    assert model.feature_names_in_[[0, 2, 3, 902]].tolist() == ["age", "sex=m", "rs0", "rs899"]


@pytest.mark.parametrize("through_stores", [False, True])
def test_scoring_matches_variants_by_id_and_allele(study, tmp_path, through_stores):
    fitted(convert(study, tmp_path / "store", n_workers=2) if through_stores else study).save(
        tmp_path / "model"
    )
    model, calls, order = load(tmp_path / "model"), draw(150, 900, seed=5), RNG.permutation(900)
    swapped = order % 2 == 1
    alleles = {"allele_1": np.where(swapped, "G", "A"), "allele_2": np.where(swapped, "A", "G")}
    write(
        tmp_path / "new.bed",
        np.where(swapped, 2 - calls[:, order], calls[:, order]),
        sid=[f"rs{j}" for j in order],
        **alleles,
    )
    TABLE[::-1].to_csv(tmp_path / "new.csv", index=False)
    new = open_dataset(tmp_path / "new", phenotypes=tmp_path / "new.csv")
    if through_stores:
        new = convert(
            open_dataset(
                tmp_path / "new", phenotypes=tmp_path / "new.csv", covariates=["sex", "age"]
            ),
            tmp_path / "other",
        )
    np.testing.assert_allclose(
        model.set_params(n_workers=2).predict(new), design(calls) @ model.coef_ + model.intercept_
    )

    write(tmp_path / "new.bed", calls[:, 2:], 2)
    with pytest.raises(InputError, match="variant rs1 with alleles A/G is not in the data"):
        model.predict(open_dataset(tmp_path / "new", phenotypes=tmp_path / "new.csv"))
    model.export(tmp_path / "score", "plink")
    score = pd.read_csv(tmp_path / "score", sep="\t", converters={"BETA": float})
    assert score.to_numpy().tolist() == [
        [f"rs{j}", "A", w] for j, w in enumerate(model.coef_[3:]) if w
    ]


def test_cases_and_controls_in_the_fam_file(tmp_path):
    status = np.where(KEPT, 1 + (TABLE.height > TABLE.height.median()), RNG.choice([0, -9], 150))
    write(tmp_path / "set.bed", CALLS, pheno=status.astype(str))
    model = SparseGLM(0.05, loss="logistic", tol=1e-10)
    with pytest.warns(UserWarning, match="30 samples"):
        coef = model.fit(open_dataset(tmp_path / "set.bed")).coef_
    assert model.classes_.tolist() == [1, 2]
    np.testing.assert_allclose(coef, model.fit(filled(CALLS[KEPT]), status[KEPT]).coef_, atol=1e-4)


def test_marks_and_words_in_the_table(tmp_path):
    write(tmp_path / "set.bed", CALLS, sid=["."] * 900)
    is_case, age = TABLE.height > TABLE.height.median(), TABLE.age.where(TABLE.index != 5)
    table = TABLE.assign(
        age=age.fillna(-9),
        code=KEPT * (1 + is_case),
        word=np.where(KEPT, np.where(is_case, "case", "control"), ""),
    )
    table.to_csv(tmp_path / "table.csv", index=False)
    X = np.column_stack([age.fillna(age[KEPT].mean())[KEPT], filled(CALLS[KEPT])])
    model = SparseGLM(0.05, loss="logistic", tol=1e-10)
    expected = clone(model).set_params(penalty_factor=np.arange(901) > 0).fit(X, is_case[KEPT])
    for target in ("code", "word"):
        with pytest.warns(UserWarning, match="30 samples"):
            model.fit(
                open_dataset(
                    sorted(tmp_path.glob("set.*")),
                    phenotypes=tmp_path / "table.csv",
                    target=target,
                    covariates="age",
                )
            )
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    with pytest.raises(InputError, match="'.' is not unique"):
        model.export(tmp_path / "score", "plink")


def test_a_validation_set(tmp_path):
    y, calls = TABLE.height.to_numpy(), filled(CALLS).round()
    for name, rows in (("train", slice(101)), ("test", slice(101, None))):
        write(tmp_path / f"{name}.bed", calls[rows], pheno=y[rows].astype(str))
    model = LassoCV(alphas=8, min_ratio=0.1, tol=1e-10, shard_by="features")
    wanted = model.fit(calls[:101], y[:101], validation=(calls[101:], y[101:])).mse_path_
    model.fit(open_dataset(tmp_path / "train"), validation=open_dataset(tmp_path / "test"))
    np.testing.assert_allclose(model.mse_path_, wanted, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("sets/chr2.bed", lambda data: data[:-1], "chr2.bed has 15,202 bytes, but .* need 15,203"),
        ("sets/chr2.bed", lambda data: b"abc" + data[3:], "chr2.bed is not a PLINK .bed"),
        (
            "sets/chr10.fam",
            lambda data: data.replace(b"s7 ", b"t7 "),
            "chr10.fam lists other samples",
        ),
        ("sets/chr10.bim", lambda data: data + b"1 rs\n", "chr10.bim, line 501: expected 6"),
        ("table.txt", lambda data: data.replace(b"s7 ", b"s8 "), "sample ID s8 is not unique"),
        ("table.txt", lambda data: data.replace(b"\ns", b"\nt"), "none of the .fam file's IDs"),
    ],
)
def test_bad_sets(study, tmp_path, name, change, message):
    (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        Lasso(n_workers=2).fit(study)


def test_mice_match_the_dense_fit(public_data):
    bed = open_bed(public_data / "plink/mice.bed")
    X, y = bed.read(dtype="float32"), bed.pheno.astype(float)
    packed, dense = (
        fit_path(Lasso(), *data, alphas=10, min_ratio=0.1)
        for data in ((open_dataset(public_data / "plink/mice"),), (X, y))
    )
    np.testing.assert_allclose(packed.alphas, dense.alphas)
    np.testing.assert_allclose(packed.objectives, dense.objectives, rtol=1e-6)
