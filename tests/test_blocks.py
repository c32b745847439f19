"""One contract for every kind of block."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import uneven

from distsparse.backends.communicator import Communicator
from distsparse.data.disk import DiskFile
from distsparse.data.tile_file import StoredTile, write_tile
from distsparse.matrix.assemble import Tile, assemble, block_of
from distsparse.matrix.lazy import LazyTile
from distsparse.matrix.streamed import Meter, StreamedBlock


def tiled(X):
    tiles = [
        Tile((rows.start, columns.start), np.array(X[rows, columns], order="CF"[rows.start % 2]))
        for rows in uneven(X.shape[0], 3)
        for columns in uneven(X.shape[1], 2)
        if X[rows, columns].size
    ]
    return assemble(tiles, X.shape, sparse=False)


def streamed(X, sparse):
    file, tiles = DiskFile.scratch(), []
    for rows in uneven(X.shape[0], 3):
        for columns in uneven(X.shape[1], 2 + rows.start % 2):
            if (part := X[rows, columns]).size:
                corner = rows.start, columns.start
                record = write_tile(file, corner, sp.csc_array(part) if sparse else part)
                tiles.append(Tile(corner, LazyTile.of(StoredTile(file, record))))
    return StreamedBlock(tiles, X.shape, sparse, 50_000, Meter(Communicator()))


KINDS = {
    "rows": lambda X: block_of(X.copy()),
    "columns": lambda X: block_of(np.asfortranarray(X)),
    "float32": lambda X: block_of(np.asfortranarray(X, np.float32)),
    "sparse": lambda X: block_of(sp.csr_array(X)),
    "tiled": tiled,
    "streamed": lambda X: streamed(X, sparse=False),
    "streamed-sparse": lambda X: streamed(X, sparse=True),
    "loaded-sparse": lambda X: streamed(X, sparse=True).load(),
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(
    n=st.sampled_from([0, 1, 2, 5, 33, 1030]),
    p=st.sampled_from([0, 1, 3, 18, 300]),
    vectors=st.integers(1, 11),
    shifted=st.booleans(),
)
def test_products_match_numpy(kind, n, p, vectors, shifted):
    rng = np.random.default_rng([n, p, vectors])
    X = rng.integers(0, 3, (n, p)).astype(float)
    block = KINDS[kind](X)
    if shifted:
        shift = rng.standard_normal(p) * (rng.random(p) < 0.5)
        block, X = block.shifted(shift), X - shift
    coef, slopes, weights = rng.standard_normal(p), rng.standard_normal((vectors, n)), rng.random(n)
    columns = rng.permutation(p)[: (p + 1) // 2]
    scale, first = rng.uniform(1, 2, columns.size), columns.size // 3
    scaled = X[:, columns] / scale

    def close(found, expected):
        np.testing.assert_allclose(found, expected, atol=1e-9, strict=True)

    assert block.shape == X.shape
    close(block.matvec(coef), X @ coef)
    close(block.rmatmat(slopes), slopes @ X)
    close(block.rmatmat(np.asfortranarray(slopes)), slopes @ X)
    close(block.moments(weights), np.array([weights @ X, weights @ X**2]))
    close(block.moments(0.5), 0.5 * np.array([X.sum(axis=0), (X**2).sum(axis=0)]))
    close(
        block.gram(weights, columns, first, scale, np.float64),
        ((scaled.T * weights) @ scaled)[first:],
    )
    close(block.take(columns).rmatvec(weights), weights @ X[:, columns])
    close(block.take(columns).matvec(coef[columns]), X[:, columns] @ coef[columns])
    assert (block.row_counts() >= np.count_nonzero(X, axis=1)).all()
