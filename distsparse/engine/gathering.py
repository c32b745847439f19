"""From the ranks' solutions to the whole path, in terms of the columns as they were given."""

import numpy as np
import scipy.sparse as sp

from distsparse.arrays import Floats
from distsparse.engine.lifting import Lifting
from distsparse.engine.result import Solution
from distsparse.matrix.lifted import ONES
from distsparse.matrix.sharded import Axis


def gather(
    solutions: list[Solution], lifting: Lifting, shift: Floats, features: Axis
) -> tuple[sp.csr_array, Floats]:
    """A row of coefficients, output after output, and a row of intercepts for each solution."""
    own, lifts = [], lifting.spread(-shift, 1.0)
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
