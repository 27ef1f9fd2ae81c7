"""implicit's implicit-feedback models, on the CPU."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recarena_adapters import (
    Adapter,
    Build,
    Choice,
    Epochs,
    FactorAdapter,
    Factors,
    ItemItemAdapter,
    ModelError,
    Pairs,
    Range,
    Size,
    Train,
    Weight,
    param,
)
from recarena_adapters._numerics import fold_in
from recarena_adapters.libraries.common import get_library_params, score_per_user

LOG_WEIGHT_NOTE = "implicit takes counts as they are, which lets a few huge ones dominate the fit"


class _Implicit(Adapter):
    requires = ("implicit==0.7.3",)
    # A build from source would otherwise download and compile GPU code wherever CUDA is installed.
    build = Build(size="30 MB", variables=(("IMPLICIT_DISABLE_CUDA", "1"),))
    imports = (
        "implicit.cpu.als",
        "implicit.cpu.bpr",
        "implicit.cpu.lmf",
        "implicit.nearest_neighbours",
        "multiprocessing.synchronize",
    )
    citation = "Frederickson. implicit: Fast Python Collaborative Filtering for Implicit Datasets."

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        def score_items(user: int, items: np.ndarray) -> np.ndarray:
            scores = np.full(self._positives.shape[1], np.nan)
            ids, values = self._model.recommend(
                user, self._positives[user], N=len(scores), filter_already_liked_items=False
            )
            scores[ids] = values
            return scores[items]

        return score_per_user(pairs, score_items)

    def _train(self, model: Any, train: Train, weight: Weight, **options: Any) -> None:
        from implicit.recommender_base import ModelFitError
        from threadpoolctl import threadpool_limits

        self._model = model
        self._positives = train.matrix(train.weights(weight))
        try:
            with threadpool_limits(1, "blas"):  # implicit's own threads each call BLAS
                model.fit(self._positives, show_progress=False, **options)
        except ModelFitError as error:
            raise ModelError("diverged: its factors are not finite") from error


class _Factorisation(_Implicit, FactorAdapter):
    def memory_needed(self, size: Size) -> int:
        return 2 * 4 * (size.users + size.items) * get_library_params(self)["factors"]

    def _fit_factors(self, model_class: type, train: Train, weight: Weight) -> Factors:
        options = get_library_params(self, "weight")
        model = model_class(num_threads=train.threads, random_state=train.seed, **options)

        def get_factors() -> Factors:
            return Factors(model.user_factors, model.item_factors)

        self._train(model, train, weight, callback=lambda *_: self.end_epoch(get_factors))
        return get_factors()


class ALS(_Factorisation):
    """Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky, 2008).

    A positive has a confidence of `alpha` times its weight, and every other pair a confidence of 1.
    """

    algorithm = "Implicit ALS"

    factors: int = param(100, Range(32, 256, log=True), at_least=1)
    regularization: float = param(0.01, Range(10, 100, log=True))
    alpha: float = param(1.0, Range(1, 20, log=True))
    iterations: int = param(15, Epochs(2, 50), at_least=1)
    use_cg: bool = True
    weight: Weight = param("log", departure=LOG_WEIGHT_NOTE)

    def factorise(self, train: Train) -> Factors:
        from implicit.cpu.als import AlternatingLeastSquares

        return self._fit_factors(AlternatingLeastSquares, train, self.weight)

    def user_vectors(self, histories: Train) -> np.ndarray:
        return self._user_solver(histories, self.alpha * histories.weights(self.weight))

    @cached_property
    def _user_solver(self) -> Callable[..., np.ndarray]:
        return fold_in.build_als_user_step(self.fitted.items, self.regularization)


class BPR(_Factorisation):
    """Bayesian personalised ranking (Rendle et al., 2009), with negatives drawn by popularity."""

    algorithm = "BPR"

    factors: int = param(100, Range(16, 256, log=True), at_least=1)
    learning_rate: float = param(0.01, Range(0.004, 0.04, log=True))
    regularization: float = param(0.01, Range(0.001, 0.04, log=True))
    # Accuracy stays near the popularity baseline for about 0.3 / learning_rate epochs. The minimum
    # prevents early stopping on that plateau.
    iterations: int = param(100, Epochs(35, 500), at_least=1)
    verify_negative_samples: bool = True

    def repeats(self, threads: int) -> bool:
        return threads == 1

    def factorise(self, train: Train) -> Factors:
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        return self._fit_factors(BayesianPersonalizedRanking, train, "binary")


class LMF(_Factorisation):
    """Logistic matrix factorisation (Johnson, 2014), with sampled negatives."""

    factors: int = param(30, Range(8, 128, log=True), at_least=1)
    learning_rate: float = param(1.0, Range(0.2, 2, log=True))
    regularization: float = param(0.6, Range(0.3, 10, log=True))
    neg_prop: int = param(30, Range(1, 30, log=True), at_least=1)
    iterations: int = param(30, Epochs(8, 150), at_least=1)
    weight: Weight = param("log", departure=LOG_WEIGHT_NOTE)

    def repeats(self, threads: int) -> bool:
        return threads == 1

    def factorise(self, train: Train) -> Factors:
        from implicit.cpu.lmf import LogisticMatrixFactorization

        return self._fit_factors(LogisticMatrixFactorization, train, self.weight)


class ItemKNN(_Implicit, ItemItemAdapter):
    """The sum of an item's similarities to the user's positives, each with its K nearest items.

    `similarity` picks CosineRecommender, TFIDFRecommender or BM25Recommender.
    """

    algorithm = "Item kNN"
    family = "neighbours"

    similarity: Literal["cosine", "tfidf", "bm25"] = param(
        "cosine", Choice("cosine", "tfidf", "bm25")
    )
    K: int = param(20, Range(10, 500, log=True), at_least=2)  # counts the item itself
    K1: float = param(1.2, Range(0.5, 100, log=True), when={"similarity": "bm25"})
    B: float = param(0.75, Range(0.2, 1), when={"similarity": "bm25"})
    weight: Weight = param("log", departure=LOG_WEIGHT_NOTE)

    def memory_needed(self, size: Size) -> int:
        return (16 + 12) * size.items * self.K  # as COO, and then as CSR

    def similarities(self, train: Train) -> Any:
        from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, TFIDFRecommender

        if self.similarity == "bm25":
            model = BM25Recommender(self.K, self.K1, self.B, train.threads)
        else:
            model_class = CosineRecommender if self.similarity == "cosine" else TFIDFRecommender
            model = model_class(self.K, train.threads)
        self._train(model, train, self.weight)
        return model.similarity
