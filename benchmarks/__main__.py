"""`python -m benchmarks [NAME...]` prints Markdown tables. Run it on an idle machine."""

import importlib
import os
import pkgutil
import sys
from pathlib import Path

# Limit recarena and its peers to one thread. This must run before NumPy is imported.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON", "LK"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

PREFIX = "bench_"
modules = pkgutil.iter_modules([str(Path(__file__).parent)])
available = [
    module.name.removeprefix(PREFIX) for module in modules if module.name.startswith(PREFIX)
]
if unknown := set(sys.argv[1:]) - set(available):
    sys.exit(f"unknown benchmark {min(unknown)!r}; choose from {', '.join(available)}")

for name in sys.argv[1:] or available:
    print(f"\n## {name}\n")
    benchmark = importlib.import_module(f"benchmarks.{PREFIX}{name}")
    for index, row in enumerate(benchmark.measure()):
        cells = row.format_cells()
        if index == 0:
            print("|", " | ".join(cells), "|\n|" + "---|" * len(cells))
        print("|", " | ".join(cells.values()), "|", flush=True)
