from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from recarena_adapters import Table, Train, Unsuited, param
from recarena_adapters._ranking.query import MemberLists
from recarena_adapters._ranking.reranker import Reranker, RerankerExample, encode_list_items
from recarena_adapters._ranking.view import build_model_view, fold_in
from recarena_adapters.arrays import decode_pair_keys, encode_pair_keys, iter_slices
from recarena_adapters.base import copy_with
from recarena_adapters.boosting import LightGBMAdapter

USERS_PER_BATCH = 1000
POSITIVES_PER_LEAF = 1200  # with fewer positives, the trees are smaller
MIN_LEAVES = 10
CONSENSUS_GROUP = "the members together"


class Candidates(NamedTuple):
    rows: np.ndarray  # each candidate's user, as an index among the batch's users
    items: np.ndarray
    ranks: np.ndarray  # members x candidates: from 1, or NaN if that member does not list it
    groups: list[str]  # of each feature
    features: np.ndarray


class Stack(Reranker, LightGBMAdapter):
    """Candidates from several models, reranked by LightGBM.

    Each of `members` is a model's name or a mapping, as under `models`. By default they are native
    models that suit the data. The first `candidates` items of each member's list are reranked, on
    the members' scores and ranks, and on trends, repeats, low ratings and content.

    The ranker learns from rows that are held out of the training rows, with members that were
    fitted without them. A higher score from a member never lowers its own. The members share one
    budget of trials, and the ranker has none.
    """

    family = "ensembles"
    citation = "Wolpert (1992). Stacked Generalization. Neural Networks 5(2)."

    members: list[Any] | None = None
    candidates: int = param(50, at_least=1)
    trees: int = param(200, at_least=1)
    learning_rate: float = param(0.05, at_least=1e-9)
    num_leaves: int = param(31, at_least=2)

    _state_attributes: ClassVar = {"contributions": "_contributions"}
    _histories: Train | None = None

    def fit_examples(self, train: Train, examples: Sequence[RerankerExample]) -> None:
        import lightgbm

        labelled_batches = [batch for example in examples for batch in self._iter_labelled(example)]
        batches = [candidates for candidates, _ in labelled_batches]
        labels = np.concatenate([labels for _, labels in labelled_batches])
        if labels.sum() < 2:
            raise Unsuited("its members find too few of the held-out positives to learn from")
        groups = batches[0].groups
        monotone_groups = (*examples[0].lists.names, CONSENSUS_GROUP)
        leaf_count = max(labels.sum() // POSITIVES_PER_LEAF, MIN_LEAVES)
        options = self._build_base_options(train) | {
            "objective": "binary",
            "learning_rate": self.learning_rate,
            "num_leaves": int(min(leaf_count, self.num_leaves)),
            "min_data_in_leaf": int(np.clip(len(labels) // 200, 5, 500)),
            "monotone_constraints": [int(group in monotone_groups) for group in groups],
            "feature_fraction": 0.6,
            "lambda_l2": 10,
            "max_bin": 63,
        }
        candidate_counts = np.concatenate(
            [np.unique(batch.rows, return_counts=True)[1] for batch in batches]
        )
        hit_counts = np.add.reduceat(
            labels, candidate_counts.cumsum() - candidate_counts, dtype=float
        )
        # With each user's log-odds as the initial score, the trees learn only within-list order.
        offsets = np.log(hit_counts / (candidate_counts - hit_counts + 1)).repeat(candidate_counts)
        # Metrics average over users, so those with many positives must not outweigh the rest.
        weights = (hit_counts**-0.5 / np.mean(hit_counts**-0.5)).repeat(candidate_counts)
        features = np.vstack([batch.features for batch in batches])
        data = lightgbm.Dataset(features, labels, weight=weights, init_score=offsets)
        self._booster = lightgbm.train(options, data, self.trees)
        self._trees = self._booster.model_to_string()
        hit_ranks = np.hstack([batch.ranks for batch in batches])[:, labels]
        self._contributions = self._compute_contributions(groups, hit_ranks <= self.candidates)

    def score_lists(self, lists: MemberLists, users: np.ndarray) -> Any:
        from scipy.sparse import csr_matrix

        order = np.argsort(lists.users, kind="stable")
        indices = order[lists.users[order].searchsorted(users).clip(max=len(order) - 1)]
        listed_rows = np.flatnonzero(lists.users[indices] == users)
        shape = len(users), len(self._item_features.popularity)
        scores = csr_matrix(shape)
        for batch in iter_slices(len(listed_rows), USERS_PER_BATCH):
            rows = listed_rows[batch]
            candidates = self._build_candidates(lists, indices[rows], self._user_features)
            if len(candidates.rows):
                logits = self._booster.predict(candidates.features, raw_score=True, num_threads=1)
                # Use odds: a sparse sum would drop a logit of 0.
                cells = rows[candidates.rows], candidates.items
                scores += csr_matrix((np.exp(logits), cells), shape)
        return scores

    def fold_in(self, histories: Train) -> Self:
        folded = copy_with(self, _histories=histories, _booster=self._booster)
        vars(folded).pop("_user_features", None)
        vars(folded)["_item_features"] = self._item_features
        return folded

    def tables(self) -> dict[str, Table]:
        return {"What each member and each kind of feature adds": self._contributions}

    @cached_property
    def _item_features(self) -> Any:
        from recarena_adapters.native.stack.features import ItemFeatures

        return ItemFeatures(self._training_set())

    @cached_property
    def _user_features(self) -> Any:
        from recarena_adapters.native.stack.features import UserFeatures

        rows = self._training_set() if self._histories is None else self._histories
        return UserFeatures(rows, self._item_features)

    def _iter_labelled(self, example: RerankerExample) -> Iterator[tuple[Candidates, np.ndarray]]:
        """Yield the candidates of the users who have a positive among them, with their labels."""
        view = build_model_view(self, example.train_data, seed=0, threads=1)
        # An unfitted Stack computes the features from the example's training rows alone.
        feature_model: Any = copy_with(Stack(), _training_set=lambda: view.train, _booster=None)
        if example.histories:
            feature_model, _ = fold_in(feature_model, example.histories, view.item_index)
        lists = encode_list_items(example.lists, view.item_index)
        positive_keys = encode_pair_keys(
            example.positives.users, view.item_index[example.positives.items]
        )
        candidate_keys = encode_pair_keys(
            lists.users[:, None], lists.items[:, :, : self.candidates]
        )
        is_scored = ~np.isnan(lists.scores[:, :, : self.candidates])
        is_hit = np.isin(candidate_keys, positive_keys) & is_scored
        indices = np.flatnonzero(is_hit.any(axis=(0, 2)))
        for batch in [*iter_slices(len(indices), USERS_PER_BATCH)] or [slice(0)]:
            candidates = self._build_candidates(lists, indices[batch], feature_model._user_features)
            users = lists.users[indices[batch]][candidates.rows]
            yield candidates, np.isin(encode_pair_keys(users, candidates.items), positive_keys)

    def _build_candidates(
        self, lists: MemberLists, indices: np.ndarray, user_features: Any
    ) -> Candidates:
        """Pool the members' items for the users at `indices` of `lists`, and add features."""
        items = lists.items[:, indices]
        scores = lists.scores[:, indices]
        keys = encode_pair_keys(np.arange(len(indices))[:, None], items)
        is_scored = (items >= 0) & ~np.isnan(scores)  # the other items come from the fallback
        pooled_keys = np.unique(keys[..., : self.candidates][is_scored[..., : self.candidates]])
        ranks = np.empty((len(lists.names), len(pooled_keys)), np.float32)
        features: list[tuple[str, np.ndarray]] = []
        for member, name in enumerate(lists.names):
            member_scores = np.ma.masked_array(scores[member], ~is_scored[member])
            ranks[member], *scaled_scores = _align_list(keys[member], member_scores, pooled_keys)
            features += [(name, values) for values in scaled_scores]
            features.append((name, np.nan_to_num(1 / ranks[member])))
        features.append((CONSENSUS_GROUP, np.nansum(1 / (ranks + 10), axis=0)))
        rows, items = decode_pair_keys(pooled_keys)
        if len(pooled_keys):
            features += user_features.iter_candidate_features(lists.users[indices], rows, items)
        groups, columns = zip(*features, strict=True)
        return Candidates(rows, items, ranks, [*groups], np.stack(columns, 1, dtype=np.float32))

    def _compute_contributions(self, groups: list[str], is_proposed: np.ndarray) -> Table:
        """`is_proposed` marks, for each member, the held-out positives among its candidates."""
        gains = self._booster.feature_importance("gain")
        rows = list(dict.fromkeys(groups))
        values = np.full((len(rows), 2), np.nan)
        values[:, 0] = [gains[np.equal(groups, row)].sum() / (gains.sum() or 1) for row in rows]
        is_exclusive = is_proposed & (is_proposed.sum(axis=0) == 1)
        values[: len(is_proposed), 1] = is_exclusive.mean(axis=1)
        return Table(
            rows, ["share of the ranker's gain", "share of hits that it alone proposed"], values
        )


def _align_list(keys: np.ndarray, scores: np.ma.MaskedArray, pooled_keys: np.ndarray) -> np.ndarray:
    """Return a member's rank and two scalings of its score for each of `pooled_keys`, or NaN."""
    indices = pooled_keys.searchsorted(keys)
    is_pooled = np.append(pooled_keys, -1)[indices] == keys
    rows, ranks = np.nonzero(is_pooled & ~np.ma.getmaskarray(scores))
    # Both scalings are within a user's list, so that a refit on more rows does not shift them.
    margins = scores - scores.min(axis=1, keepdims=True)
    scalings = margins / margins.mean(axis=1, keepdims=True), scores / np.abs(scores[:, :1])
    aligned = np.full((3, len(pooled_keys)), np.nan, np.float32)
    aligned[0, indices[rows, ranks]] = ranks + 1
    for values, scaled in zip(aligned[1:], scalings, strict=True):
        values[indices[rows, ranks]] = scaled.filled(np.nan)[rows, ranks]
    return aligned
