"""The default splits, which `compare` tries in order, as does `run` on an unrated log."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recarena.data.dataset import Dataset
from recarena.errors import InputError
from recarena_adapters.arrays import encode_pair_keys
from recarena_adapters.data import DAY

MIN_USERS = 5
FEW_USERS = 50
WINDOWS = 4


class SplitOption(NamedTuple):
    split: dict[str, Any]  # as in an experiment file
    min_evaluated_users: int = MIN_USERS  # with fewer, the next option is tried
    min_user: int = 1  # for `filter`


def iter_split_options(dataset: Dataset) -> Iterator[SplitOption]:
    """Yield the splits that suit the data, the most realistic first."""
    times = dataset.rows.times
    if dataset.rows.context is not None:  # a new user's rows can be predicted too
        if times is not None:
            yield SplitOption({"method": "temporal"})
        yield SplitOption({"method": "holdout"})
        return
    if times is not None:
        # New users would get the same popular items from every model, diluting the differences.
        for days in _list_window_lengths(times) if is_shop_log(dataset) else ():
            split = {"method": "temporal", "windows": WINDOWS, "days": days}
            yield SplitOption(split, FEW_USERS, min_user=2)
        yield SplitOption({"method": "temporal"}, min_user=2)
    yield SplitOption({"method": "user_holdout"})


def try_split_options[T](
    dataset: Dataset, split: Callable[[SplitOption], T], count_users: Callable[[T], int]
) -> T:
    """Return `split(option)` for the first option that evaluates enough users, or the last."""
    *options, last = iter_split_options(dataset)
    errors = []
    for option in (*options, last):
        try:
            result = split(option)
            if option is last or count_users(result) >= option.min_evaluated_users:
                return result
        except InputError as error:
            errors.append(error)
    raise errors[0]


def is_timed_log(dataset: Dataset) -> bool:
    """Whether the rows have times and no ratings. Labels are not ratings."""
    return dataset.rows.times is not None and (dataset.clicks or not dataset.rows.rated.any())


def is_shop_log(dataset: Dataset) -> bool:
    """Whether the rows are unrated events that have types, or repeat a pair at another time."""
    rows = dataset.rows
    if rows.times is None or rows.rated.any():
        return False
    if rows.targets is not None:
        return True
    pair_indices, pairs = pd.factorize(encode_pair_keys(rows.users, rows.items))
    pair_times = np.empty(len(pairs))
    pair_times[pair_indices] = rows.times
    return bool((pair_times[pair_indices] != rows.times).any())


def _list_window_lengths(times: np.ndarray) -> list[int]:
    """List the window lengths, in days, that leave a history twice as long as all the windows."""
    longest = np.ptp(times) / DAY / (3 * WINDOWS)
    if longest < 7:
        return [1] if longest >= 1 else []
    return [days for days in (7, 28) if days <= longest]
