"""Fitting an adapter, and answering queries with it in the data set's ids."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count

import numpy as np

from recarena_adapters._ranking.catalogue import Catalogue
from recarena_adapters._ranking.query import Histories, PairQuery, Query, TopK
from recarena_adapters._ranking.ranker import Exclusions, Ranker
from recarena_adapters._ranking.reranker import Reranker, RerankerExample, encode_list_items
from recarena_adapters._ranking.score_source import ScoreSource, require_finite, validate_scores
from recarena_adapters._ranking.train_data import SeenItems, TrainData
from recarena_adapters._ranking.view import ModelView, build_model_view, encode_pairs, fold_in
from recarena_adapters.arrays import find_row_starts, iter_blocks
from recarena_adapters.base import Adapter, ModelError, clear_cached_properties, copy_with
from recarena_adapters.data import Pairs, compute_count_unit
from recarena_adapters.factors import FactorAdapter

SANITY_CHECK_ROWS = 16


@dataclass(frozen=True)
class _Population:
    """The users that a query's ids refer to: the trained ones, or those of its histories."""

    adapter: Adapter  # the model, or its copy that has folded them in
    user_index: np.ndarray  # the adapter's id for each user, or -1
    rows: TrainData
    _exclusions: dict[SeenItems, Exclusions] = field(default_factory=dict)

    @cached_property
    def seeds(self) -> np.ndarray:
        """Users without ids, such as anonymous visitors, are seeded by their codes."""
        seeds = self.rows.user_seeds
        return np.arange(self.rows.n_users, dtype=np.int32) if seeds is None else seeds

    def get_exclusions(self, seen_items: SeenItems) -> Exclusions:
        if seen_items not in self._exclusions:
            users, items = self.rows.select_seen_pairs(seen_items)
            self._exclusions[seen_items] = Exclusions(
                find_row_starts(users, self.rows.n_users), items
            )
        return self._exclusions[seen_items]

    def get_user_vectors(self, users: np.ndarray) -> np.ndarray:
        assert isinstance(self.adapter, FactorAdapter)
        return self.adapter.fitted.users[self.user_index[users]]


