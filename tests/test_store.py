"""Writing stores, and what happens when they are damaged."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import dense
from problems import make
from sklearn.datasets import dump_svmlight_file
from test_streaming import stored

from distsparse import InputError, Lasso, convert, generate, open_dataset

FIXTURES = Path(__file__).parent / "fixtures"


def assert_holds(store, X, y):
    model, expected = (Lasso(1e-3, tol=1e-12).fit(*data) for data in ((store,), (X, y)))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict(store), model.predict(X))


@pytest.mark.parametrize("ranks", [1, 2, 5])
@pytest.mark.parametrize("shape", [(700, 30), (40, 12), (3, 2)])
@pytest.mark.parametrize("form", ["rows", "columns", "csr", "csc", "coo", "svmlight"])
def test_conversion_keeps_every_entry(tight, tmp_path, form, shape, ranks):
    X, y = make(n=shape[0], p=shape[1], density=0.7)
    if form == "svmlight":
        dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
        store = convert(open_dataset(tmp_path / "data"), tmp_path / "store", n_workers=ranks)
    else:
        X = {"rows": dense(X), "columns": np.asfortranarray(dense(X))}.get(form, X)
        store = stored(tmp_path, X.asformat(form) if sp.issparse(X) else X, y, n_workers=ranks)
    assert_holds(store, X, y)


@pytest.mark.parametrize("density", [1.0, 0.5])
def test_any_altered_byte_is_noticed(tmp_path, density):
    store = stored(tmp_path, *make(n=6, p=3, density=density))
    part = store.files[0] / "part-00000.bin"
    whole = part.read_bytes()
    for at in range(len(whole)):
        part.write_bytes(whole[:at] + bytes([whole[at] ^ 0x80]) + whole[at + 1 :])
        with pytest.raises(InputError, match=f"{part} is damaged"):
            Lasso().fit(store)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("part-00000.bin", lambda data: data[:-1], "part-00000.bin has .* bytes, but"),
        ("part-00000.bin", None, "part-00000.bin does not exist"),
        ("manifest.json", lambda data: data[:-9], "manifest.json is damaged"),
        ("manifest.json", lambda data: data.replace(b"101", b"100"), "manifest.json is damaged"),
        ("manifest.json", lambda data: data.replace(b'n": 1', b'n": 9'), "version 9.*upgrade"),
        ("manifest.json", None, "store is a store without its manifest"),
    ],
)
def test_a_damaged_store_names_its_file(tmp_path, name, change, message):
    file = stored(tmp_path, *make()).files[0] / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(InputError, match=message):
        Lasso().fit(open_dataset(tmp_path / "store"))


def test_nothing_is_replaced_unasked(tmp_path):
    generate(tmp_path / "store", 40, 20, nonzeros=2)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "manifest.json").write_text("{}")
    (tmp_path / "file").write_text("1 1:1\n1 oops\n")
    shutil.copytree(tmp_path / "store", tmp_path / "shared")
    (tmp_path / "shared" / "notes.txt").write_text("mine")
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    with pytest.raises(InputError, match="store exists: give overwrite"):
        generate(tmp_path / "store", 50, 20, nonzeros=2)
    for name in ("folder", "file", "shared"):
        with pytest.raises(InputError, match="it is not replaced"):
            generate(tmp_path / name, 50, 20, nonzeros=2, overwrite=True)
    with pytest.raises(InputError, match="line 2"):
        convert(open_dataset(tmp_path / "file"), tmp_path / "store", overwrite=True)
    assert before == {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}


FULL_DISK = """
import resource, signal, sys
from distsparse import Lasso, generate, open_dataset
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
if sys.argv[1].endswith("store"):
    generate(sys.argv[1], 400, 400, overwrite=True)
Lasso(memory="3MB").fit(open_dataset(sys.argv[1]), range(1000))
"""


def test_a_full_disk_names_the_file_and_leaves_the_old_store(python, tmp_path):
    old = generate(tmp_path / "store", 40, 20, nonzeros=2)
    assert "part-00000.bin" in python("-c", FULL_DISK, tmp_path / "store").stderr.splitlines()[-1]
    assert [file.name for file in tmp_path.iterdir()] == ["store"]
    assert Lasso().fit(old).n_features_in_ == 20
    np.save(tmp_path / "X.npy", np.ones((1000, 400)))
    message = python("-c", FULL_DISK, tmp_path / "X.npy", TMPDIR=str(tmp_path)).stderr
    assert f"a scratch file in {tmp_path}" in message.splitlines()[-1]


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_format_version_1_opens(kind):
    folder = FIXTURES / f"store-v1-{kind}"
    assert json.loads((folder / "manifest.json").read_text())["version"] == 1
    assert_holds(open_dataset(folder), *make(n=12, p=3, density=1.0 if kind == "dense" else 0.6))
