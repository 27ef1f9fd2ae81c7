"""Detect side-table columns that were computed from the interactions, test rows included.

An item's mean rating or number of sales leaks the test data to the model.
"""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from recarena.data.dataset import Interactions, Kind

# Matched against whole words of a column's name. "rating" is not an aggregate if it holds labels
# such as PG-13.
POPULARITY = re.compile(r"\b(popular(ity)?|best ?sell(ers?|ing)|trending)\b")
AGGREGATE = re.compile(
    r"\b(rat(ings?|ed|ers)|stars?|scores?|vot(es?|ers)|rank(ed|ing)?|ctr|recency|sales|sold"
    r"|(review|view|play|click|like|purchase|order|download|visit|listen|listener|fan|member"
    r"|favou?rite|interaction)(s| ?count))\b|^(count|n|freq|frequency)$"
)
NOT_AGGREGATE = re.compile(r"\b(age|content|maturity|energy|credit) (rating|score)\b")

MIN_IDS = 8
MIN_Z = 4  # the Fisher z above which a correlation is significant
MAX_POPULARITY_R2 = 0.9  # no genuine attribute explains more of the variance in popularity


class LeakDetector:
    """Compares columns with each id's number of rows, total and mean value."""

    def __init__(self, rows: Interactions, role: str, ids: pd.Index) -> None:
        self._rows = rows
        self._ids = ids
        self._codes = rows.users if role == "user" else rows.items

    def is_leaking(self, name: str, kind: Kind, cells: pd.Series) -> bool:
        """Test a column by its name and by its content. `cells` is indexed by text id."""
        if kind not in ("numeric", "categorical"):
            return False
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).lower().strip()
        is_number = kind == "numeric" or cells.dropna().astype(str).str.match(r"\d").mean() > 0.8
        is_aggregate = AGGREGATE.search(words) and not NOT_AGGREGATE.search(words)
        if POPULARITY.search(words) or (is_number and is_aggregate):
            return True
        cells = cells.reindex(self._ids).reset_index(drop=True)
        return any(_is_predictive(cells, kind, *statistic) for statistic in self._statistics)

    @cached_property
    def _statistics(self) -> list[tuple[pd.Series, float]]:
        """Each per-id statistic, with the highest R² that a genuine attribute could reach."""
        rows = self._rows
        codes = self._codes

        def sum_by_id(weights: np.ndarray | None) -> pd.Series:
            return pd.Series(np.bincount(codes, weights, len(self._ids)))

        statistics = [(sum_by_id(None), MAX_POPULARITY_R2)]
        for values in (rows.ratings, rows.counts):
            if values is None:
                continue
            value_counts = sum_by_id(~np.isnan(values))
            values = np.nan_to_num(values)
            sums = sum_by_id(values)
            # A single value gives no estimate of the variance.
            value_counts = value_counts.where(value_counts > 1)
            means = sums / value_counts
            # A genuine attribute cannot explain the sampling noise in an id's mean.
            within_variance = (sum_by_id(values**2) - sums * means).sum() / max(
                (value_counts - 1).sum(), 1
            )
            noise_fraction = within_variance * (1 / value_counts).mean() / max(means.var(), 1e-12)
            statistics += [
                (sums, MAX_POPULARITY_R2),
                (means, 1 - np.clip(noise_fraction, 0.02, 1) / 2),
            ]
        return statistics


def _is_predictive(
    cells: pd.Series, kind: Kind, statistic: pd.Series, max_r_squared: float
) -> bool:
    """Test whether `cells` explain over `max_r_squared` of the variance in `statistic`'s ranks."""
    is_present = cells.notna() & statistic.notna()
    cells = cells[is_present]
    ranks = statistic[is_present].round(9).rank()
    id_count = len(cells)
    level_count = cells.nunique()
    if id_count < MIN_IDS or level_count < 2 or ranks.nunique() < 2:
        return False
    if kind == "numeric":
        rank_ranges = ranks.groupby(cells).agg(["min", "max"]).to_numpy()
        # Rounding a statistic loses variance, but keeps its order.
        is_rounded = level_count > 2 and bool((rank_ranges[1:, 0] >= rank_ranges[:-1, 1]).all())
        r_squared = cells.rank().corr(ranks) ** 2
        degrees_of_freedom = id_count - 3
    else:
        is_rounded = False
        degrees_of_freedom = id_count - level_count - 1
        residuals = ranks - ranks.groupby(cells).transform("mean")
        r_squared = 1 - (residuals**2).sum() / max(degrees_of_freedom + 1, 1) / ranks.var()
    is_significant = (
        degrees_of_freedom > 0 and r_squared > np.tanh(MIN_Z / np.sqrt(degrees_of_freedom)) ** 2
    )
    return bool(is_significant and (r_squared > max_r_squared or is_rounded))
