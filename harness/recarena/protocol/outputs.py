"""A job's request and its output. Metrics are computed from the output alone."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recarena_adapters import Table


@dataclass(frozen=True)
class JobRequest:
    ratings: bool = False
    k: int = 0  # the length of the lists; 0 for none
    ranks: bool = False
    final: bool = True  # a trial needs neither the lists' scores nor the model's tables


@dataclass(frozen=True)
class Output:
    predictions: np.ndarray | None = None  # per test row; unclipped, NaN if the model cannot score
    items: np.ndarray | None = None  # a top-k list per test user, padded with -1
    scores: np.ndarray | None = None  # aligned with `items`; NaN for fallback items
    ranks: np.ndarray | None = None  # each test row's rank among all candidates, or -1
    tables: dict[str, Table] = field(default_factory=dict)
    epoch: int | None = None  # the checkpoint's epoch; None for a completed fit
    fit_seconds: float = float("nan")
    score_seconds: float = float("nan")
    wall_seconds: float = float("nan")  # what the time limit applies to
    peak_mb: float = float("nan")
    machine: dict[str, str | int] = field(default_factory=dict)  # where the times were measured
    dependencies: dict[str, str] | None = None  # other inputs that the job read; None if unknown

    @property
    def seconds(self) -> float:
        return self.fit_seconds + self.score_seconds


def build_top_k_frame(
    users: pd.Index,
    item_ids: pd.Index,
    lists: np.ndarray,
    scores: np.ndarray,
    names: tuple[str, str] = ("user", "item"),
) -> pd.DataFrame:
    """Convert the top-k lists to a DataFrame with the columns `user, item, rank, score`."""
    user_indices, rank_indices = np.nonzero(lists >= 0)
    columns = {
        names[0]: users.take(user_indices),
        names[1]: item_ids.take(lists[user_indices, rank_indices]),
        "rank": rank_indices + 1,
        "score": scores[user_indices, rank_indices],
    }
    return pd.DataFrame(columns, copy=False)
