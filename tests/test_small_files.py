"""More ranks than rows, columns or files."""

import numpy as np
import pandas as pd
import pytest
from problems import make
from sklearn.datasets import dump_svmlight_file
from test_plink import draw, filled, write

from distsparse import ElasticNetCV, convert, open_dataset


def dataset_of(kind, folder, X, y):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    if kind == "svmlight":
        dump_svmlight_file(X, y, str(folder / "data"))
        return open_dataset(folder / "data")
    if kind == "plink":
        return open_dataset(write(folder / "data.bed", X, pheno=y.astype(str)))
    if kind == "npy":
        np.save(folder / "data.npy", X)
        np.save(folder / "y.npy", y)
        return open_dataset(folder / "data.npy", target=folder / "y.npy")
    getattr(frame, f"to_{kind}")(folder / f"data.{kind}")
    return open_dataset(folder / f"data.{kind}", target="y")


@pytest.mark.parametrize("layout", ["samples", "features"])
@pytest.mark.parametrize("kind", ["svmlight", "csv", "parquet", "npy", "plink"])
def test_most_ranks_are_empty(tight, tmp_path, kind, layout):
    X, y = filled(draw(6, 2, seed=2, missing=0.0)), make(n=6)[1]
    model = ElasticNetCV(alphas=[0.3, 0.02], cv=2, tol=1e-10)
    errors, predictions = model.fit(X, y).mse_path_, model.predict(X)
    tight(0)
    dataset = dataset_of(kind, tmp_path, X, y)
    for source in (dataset, convert(dataset, tmp_path / "store", n_workers=7)):
        model.set_params(n_workers=7, shard_by=layout).fit(source)
        np.testing.assert_allclose(model.mse_path_, errors, rtol=1e-3)
        np.testing.assert_allclose(model.predict(source), predictions, atol=1e-4)
