"""Environment variables, read once when fastclust is imported.

OpenMP reads OMP_NUM_THREADS once too. Reading it later would pick up the value of 1 that a local
Dask cluster sets for its workers and leaves behind.
"""

import os

_first_level = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
OMP_NUM_THREADS = int(_first_level) if _first_level.isdecimal() else 0
"""0 if the variable is unset or invalid."""
