"""What the benchmarks share: data loading, timing, and the rows of their tables."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from recarena.data.loading import load
from recarena.evaluation.evaluator import Evaluator
from recarena.metrics.registry import parse_metric
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.encoded import encode_dataset
from recarena.protocol.filters import Filter
from recarena.protocol.fold import Fold
from recarena.protocol.folds import make_folds
from recarena.protocol.outputs import Output
from recarena.protocol.splitters import Holdout


@dataclass(frozen=True)
class Finding:
    work: str
    measured: str
    target: str = ""
    met: bool | None = None

    def format_cells(self) -> dict[str, str]:
        status = {True: ": met", False: ": **missed**", None: ""}[self.met]
        return {"Work": self.work, "Measured": self.measured, "Target": self.target + status}


def check_speedup(
    work: str, seconds: float, peer: str, peer_seconds: float, target: float = 0, note: str = ""
) -> Finding:
    """Report `peer_seconds / seconds`, which must be at least `target` unless that is 0."""
    speedup = peer_seconds / seconds
    suffix = f"; {note}" if note else ""
    measured = f"{speedup:.1f}x {peer} ({seconds:.3g} s against {peer_seconds:.3g} s{suffix})"
    if not target:
        return Finding(work, measured)
    return Finding(work, measured, f"{target:g}x", speedup >= target)


def check_limit(work: str, value: float, limit: float, unit: str) -> Finding:
    """Report `value`, which must be at most `limit`."""
    separator = "" if unit in "%x" else " "
    return Finding(
        work, f"{value:.3g}{separator}{unit}", f"{limit:g}{separator}{unit}", value <= limit
    )


def time_call[T](action: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """Call `action` `repeats` times. Return the shortest time in seconds, and the last result."""
    shortest = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        value = action()
        shortest = min(shortest, time.perf_counter() - start)
    return shortest, value


def find_user_file(name: str) -> str:
    """Find a file that is not built in, such as Last.fm's play counts (HetRec 2011)."""
    return str(Path(os.environ["RECARENA_DATA"], "user-files", name))


@cache
def load_holdout_fold(dataset: str, fraction: float = 0.1) -> Fold:
    """Split a built-in data set by random holdout, with every row as a positive."""
    protocol = ProtocolConfig(Holdout(share=fraction), Filter(), relevant="all")
    return make_folds(encode_dataset(load(dataset), 0, protocol.filter, protocol.split), protocol)[
        0
    ]


def compute_rmse(fold: Fold, predictions: np.ndarray) -> float:
    """Score raw `predictions` of the test rows. NaN marks a row that the model cannot predict."""
    return Evaluator(fold).score(Output(predictions), [parse_metric("rmse")]).values["rmse"]


def select_test_rows(fold: Fold, mask: np.ndarray) -> Fold:
    """Copy `fold` with only the test rows in `mask`, and with its training data in memory."""
    train_data = fold.train_data()
    return replace(
        fold, test=fold.test.take(mask), pairs=fold.pairs.take(mask), train_data=lambda: train_data
    )