class Scorer:
    """An adapter with its training data. Threads may share it if they may share the adapter."""

    def __init__(
        self,
        adapter: Adapter,
        train_data: TrainData,
        seed: int = 0,
        threads: int = 1,
        view: ModelView | None = None,
    ) -> None:
        view = view or build_model_view(adapter, train_data, seed, threads)
        self.adapter = adapter
        self.train_data = train_data
        self.seed = seed
        self.view = view
        adapter._training_set = lambda: view.train
        self._trained_users = _Population(adapter, view.user_index, train_data)
        self._item_count = int(view.item_index.max()) + 1
        # For each subject: the whole catalogue, and the latest set of allowed items.
        self._catalogues: dict[tuple[str, bool], Catalogue] = {}

    def fit(
        self,
        checkpoints: Container[int] = (),
        pause: Callable[[int], None] = lambda _: None,
        progress: Callable[[int], None] = lambda _: None,
        examples: Sequence[RerankerExample] = (),
    ) -> None:
        """Fit the model. After each epoch in `checkpoints`, call `pause`, which may query it."""
        epochs = count(1)

        def on_epoch(update: Callable[[], object]) -> None:
            epoch = next(epochs)
            progress(epoch)
            if epoch in checkpoints:
                update()
                pause(epoch)
                self._catalogues.clear()
                clear_cached_properties(self.adapter)

        self.adapter._on_epoch = on_epoch
        if examples and isinstance(self.adapter, Reranker):
            self.adapter.fit_examples(self.view.train, examples)
        else:
            self.adapter.fit(self.view.train)
        del self.adapter._on_epoch

    def recommend(self, query: Query) -> TopK | None:
        """Answer a top-k query. Returns None if the model lacks the fold-in or similarities."""
        if query.subject == "items":
            ranker = self._build_item_ranker(query)
        else:
            ranker = self._build_user_ranker(query)
        if ranker is None:
            return None
        if query.candidates is not None:
            return ranker.rank_candidates(query.ids, query.k, query.candidates, query.targets)
        if query.excluded is None:
            return ranker.rank_catalogue(query.ids, query.k, query.targets)
        ranker = ranker.with_row_exclusions(query.ids, query.excluded)
        return ranker.rank_catalogue(np.arange(len(query.ids)), query.k, targets=None)

    def predict(self, query: PairQuery) -> np.ndarray | None:
        """Predict unclipped ratings, with NaN for the pairs that the model cannot score.

        Returns None if the query has histories and the model has no fold-in.
        """
        population = self._resolve_population(query.histories)
        if population is None:
            return None
        adapter = population.adapter
        pairs = query.pairs if adapter.uses_context else replace(query.pairs, context=None)
        pairs = encode_pairs(pairs, self.train_data, population.user_index, self.view.item_index)
        is_known = (pairs.users >= 0) & (pairs.items >= 0)
        # The context alone is informative, even for an unknown user or item.
        if is_known.all() or (pairs.context and adapter._takes_unknown_ids):
            return _predict_pairs(adapter, pairs).astype(float)
        predictions = np.full(len(pairs), np.nan)
        if is_known.any():
            predictions[is_known] = _predict_pairs(adapter, pairs.take(is_known))
        return predictions

    def get_vectors(self) -> list[np.ndarray] | None:
        """Return a factor model's user codes, user vectors, item codes and item vectors."""
        if not isinstance(self.adapter, FactorAdapter):
            return None
        users = np.flatnonzero(self.view.user_index >= 0)
        items = np.flatnonzero(self.view.item_index >= 0)
        return [users, self.adapter.fitted.users, items, self.adapter.fitted.items]

    def check_sanity(self) -> None:
        """Fail a model that cannot score its own training rows, so that no fallback hides it."""
        if isinstance(self.adapter, Reranker):  # its members are checked in their own jobs
            return
        train = self.view.train
        sample = np.linspace(0, len(train) - 1, SANITY_CHECK_ROWS).astype(np.intp)
        if self.adapter.learns_from == "ratings":
            pairs = Pairs(train.users, train.items, train.times)
            batches = pairs.take(sample), pairs
            if all(np.isnan(_predict_pairs(self.adapter, batch)).all() for batch in batches):
                raise ModelError("it predicts NaN for every pair")
        source = ScoreSource(self.adapter.score, self.view.user_index, self._item_count)
        if np.isnan(source.score_dense(train.users[sample[:1]])).all():
            users = np.unique(train.users)
            user_blocks = iter_blocks(len(users), self._item_count)
            if all(np.isnan(source.score_dense(users[block])).all() for block in user_blocks):
                raise ModelError("it scores every pair as NaN")

    def _build_user_ranker(self, query: Query) -> Ranker | None:
        population = self._resolve_population(query.histories)
        if population is None:
            return None
        adapter = population.adapter
        user_index = population.user_index
        if query.context and adapter.uses_context:
            context = self.train_data.vocabulary.encode(query.context)
            source = ScoreSource.from_context(adapter, user_index, self._item_count, context)
            catalogue = self._build_catalogue(query, source)
        elif isinstance(adapter, Reranker):
            assert query.member_lists, "a reranker's query needs its members' lists"
            lists = encode_list_items(query.member_lists, self.view.item_index)
            source = ScoreSource(partial(adapter.score_lists, lists), user_index, self._item_count)
            catalogue = self._get_catalogue(query)
        else:
            source = ScoreSource.from_users(adapter, user_index, self._item_count)
            catalogue = self._get_catalogue(query)
        exclusions = population.get_exclusions(query.seen_items)
        return Ranker(source, catalogue, exclusions, population.seeds)

    def _build_item_ranker(self, query: Query) -> Ranker | None:
        if self._similarities is None:
            return None
        items = np.arange(self.train_data.n_items + 1, dtype=np.int32)
        self_exclusions = Exclusions(items.astype(np.int64), items)
        return Ranker(self._similarities, self._get_catalogue(query), self_exclusions, items)

    @cached_property
    def _similarities(self) -> ScoreSource | None:
        return ScoreSource.from_similarities(self.adapter, self.view.item_index)

    def _get_catalogue(self, query: Query) -> Catalogue:
        """Reuse the catalogue of an earlier query with the same subject and allowed items."""
        key = query.subject, query.allowed is None
        catalogue = self._catalogues.get(key)
        if catalogue and (query.allowed is None or np.array_equal(catalogue.mask, query.allowed)):
            return catalogue
        if query.subject == "items":
            assert self._similarities
            catalogue = self._build_catalogue(query, self._similarities)
        else:
            source = ScoreSource.from_users(self.adapter, self.view.user_index, self._item_count)
            catalogue = self._build_catalogue(query, source, self.adapter.score_new_user)
        self._catalogues[key] = catalogue
        return catalogue

    def _build_catalogue(
        self,
        query: Query,
        source: ScoreSource,
        score_new_user: Callable[[], np.ndarray | None] = lambda: None,
    ) -> Catalogue:
        mask = self.train_data.catalogue if query.allowed is None else query.allowed
        popularity = self.train_data.popularity
        return Catalogue(mask, self.view.item_index, popularity, source, score_new_user)

    def _resolve_population(self, histories: Histories | None) -> _Population | None:
        """Returns None if `histories` need a fold-in that the model lacks."""
        if histories is None:
            return self._trained_users
        if histories.role == "seen_only":
            return _Population(self.adapter, self.view.user_index, histories.rows)
        folded = self._fold_in(histories.rows, histories.count_unit)
        is_approximate = (
            isinstance(self.adapter, FactorAdapter) and self.adapter._approximates_users
        )
        if folded and histories.role == "newer_input" and is_approximate:
            return self._shift_user_vectors(folded)
        return folded

    def _fold_in(self, rows: TrainData, count_unit: float | None = None) -> _Population | None:
        if count_unit is None and rows.counts is not None:
            count_unit = self._count_unit
        adapter, user_index = fold_in(self.adapter, rows, self.view.item_index, count_unit)
        return None if adapter is None else _Population(adapter, user_index, rows)

    @cached_property
    def _count_unit(self) -> float:
        """The count that had a weight of 1 in training."""
        data = self.train_data
        if data.counts is None:
            return 1.0
        return compute_count_unit(data.counts[data.mask_rows(self.adapter.learns_from)])

    def _shift_user_vectors(self, folded: _Population) -> _Population:
        """Add to each trained vector the change that the newer rows make to its fold-in.

        An approximate fold-in alone would discard what the fit learnt from features and times.
        """
        assert isinstance(self.adapter, FactorAdapter)
        trained = self._trained_users
        refolded = self._fold_in(self.train_data.select_users(np.unique(folded.rows.users)))
        assert refolded
        factors = self.adapter.fitted
        # New users are appended, so that the trained users keep their indices.
        new_users = np.flatnonzero((trained.user_index < 0) & (folded.user_index >= 0))
        user_index = trained.user_index.copy()
        user_index[new_users] = len(factors.users) + np.arange(len(new_users))
        vectors = np.pad(factors.users, ((0, len(new_users)), (0, 0)))
        users = np.flatnonzero(folded.user_index >= 0)
        vectors[user_index[users]] = folded.get_user_vectors(users)
        users = users[refolded.user_index[users] >= 0]
        residuals = trained.get_user_vectors(users) - refolded.get_user_vectors(users)
        vectors[user_index[users]] += residuals
        adapter = copy_with(self.adapter, fitted=copy_with(factors, users=vectors))
        return _Population(adapter, user_index, folded.rows)


def _predict_pairs(adapter: Adapter, pairs: Pairs) -> np.ndarray:
    predictions = validate_scores(adapter.predict(pairs), (len(pairs),), "predict")
    require_finite(predictions)
    return predictions
