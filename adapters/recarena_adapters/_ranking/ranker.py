"""Turning scores into top-k lists, with the exclusions, ties and fallback that all models share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from recarena_adapters._numerics import jit_cache  # noqa: F401
from recarena_adapters._ranking.catalogue import Catalogue, ItemOrder
from recarena_adapters._ranking.full_rank import find_ranks
from recarena_adapters._ranking.query import TopK
from recarena_adapters._ranking.sampled import rank_candidates
from recarena_adapters._ranking.score_source import (
    INFINITE_SCORE,
    ScoreSource,
    require_finite,
    validate_scores,
)
from recarena_adapters._ranking.symmetric import TILE_SIZE, merge_cosines
from recarena_adapters._ranking.topk import fill_in_order, merge_top, merge_top_sparse, sort_top
from recarena_adapters.arrays import (
    as_dense,
    concatenate_ranges,
    decode_pair_keys,
    encode_pair_keys,
    find_row_starts,
    iter_blocks,
)
from recarena_adapters.base import ListRequest, ModelError
from recarena_adapters.data import Pairs

MAX_SPARSE_CELLS = 1 << 20  # in one block of scores

# Dense scores or the three arrays of a CSR matrix, their rows in the query, and their items.
ScoreBlock = tuple[Any, np.ndarray, np.ndarray]


class Exclusions(NamedTuple):
    """The list of `id` excludes ``items[starts[id]:starts[id + 1]]``."""

    starts: np.ndarray
    items: np.ndarray


@dataclass(frozen=True)
class Ranker:
    source: ScoreSource
    catalogue: Catalogue
    exclusions: Exclusions
    seeds: np.ndarray  # each id's seed for rotating the unranked tail of a fallback order

    def with_row_exclusions(self, ids: np.ndarray, pairs: Pairs) -> "Ranker":
        """Build a ranker whose ids are the indices of `ids`, and which also leaves out `pairs`.

        Unknown users share one id, so exclusions by id could not tell them apart.
        """
        starts, items = self.exclusions
        sizes = starts[ids + 1] - starts[ids]
        indices = concatenate_ranges(starts[ids], sizes)
        seen_keys = encode_pair_keys(np.arange(len(ids)).repeat(sizes), items[indices])
        rows, items = decode_pair_keys(
            np.union1d(seen_keys, encode_pair_keys(pairs.users, pairs.items))
        )
        source = replace(self.source, row_index=self.source.row_index[ids])
        exclusions = Exclusions(find_row_starts(rows, len(ids)), items)
        return Ranker(source, self.catalogue, exclusions, self.seeds[ids])

    def rank_catalogue(self, ids: np.ndarray, k: int, targets: Pairs | None) -> TopK:
        """List each id's top `k` items, and find the rank of each of `targets`."""
        ids = ids.astype(np.int32)
        ranks = None if targets is None else np.full(len(targets), -1, np.int32)
        lists = TopK(*_allocate_heaps(len(ids), k), ranks)
        has_scores = self.source.row_index[ids] >= 0
        self._merge_scores(ids, np.flatnonzero(has_scores), lists, targets)
        sort_top(lists.items, lists.scores)
        lists.scores[lists.items < 0] = np.nan
        new_rows = np.flatnonzero(~has_scores)
        if len(new_rows):
            order = self.catalogue.new_user_order
            self._rank_targets(np.empty((0, 0)), ids[new_rows], order, targets, ranks)
            new_lists = lists.items[new_rows]
            self._fill_lists(ids[new_rows], order, new_lists)
            lists.items[new_rows] = new_lists
            lists.scores[new_rows] = self.catalogue.new_user_scores[new_lists]
        if (lists.items[:, -1] < 0).any():
            self._fill_lists(ids, self.catalogue.popularity_order, lists.items)
        return lists

    def rank_candidates(
        self, ids: np.ndarray, k: int, candidates: Pairs, targets: Pairs | None
    ) -> TopK:
        """Like `rank_catalogue`, among each id's own `candidates`. All arguments are sorted."""
        rows = ids.searchsorted(candidates.users)
        scores = self._score_candidates(candidates)
        candidate_ranks = rank_candidates(candidates, scores, self.catalogue.popularity, self.seeds)
        top_items = np.full((len(ids), k), -1, np.int32)
        top_scores = np.full((len(ids), k), np.nan)
        is_listed = candidate_ranks < k
        cells = rows[is_listed], candidate_ranks[is_listed]
        top_items[cells] = candidates.items[is_listed]
        top_scores[cells] = scores[is_listed]
        if targets is None:
            return TopK(top_items, top_scores)
        keys = encode_pair_keys(candidates.users, candidates.items)
        target_keys = encode_pair_keys(targets.users, targets.items)
        indices = keys.searchsorted(target_keys)
        is_candidate = np.append(keys, -1)[indices] == target_keys
        ranks = np.full(len(targets), -1, np.int32)
        ranks[is_candidate] = candidate_ranks[indices[is_candidate]]
        return TopK(top_items, top_scores, ranks)

    def _score_candidates(self, candidates: Pairs) -> np.ndarray:
        rows = self.source.row_index[candidates.users]
        columns = self.catalogue.item_index[candidates.items]
        scores = np.full(len(candidates), np.nan)
        is_new_user = rows < 0
        if is_new_user.any():
            scores[is_new_user] = self.catalogue.new_user_scores[candidates.items[is_new_user]]
        scorable = np.flatnonzero(~is_new_user & (columns >= 0))
        scores[scorable] = self.source.score_pairs(Pairs(rows[scorable], columns[scorable]))
        require_finite(scores)
        return scores

    def _merge_scores(
        self, ids: np.ndarray, rows: np.ndarray, heaps: TopK, targets: Pairs | None
    ) -> None:
        """Push the scores of `ids[rows]` onto their heaps, by the fastest exact method."""
        source = self.source
        source_rows = source.row_index[ids]
        k = heaps.items.shape[1]
        if source.factors and source.is_cosine and 1.5 * len(rows) > source.item_count > TILE_SIZE:
            # Most items are asked for, so one product can serve both items of a pair.
            items, scores = _allocate_heaps(source.item_count, k)
            merge_cosines(source.factors.items, self.catalogue.column_items, items, scores)
            heaps.items[rows] = items[source_rows[rows]]
            heaps.scores[rows] = scores[source_rows[rows]]
            return
        score_blocks: Iterable[ScoreBlock]
        if source.factors and targets is None and not source.retrieve and self.catalogue.pruner:
            thresholds = heaps.scores[:, 0]
            vectors = source.factors.users
            score_blocks = self.catalogue.pruner.iter_blocks(vectors, source_rows, rows, thresholds)
        else:
            score_blocks = self._iter_blocks(ids, rows, k, needs_full_order=targets is not None)
        last_excluder = np.full(len(self.catalogue.mask), -1, np.int32)  # the kernels' scratch
        for scores, block_rows, items in score_blocks:
            merge: Any = merge_top_sparse if isinstance(scores, tuple) else merge_top
            arguments = *self.exclusions, last_excluder, heaps.items, heaps.scores
            if not merge(scores, block_rows, items, ids, *arguments):
                raise ModelError(INFINITE_SCORE)
            if targets is not None:
                order = self.catalogue.popularity_order
                self._rank_targets(scores, ids[block_rows], order, targets, heaps.ranks)

    def _iter_blocks(
        self, ids: np.ndarray, rows: np.ndarray, k: int, needs_full_order: bool
    ) -> Iterator[ScoreBlock]:
        """Score `ids[rows]` in blocks, which grow while the scores are sparse."""
        source = self.source
        dense_size = next(iter_blocks(max(len(rows), 1), source.item_count)).stop
        size = dense_size
        while len(rows):
            block = rows[:size]
            rows = rows[size:]
            shape = len(block), source.item_count
            if source.retrieve and not needs_full_order:
                method = "retrieve"
                scores = source.retrieve(self._build_list_request(ids[block], k))
            else:
                method = "score"
                scores = source.score(source.row_index[ids[block]])
            if not needs_full_order and hasattr(scores, "tocsr") and scores.shape == shape:
                scores = scores.tocsr()
                if method == "score":  # a request's mask of allowed items is dense
                    size_limit = size * MAX_SPARSE_CELLS // max(scores.nnz, 1)
                    size = max(min(2 * size, size_limit), dense_size)
                scores = _get_csr_arrays(scores)
            else:
                size = dense_size
                scores = validate_scores(as_dense(scores), shape, method)
            yield scores, block, self.catalogue.column_items

    def _build_list_request(self, ids: np.ndarray, k: int) -> ListRequest:
        allowed = np.tile(self.catalogue.column_items >= 0, (len(ids), 1))
        starts, items = self.exclusions
        for row, code in enumerate(ids):
            columns = self.catalogue.item_index[items[starts[code] : starts[code + 1]]]
            allowed[row, columns[columns >= 0]] = False
        return ListRequest(self.source.row_index[ids], k, allowed)

    def _rank_targets(
        self,
        scores: np.ndarray,
        ids: np.ndarray,
        fallback_order: ItemOrder,
        targets: Pairs | None,
        ranks: np.ndarray | None,
    ) -> None:
        """Write into `ranks` the ranks of the targets of `ids`."""
        if targets is not None and ranks is not None:
            item_index = self.catalogue.item_index
            pairs = targets.users, targets.items
            find_ranks(
                scores,
                ids,
                self.seeds,
                *self.exclusions,
                item_index,
                *fallback_order,
                *pairs,
                ranks,
            )

    def _fill_lists(self, ids: np.ndarray, order: ItemOrder, lists: np.ndarray) -> None:
        fill_in_order(ids, self.seeds, *self.exclusions, *order, len(self.catalogue.mask), lists)


def _allocate_heaps(row_count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((row_count, k), -1, np.int32), np.full((row_count, k), -np.inf)


def _get_csr_arrays(matrix: Any) -> tuple[np.ndarray, ...]:
    """Return the arrays in the dtypes that `merge_top_sparse` is compiled for."""
    return (
        np.require(matrix.indptr, np.int64, ["C", "W"]),
        np.require(matrix.indices, np.int32, ["C", "W"]),
        np.require(matrix.data, np.float64, ["C", "W"]),
    )
