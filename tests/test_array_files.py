"""NumPy, SciPy, HDF5 and Zarr files."""

import gc
import sys
import time

import h5py
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from problems import make
from test_store import assert_holds

from distsparse import InputError, Lasso, open_dataset

X, Y = make(n=300, p=40)


@pytest.mark.parametrize("order", "CF")
def test_a_folder_of_arrays_stacks_by_rows(tight, tmp_path, order):
    for number, rows in ((2, slice(100)), (10, slice(100, None))):
        np.save(tmp_path / f"part{number}.npy", np.array(X[rows], order=order))
    np.save(tmp_path / "y.npy", Y)
    assert_holds(open_dataset(tmp_path, target=tmp_path / "y.npy"), X, Y)


@pytest.mark.parametrize("name", ["data.h5", "data.zarr"])
def test_chunked_arrays(tight, tmp_path, name):
    if name.endswith("h5"):
        with h5py.File(tmp_path / name, "w") as root:
            root.create_dataset("design", data=X, chunks=(200, 15))
            root["y"] = Y
    else:
        root = zarr.open_group(tmp_path / name, mode="w")
        root.create_array("design", data=X, chunks=(200, 15))
        root.create_array("y", data=Y)
    assert_holds(open_dataset(tmp_path / name, matrix="design", target="y"), X, Y)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        Lasso().fit(open_dataset(tmp_path / name, target="y"))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_y_may_be_passed_beside_the_files(tight, tmp_path, layout):
    sp.save_npz(tmp_path / "X.npz", sp.csr_array(X).asformat(layout))
    dataset = open_dataset(tmp_path / "X.npz")
    model = Lasso(0.05, tol=1e-10, n_workers=3).fit(dataset, Y)
    np.testing.assert_allclose(
        model.predict(dataset), Lasso(0.05, tol=1e-10).fit(X, Y).predict(X), atol=1e-4
    )
    with pytest.raises(InputError, match="no target"):
        model.fit(dataset)


def test_bad_arrays(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    np.save(tmp_path / "vector.npy", Y)
    np.savez(tmp_path / "plain.npz", X=X)
    np.save(tmp_path / "cut.npy", X)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:-8])
    for file in tmp_path.iterdir():
        with pytest.raises(InputError, match=file.name):
            Lasso().fit(open_dataset(file), Y)


@pytest.mark.parametrize("suffix", ["npy", "npz"])
def test_threads_read_headers_while_garbage_is_collected(tmp_path, suffix):
    """Python 3.11's parser, which NumPy uses for them, fails if threads switch within it."""
    X, y = make(n=20, p=5, density=0.5)
    np.save(tmp_path / "y.npy", y)
    np.save(tmp_path / "X.npy", X.toarray())
    sp.save_npz(tmp_path / "X.npz", X)
    data = open_dataset(tmp_path / f"X.{suffix}", target=tmp_path / "y.npy")
    expected, thresholds = Lasso(0.1, n_workers=3).fit(data).coef_, gc.get_threshold()
    gc.callbacks.append(lambda *_: sys._getframe(1).f_code.co_name == "parse" and time.sleep(1e-3))
    gc.set_threshold(1, 10**6)
    try:
        found = [Lasso(0.1, n_workers=3).fit(data).coef_ for _ in range(3)]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
    np.testing.assert_array_equal(found, [expected] * 3)
