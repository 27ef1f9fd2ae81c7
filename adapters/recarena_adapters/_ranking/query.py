"""The queries that a fitted model answers, in evaluation and in serving alike.

Ids are the data set's codes. A query is a batch, with one list or prediction for each id.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recarena_adapters._ranking.train_data import SeenItems, TrainData
from recarena_adapters.data import Context, Pairs


@dataclass(frozen=True)
class Histories:
    """Users' rows, with their times, events and counts, that the model was not fitted on.

    `role` says what the model does with them:

    - "new_users": it folds them in, and the query's ids are their user codes.
    - "newer_input": they replace trained users' rows as its input.
    - "seen_only": they replace trained users' rows only as the items that lists exclude.
    """

    rows: TrainData
    role: Literal["new_users", "newer_input", "seen_only"] = "new_users"
    count_unit: float | None = None  # the count with weight 1, if not that of the training rows


@dataclass(frozen=True)
class MemberLists:
    """The top-k lists of a pipeline's candidate models, as arrays of members x users x k."""

    names: tuple[str, ...]
    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True)
class Query:
    """A request for the top `k` items of each of `ids`."""

    ids: np.ndarray
    k: int
    subject: Literal["users", "items"] = "users"  # "items" asks for similar items
    histories: Histories | None = None
    context: Context | None = None  # one row, which all the lists share
    seen_items: SeenItems = "targets"
    # Further items to leave out, by index in `ids`. Not with `candidates` or `targets`.
    excluded: Pairs | None = None
    allowed: np.ndarray | None = None  # a mask of items that replaces the catalogue
    candidates: Pairs | None = None  # each user's only items; sorted, as `ids` must then be
    targets: Pairs | None = None  # sorted pairs whose ranks in the full order are needed
    member_lists: MemberLists | None = None  # the input of a reranker


@dataclass(frozen=True)
class TopK:
    """A list for each id of a query. A short list ends in -1; the fallback's items score NaN."""

    items: np.ndarray
    scores: np.ndarray
    ranks: np.ndarray | None = None  # of each target, from 0; -1 if no list may hold it


@dataclass(frozen=True)
class PairQuery:
    """A request for the rating, or the click probability, of each of `pairs`."""

    pairs: Pairs
    histories: Histories | None = None
