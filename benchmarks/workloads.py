"""The benchmark problems, in NumPy and SciPy alone so that the peers can load them too."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, ndtri

CORRELATION = 0.7
WORDS_PER_ROW = 100
GROUP, TASKS, GAMMA = 10, 20, 3.0
LINKED = 20  # variants in a correlated block


@dataclass(frozen=True)
class Workload:
    n: int
    p: int
    nonzeros: int
    loss: str
    alphas: int
    min_ratio: float
    text: bool = False
    penalty: str = "l1"
    peers: tuple[str, ...] = ("adelie", "scikit-learn")

    def scaled(self, scale: float) -> "Workload":
        return replace(self, n=round(self.n * scale), p=GROUP * round(self.p * scale / GROUP))


WORKLOADS = {
    "tall": Workload(200_000, 500, 50, "squared", 100, 0.001),
    "wide": Workload(2_000, 50_000, 100, "squared", 100, 0.01),
    "tall-logit": Workload(200_000, 200, 40, "logistic", 1, 0.01),
    "wide-logit": Workload(2_000, 50_000, 100, "logistic", 100, 0.05),
    "text": Workload(200_000, 1_000_000, 5_000, "squared", 1, 0.005, text=True),
    "text-logit": Workload(200_000, 1_000_000, 5_000, "logistic", 1, 0.005, text=True),
    "genotypes": Workload(20_000, 50_000, 500, "squared", 100, 0.02, peers=("adelie",)),
    "groups": Workload(2_000, 50_000, 100, "squared", 100, 0.05, False, "group", ("adelie",)),
    "multi-task": Workload(
        1_000, 10_000, 50, "squared", 20, 0.05, False, "multi-task", ("scikit-learn", "skglm")
    ),
    "mcp": Workload(2_000, 20_000, 100, "squared", 20, 0.05, False, "mcp", ("skglm",)),
    "graph": Workload(100_000, 500, 50, "logistic", 1, 0.01, False, "fused", ("SCS", "Clarabel")),
}


def _gaussian(rng, n, p):
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = CORRELATION * columns[j - 1] + np.sqrt(1 - CORRELATION**2) * columns[j]
    return columns.T


def _words(rng, p, count):
    return (p ** rng.random(count)).astype(np.int32)


def tf_idf(counts):
    """Smoothed inverse document frequencies, then rows of unit norm."""
    X = sp.csr_matrix(counts, dtype=float)
    documents = np.bincount(X.indices, minlength=X.shape[1])
    X.data *= (1 + np.log((1 + X.shape[0]) / (1 + documents)))[X.indices]
    norms = np.sqrt(np.asarray(X.multiply(X).sum(axis=1)).ravel())
    X.data /= np.repeat(norms, np.diff(X.indptr))
    return X


def _text(rng, n, p):
    rows = np.repeat(np.arange(n, dtype=np.int32), WORDS_PER_ROW)
    counts = sp.coo_matrix((np.ones(rows.size), (rows, _words(rng, p, rows.size))), (n, p))
    return tf_idf(counts).tocsc()


def generate(workload, seed):
    """X by column, y, and the alphas."""
    rng, n, p = np.random.default_rng(seed), workload.n, workload.p
    X = _text(rng, n, p) if workload.text else _gaussian(rng, n, p)
    k = min(workload.nonzeros, p)
    tasks = (TASKS,) if workload.penalty == "multi-task" else ()
    truth, values = np.zeros((p, *tasks)), rng.standard_normal((k, *tasks))
    truth[_words(rng, p, k) if workload.text else rng.choice(p, k, False)] = values
    z = X @ truth
    z = (z - z.mean()) / z.std()
    if workload.loss == "squared":
        y = z + rng.standard_normal(z.shape) / np.sqrt(3)
    else:
        y = (rng.random(n) < expit(3 * z)).astype(float)
    return X, y, _alphas(X, y, workload)


def _alphas(X, y, workload):
    strips = (X[:, left : left + 1000] for left in range(0, workload.p, 1000))
    pulls = np.concatenate([strip.T @ (y - y.mean(axis=0)) for strip in strips]) / workload.n
    size = GROUP if workload.penalty == "group" else 1
    alpha_max = np.linalg.norm(pulls.reshape(workload.p // size, -1), axis=1).max() / size**0.5
    return alpha_max * np.geomspace(workload.min_ratio, 1, workload.alphas)[::-1]


def edges(p):
    """Each column with its two next neighbours and with a distant one."""
    return np.array([(j, (j + step) % p) for step in (1, 2, p // 3 + 1) for j in range(p)])


def write_genotypes(prefix, workload, seed):
    """A PLINK set with the phenotype in its .fam file. Each haplotype is a thresholded Gaussian."""
    rng, n, p = np.random.default_rng(seed), workload.n, workload.p
    truth, z = np.zeros(p), np.zeros(n)
    truth[rng.choice(p, workload.nonzeros, False)] = rng.standard_normal(workload.nonzeros)
    with Path(f"{prefix}.bed").open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        for left in range(0, p, LINKED):
            count = min(LINKED, p - left)
            latent = rng.standard_normal((count, 2, n), np.float32)
            for j in range(1, count):
                latent[j] = CORRELATION * latent[j - 1] + (1 - CORRELATION**2) ** 0.5 * latent[j]
            carries = latent < ndtri(rng.uniform(0.05, 0.5, (count, 1, 1))).astype(np.float32)
            calls = carries.sum(axis=1, dtype=np.uint8)
            z += truth[left : left + count] @ calls
            bits = np.stack([calls == 0, calls < 2], axis=2).reshape(count, -1)
            file.write(np.packbits(bits, axis=1, bitorder="little").tobytes())
    y = (z - z.mean()) / z.std() + rng.standard_normal(n) / np.sqrt(3)
    Path(f"{prefix}.bim").write_text("".join(f"1 v{j} 0 {j + 1} A G\n" for j in range(p)))
    Path(f"{prefix}.fam").write_text("".join(f"s{i} s{i} 0 0 0 {v}\n" for i, v in enumerate(y)))


def save_genotypes(folder, workload, seed):
    """As a PLINK set, and unpacked to a byte a call."""
    write_genotypes(prefix := Path(folder) / "calls", workload, seed)
    lines = np.fromfile(f"{prefix}.bed", np.uint8, offset=3).reshape(workload.p, -1)
    dosages = np.array([2, 0, 1, 0], np.int8)[(np.arange(256)[:, None] >> np.arange(0, 8, 2)) & 3]
    X = np.array([dosages[line].ravel()[: workload.n] for line in lines]).T
    y = np.loadtxt(f"{prefix}.fam", usecols=5)
    save(folder, X, y, _alphas(X, y, workload))


def save(folder, X, y, alphas):
    np.savez(Path(folder) / "targets.npz", y=y, alphas=alphas)
    if sp.issparse(X):
        sp.save_npz(Path(folder) / "X.npz", X, compressed=False)
    else:
        np.save(Path(folder) / "X.npy", X)


def load(folder):
    targets, sparse = np.load(Path(folder) / "targets.npz"), Path(folder) / "X.npz"
    X = sp.load_npz(sparse) if sparse.exists() else np.load(Path(folder) / "X.npy")
    return X, targets["y"], targets["alphas"]


def _penalty(name, alpha, coef):
    sizes = np.abs(coef)
    if name == "group":
        return alpha * GROUP**0.5 * np.linalg.norm(coef.reshape(-1, GROUP), axis=1).sum()
    if name == "multi-task":
        return alpha * np.linalg.norm(coef, axis=1).sum()
    if name == "mcp":
        sizes = np.minimum(sizes, GAMMA * alpha)
        return (alpha * sizes - sizes**2 / (2 * GAMMA)).sum()
    if name == "fused":
        return alpha * (sizes.sum() + np.abs(np.diff(coef[edges(coef.size), 0])).sum()) / 2
    return alpha * sizes.sum()


def objectives(X, y, workload, alphas, coefs, intercepts):
    """Computed here, so that no solver reports on itself."""
    values, y = [], y.reshape(len(y), -1)
    for alpha, row, intercept in zip(alphas, sp.csr_matrix(coefs), intercepts, strict=True):
        coef = row.toarray().reshape(-1, X.shape[1]).T
        used = np.flatnonzero(coef.any(axis=1))
        parts = (used[first : first + 200] for first in range(0, used.size, 200))
        z = sum(X[:, part] @ coef[part] for part in parts) + intercept
        losses = (y - z) ** 2 / 2 if workload.loss == "squared" else np.logaddexp(0, z) - y * z
        values.append(losses.sum() / len(y) + _penalty(workload.penalty, alpha, coef))
    return values
