"""The contract of a pipeline's second stage, which reorders the lists of other models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recarena_adapters._ranking.query import MemberLists
from recarena_adapters._ranking.train_data import TrainData
from recarena_adapters.base import Adapter, Unsuited
from recarena_adapters.data import Pairs, Train


@dataclass(frozen=True)
class RerankerExample:
    """The members' lists on one inner fold, with the positives that were held out from them."""

    lists: MemberLists
    train_data: TrainData  # the members' training rows
    histories: TrainData | None  # the rows that they folded in, if the fold's users were new
    positives: Pairs


class Reranker(Adapter):
    """A model that scores the candidates of its `members`, which the harness fits as other jobs.

    A subclass declares the parameters `members` and `candidates`, the number of items that it
    takes from each member's list.
    """

    @property
    def scores_cold(self) -> bool:
        return True

    def fit(self, train: Train) -> None:
        raise Unsuited("a reranker must be fitted with its `members`, by a run or `recarena.model`")

    def fit_examples(self, train: Train, examples: Sequence[RerankerExample]) -> None:
        """Learn to rerank from `examples`, whose ids are the data set's."""
        raise NotImplementedError

    def score_lists(self, lists: MemberLists, users: np.ndarray) -> Any:
        """Score the candidates in `lists`, as a sparse matrix of `users` x items."""
        raise NotImplementedError


def encode_list_items(lists: MemberLists, item_index: np.ndarray) -> MemberLists:
    """Convert the items to a model's own ids. An item that the model lacks becomes -1."""
    return replace(lists, items=np.where(lists.items < 0, -1, item_index[lists.items]))
