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
from distsparse.matrix.lifted import LiftedBlock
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


def test_an_unaligned_array_gives_the_same_bits():
    X = np.random.default_rng(0).standard_normal((40, 30))
    unaligned = np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape)
    np.testing.assert_array_equal(block_of(unaligned).matvec(X[0]), block_of(X).matvec(X[0]))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=10)
@given(n=st.sampled_from([1, 5, 700]), count=st.sampled_from([1, 5]), seed=st.integers(0, 99))
def test_a_lifted_block_is_its_kronecker_product(kind, n, count, seed):
    rng = np.random.default_rng(seed)
    X, shift = rng.integers(0, 3, (n, 6)).astype(float), rng.standard_normal(6)
    sources, outputs = rng.integers(-1, 6, 40), rng.integers(0, count, 40)
    base = KINDS[kind](X).shifted(shift)
    block, X = LiftedBlock(base, sources, outputs, count), X - shift
    stacked = np.tile(np.column_stack([X, np.ones(n)])[:, sources], (count, 1))
    lifted = stacked * (np.arange(count).repeat(n)[:, None] == outputs)
    coef, weights, columns = rng.standard_normal(40), rng.random(count * n), rng.permutation(40)[:9]
    scale = rng.uniform(1, 2, 9)
    scaled = lifted[:, columns] / scale
    folded = (weights[:, None] * scaled).reshape(count, n, 9).sum(axis=0)
    across = (folded.T @ folded) * (outputs[columns, None] != outputs[columns])
    for found, expected in [
        (block.matvec(coef), lifted @ coef),
        (block.take(columns).rmatvec(weights), weights @ lifted[:, columns]),
        (block.moments(weights), [weights @ lifted, weights @ lifted**2]),
        (block.gram(weights, columns, 3, scale, np.float64), ((scaled.T * weights) @ scaled)[3:]),
        (block.across_outputs(weights, columns, 3, scale, np.float64), across[3:]),
        (sp.vstack([sp.csr_array(base.rows(band)) for band in base.bands(4000)]).toarray(), X),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-9)
