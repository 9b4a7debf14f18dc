"""The tests run in a process per core, so each keeps its BLAS to one thread."""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # Read when NumPy is first imported
