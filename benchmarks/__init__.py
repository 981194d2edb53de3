"""Run from the root of the checkout, for example: python -m benchmarks.paper"""

import os

# Every comparison gives each side one thread. These must be set before NumPy loads.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[name] = "1"
