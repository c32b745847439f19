"""Structured penalties and several outputs on real MPI ranks and Dask workers."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from mpi_programs import STRUCTURED, structured, structured_model, unlike_structured
from problems import METHODS
from structured import data
from structured_oracles import assert_certified, solve


def check(case, model):
    X, y = data(*case[:2])
    assert_certified(model, X, y, solve(model, X, y)[0])


@pytest.mark.parametrize(("program", "processes"), [(structured, 3), (unlike_structured, 2)])
def test_on_mpi(mpirun, program, processes):
    first, *others = mpirun(processes, program)
    for case, model in first.items():
        check(case, model)
        for theirs in others:
            np.testing.assert_array_equal(theirs[case].coef_, model.coef_)


@pytest.mark.parametrize("case", STRUCTURED, ids="-".join)
def test_on_dask(client, case):
    X, y = data(*case[:2])
    chunks = (30, -1) if METHODS[case[2]][1] == "samples" else (-1, 5)
    lazy = da.from_array(X, chunks)
    model = structured_model(*case).fit(lazy, da.from_array(y, 40))
    check(case, model)
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=2)
    for method in ("predict", "predict_proba"):
        if predict := getattr(model, method, None):
            np.testing.assert_allclose(predict(lazy).compute(), predict(X), strict=True)
            np.testing.assert_allclose(predict(frame).compute().to_numpy(), predict(X), strict=True)
