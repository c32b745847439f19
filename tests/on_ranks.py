"""Run by `mpirun` for the fixture of that name: calls one function and keeps what it returns."""

import pickle
import sys
from pathlib import Path

from mpi4py import MPI

folder, world = Path(sys.argv[1]), MPI.COMM_WORLD
function, arguments = pickle.loads((folder / "call").read_bytes())
(folder / str(world.rank)).write_bytes(pickle.dumps(function(world.rank, world.size, *arguments)))
