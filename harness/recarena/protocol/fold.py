"""One training set and its test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recarena.data.dataset import DropCount, Interactions
from recarena.protocol.filters import merge_repeats
from recarena.protocol.positives import Threshold, mask_positives
from recarena.protocol.train_stats import TrainStats
from recarena_adapters import Pairs
from recarena_adapters.arrays import build_id_mask, encode_pair_keys
from recarena_adapters.interface import (
    Histories,
    MemberLists,
    RerankerExample,
    SeenItems,
    TrainData,
)


@dataclass(frozen=True)
class Fold:
    """One training set and its test rows.

    The training rows are selected again on each call, in time linear in the data, so that no fold
    stores a copy of them.
    """

    unmerged_train: Callable[[], Interactions]
    unmerged_test: Callable[[], Interactions]  # as the splitter held them out
    train_data: Callable[[], TrainData]
    stats: TrainStats
    digest: str  # of all of a job's input data
    test: Interactions
    pairs: Pairs  # the test rows without their ratings, for the worker
    relevant: Threshold
    steps: tuple[DropCount, ...] = ()  # the rows that are in neither the training nor the test set
    held_out_count: int = 0  # the number of test rows before merging or dropping
    unscored: tuple[DropCount, ...] = ()  # the held-out rows that were dropped
    test_period: tuple[float, float] | None = None  # if no training row is later
    validation_bits: np.ndarray | None = None  # a packed mask, if the split gave validation rows
    is_chronological: bool = False
    repeat_mask: np.ndarray | None = None  # with `repeat_items`: which test pairs are repeats
    histories: TrainData | None = None  # the test users' rows, if training lacks some of them
    has_new_users: bool = False  # whether test users have no training rows and need fold-in
    validation: Fold | None = None  # with `refit: false`, the fold that models are trained on
    candidates: Pairs | None = None  # sorted per-user candidates, in sampled evaluation
    excludes_viewed: bool = False  # whether lists leave out items with any event, not only targets
    examples: tuple[RerankerExample, ...] = ()  # a reranker's training examples
    member_lists: MemberLists | None = None  # the test users' lists, for a reranker to reorder

    @property
    def repeat_items(self) -> bool:
        return self.repeat_mask is not None

    @property
    def seen_items(self) -> SeenItems:
        return "none" if self.repeat_items else "targets"

    @property
    def query_histories(self) -> Histories | None:
        """`histories`, with the mode in which models must use them."""
        if self.histories is None:
            return None
        if self.has_new_users:
            return Histories(self.histories, "new_users")
        return Histories(self.histories, "newer_input" if self.is_chronological else "seen_only")

    def compute_seen_keys(self) -> np.ndarray:
        """Return the keys of the user-item pairs that are excluded from the lists."""
        return encode_pair_keys(
            *(self.histories or self.train_data()).select_seen_pairs(self.seen_items)
        )

    def select_train_rows(self) -> Interactions:
        return merge_repeats(self.unmerged_train())

    @cached_property
    def test_positives(self) -> np.ndarray:
        return mask_positives(self.test, self.relevant)

    @cached_property
    def test_users(self) -> np.ndarray:
        """The users who get a top-k list, in the order of the lists."""
        return np.flatnonzero(build_id_mask(self.test.users, self.stats.n_users)).astype(np.int32)

    @cached_property
    def evaluated_indices(self) -> np.ndarray:
        """The indices into `test_users` of the users with a test positive."""
        has_positive = build_id_mask(self.test.users[self.test_positives], self.stats.n_users)
        return np.flatnonzero(has_positive[self.test_users])
