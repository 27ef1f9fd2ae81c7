"""Top-k lists for all test users, and the list metrics, from the same ALS factors."""

import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.common import (
    Finding,
    check_limit,
    check_speedup,
    load_holdout_fold,
    select_test_rows,
    time_call,
)
from recarena.evaluation.evaluator import Evaluator
from recarena.metrics.registry import parse_metric
from recarena.protocol.outputs import Output
from recarena_adapters import FactorAdapter, Factors, Train
from recarena_adapters._ranking.query import Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.view import build_model_view
from recarena_adapters.libraries.implicit import ALS

METRICS = ("ndcg", "precision", "recall", "map", "mrr", "hit")
Evaluation = Callable[[], float]  # returns the mean NDCG


class Case:
    """Factors, training rows and test rows with shared indices, and an evaluation per library.

    Peers have no fallback, so the test rows of cold ids are dropped.
    """

    def __init__(self, dataset: str) -> None:
        fold = load_holdout_fold(dataset)
        model = ALS(factors=64, regularization=20, alpha=3, iterations=8)
        view = build_model_view(model, fold.train_data(), 0, 1)
        self.factors = model.factorise(view.train)
        self.train = view.train.matrix()
        users, items = view.user_index[fold.test.users], view.item_index[fold.test.items]
        warm = (users >= 0) & (items >= 0)
        self.test = csr_matrix((np.ones(warm.sum()), (users[warm], items[warm])), self.train.shape)
        self.users = np.unique(users[warm])
        self.fold = select_test_rows(fold, warm)

    def build_recarena_evaluation(self, k: int) -> Evaluation:
        factors = self.factors
        fold = self.fold

        class Fitted(FactorAdapter):
            def factorise(self, train: Train) -> Factors:
                return factors

        scorer = Scorer(Fitted(), fold.train_data())
        metrics = [parse_metric(f"{name}@{k}") for name in METRICS]
        scorer.fit()

        def evaluate() -> float:
            scorer._catalogues.clear()  # sorting the items is part of the work
            lists = scorer.recommend(Query(fold.test_users, k))
            return (
                Evaluator(fold)
                .score(Output(None, lists.items, lists.scores), metrics)
                .values[f"ndcg@{k}"]
            )

        return evaluate

    def multiply_factors(self) -> None:
        for first in range(0, len(self.users), 128):
            self.factors.users[self.users[first : first + 128]] @ self.factors.items.T

    def build_irspack_evaluation(self, k: int) -> Evaluation:
        from irspack import BaseRecommender
        from irspack import Evaluator as IrspackEvaluator

        users, items = self.factors.users[self.users], self.factors.items

        class Fitted(BaseRecommender):
            def _learn(self) -> None: ...

            def get_score(self, user_indices: np.ndarray) -> np.ndarray:
                return users[user_indices] @ items.T

            def get_score_block(self, begin: int, end: int) -> np.ndarray:
                return users[begin:end] @ items.T

        model = Fitted(self.train[self.users])
        test = self.test[self.users]
        return lambda: IrspackEvaluator(test, cutoff=k, n_threads=1).get_score(model)["ndcg"]

    def build_implicit_evaluation(self, k: int) -> Evaluation:
        from implicit.cpu.als import AlternatingLeastSquares
        from implicit.evaluation import ranking_metrics_at_k

        model = AlternatingLeastSquares(factors=64, num_threads=1)
        model.user_factors, model.item_factors = self.factors.users, self.factors.items
        options = {"K": k, "show_progress": False, "num_threads": 1}
        return lambda: ranking_metrics_at_k(model, self.train, self.test, **options)["ndcg"]

    def build_cornac_evaluation(self, k: int) -> Evaluation:
        from cornac import metrics
        from cornac.data import Dataset
        from cornac.eval_methods import ranking_eval
        from cornac.models import Recommender

        factors = self.factors
        shape = self.train.shape

        def to_dataset(matrix: csr_matrix) -> Dataset:
            entries = matrix.tocoo()
            maps = ({n: n for n in range(size)} for size in shape)
            return Dataset(*shape, *maps, (entries.row, entries.col, entries.data))

        class Fitted(Recommender):
            def score(self, user_idx: int, item_idx: None = None) -> np.ndarray:
                return factors.items @ factors.users[user_idx]

        train, test = to_dataset(self.train), to_dataset(self.test)
        model = Fitted("als").fit(train)
        measures = [metrics.NDCG(k), metrics.Precision(k), metrics.Recall(k), metrics.HitRatio(k)]
        return lambda: ranking_eval(model, measures, train, test, exclude_unknowns=True)[0][0]

    def build_lenskit_evaluation(self, k: int) -> Evaluation:
        import pandas as pd
        from lenskit import batch, metrics, topn_pipeline
        from lenskit.als import ImplicitMFScorer
        from lenskit.data import ItemListCollection, from_interactions_df

        def to_frame(matrix: csr_matrix) -> pd.DataFrame:
            return pd.DataFrame(dict(zip(("user_id", "item_id"), matrix.nonzero(), strict=True)))

        scorer = ImplicitMFScorer(embedding_size=64, epochs=1, user_embeddings="prefer")
        pipeline = topn_pipeline(scorer)
        pipeline.train(from_interactions_df(to_frame(self.train)))
        scorer.user_embeddings, scorer.item_embeddings = self.factors.users, self.factors.items
        test = ItemListCollection.from_df(to_frame(self.test), "user_id")
        ndcg = metrics.NDCG(k, weight=metrics.LogRankWeight(offset=1))
        other_metrics = [
            metrics.Precision(k),
            metrics.Recall(k),
            metrics.RecipRank(k),
            metrics.Hit(k),
        ]

        def evaluate() -> float:
            lists = batch.recommend(pipeline, self.users.tolist(), k, n_jobs=1)
            analysis = metrics.RunAnalysis(ndcg, *other_metrics)
            return analysis.measure(lists, test).list_metrics().iloc[:, 0].mean()

        return evaluate


def compare_with_peers(
    case: Case, work: str, k: int, peers: dict[str, float], repeats: int
) -> Iterator[Finding]:
    """Time recarena and each of `peers`, which maps a library's name to the target speedup."""
    evaluate = case.build_recarena_evaluation(k)
    evaluate()
    seconds, ndcg = time_call(evaluate, repeats)
    for peer, target in peers.items():
        peer_seconds, peer_ndcg = time_call(getattr(case, f"build_{peer}_evaluation")(k), repeats)
        if abs(peer_ndcg - ndcg) > 1e-4:
            raise AssertionError(f"{work}: NDCG is {ndcg}, but {peer_ndcg} by {peer}")
        yield check_speedup(work, seconds, peer, peer_seconds, target)
    yield check_speedup(
        work, seconds, "the bare matrix product", time_call(case.multiply_factors, repeats)[0]
    )


def measure() -> Iterator[Finding]:
    peers = {"irspack": 3, "implicit": 3, "cornac": 0, "lenskit": 0}
    yield from compare_with_peers(
        Case("movielens-1m"), "ML-1M, top 10 and metrics", 10, peers, repeats=3
    )
    books = Case("book-crossing")
    for k in (10, 100):
        work = f"Book-Crossing, top {k} and metrics"
        yield from compare_with_peers(books, work, k, {"irspack": 2, "implicit": 2}, repeats=1)
    evaluate = books.build_recarena_evaluation(100)
    tracemalloc.start()
    evaluate()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    yield check_limit(f"{work}: memory beyond the model", megabytes, 500, "MB")
