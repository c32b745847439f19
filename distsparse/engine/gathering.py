"""From the ranks' solutions to the whole path, in terms of the columns as given, and back."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats, Indices
from distsparse.engine.lifting import Lifting
from distsparse.engine.result import Solution
from distsparse.engine.trail import Trail
from distsparse.matrix.lifted import ONES
from distsparse.matrix.sharded import Axis


def gather(
    solutions: Sequence[Solution | Trail],
    lifting: Lifting,
    shift: Floats,
    features: Axis,
    apart: bool = False,
) -> tuple[sp.csr_array, Floats]:
    """A row of coefficients, output after output, and a row of intercepts for each solution.

    The copies of a column in latent groups are added up, unless they are kept `apart`.
    """
    own, lifts = [], lifting.spread(-shift, 1.0)
    lifting = lifting.apart() if apart else lifting
    for each in solutions:
        outputs, columns = lifting.cells(each.columns)
        real, added = columns != ONES, lifts[each.columns] * each.values
        places = (outputs * lifting.width + columns)[real]
        own.append((places, each.values[real], np.bincount(outputs, added, lifting.outputs)))
    shares = features.comm.allgather(own) if features.split else [own]
    all_places, values, intercepts = zip(
        *(share[at] for at in range(len(own)) for share in shares), strict=True
    )
    starts = np.cumsum([0, *map(len, all_places)])[:: len(shares)]
    entries = np.concatenate(values), np.concatenate(all_places), starts
    coefs = sp.csr_array(entries, (len(own), lifting.outputs * lifting.width))
    coefs.sum_duplicates()
    summed = np.reshape(intercepts, (len(own), len(shares), -1)).sum(axis=1)
    return coefs, summed + np.array([[each.intercept] for each in solutions])


def scatter(
    coefs: sp.csr_array, intercepts: Floats, lifting: Lifting, shift: Floats, features: Axis
) -> Iterator[tuple[Indices, Floats, float]]:
    """This rank's columns, values and intercept for each row that `gather` made with `apart`."""
    shifts, lifting = lifting.spread(shift, 0.0), lifting.apart()
    outputs, columns = lifting.cells(np.arange(shifts.size))
    real, ones = np.flatnonzero(columns != ONES), np.flatnonzero(columns == ONES)
    own = coefs[:, (outputs * lifting.width + columns)[real]].sorted_indices()
    lifts = shifts[real], (np.arange(real.size), outputs[real])
    added = own @ sp.csr_array(lifts, (real.size, lifting.outputs))
    for at, intercept in enumerate(intercepts + features.reduce(added.toarray())):
        span = slice(*own.indptr[at : at + 2])
        yield (
            np.append(real[own.indices[span]], ones),
            np.append(own.data[span], intercept[: ones.size]),
            float(intercept[0]) if lifting.outputs == 1 else 0.0,
        )
