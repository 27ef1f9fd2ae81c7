"""LensKit's scorers, trained on the CPU and without its pipelines, which score user by user."""

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from recarena_adapters import (
    Adapter,
    Build,
    Epochs,
    FactorAdapter,
    Factors,
    ItemItemAdapter,
    Pairs,
    Range,
    Size,
    Train,
    Weight,
    param,
)
from recarena_adapters._numerics import fold_in
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters.base import copy_with
from recarena_adapters.libraries.common import get_library_params, score_per_user
from recarena_adapters.neural import TORCH

EPSILON = 1e-12  # LensKit rejects 0 for most regularization parameters


class _LensKit(Adapter):
    requires = ("lenskit==2026.4.0", *TORCH)
    build = Build(
        size="1.4 GB, or 6 GB on Linux if PyTorch's CPU build is not available",
        mend="LensKit needs PyTorch, which takes several GB",
    )
    imports: ClassVar[Sequence[str]] = (
        "pandas",
        "pyarrow.pandas_compat",
        "lenskit.data",
        "lenskit.training",
    )
    citation = (
        "Ekstrand (2020). LensKit for Python: Next-Generation Software for Recommender Systems "
        "Experiments. CIKM."
    )

    _scorer_path: ClassVar[tuple[str, str]]  # the module and class name of LensKit's scorer
    _reads_history: ClassVar[bool] = False  # true if the scorer stores no per-user state
    _scaler = RatingScaler(0, 1)  # replaced by a model that learns from ratings

    @classmethod
    def warm_up(cls) -> None:
        # Arrow would otherwise start a thread as it loads, in a process that is going to fork.
        # LensKit's log thread cannot be stopped, but it is idle, and no fit blocks on it.
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
        super().warm_up()
        cls._import_scorer_class()

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        from lenskit.data import ItemList, RecQuery

        def score(user: int, items: np.ndarray) -> np.ndarray:
            # A scorer with per-user state would refit the user if the query had a history.
            history = self._dataset.user_row(user) if self._reads_history else None
            unique_items, inverse = np.unique(items, return_inverse=True)
            query = RecQuery(user_id=user, history_items=history)
            return self._model(query, ItemList(unique_items)).scores()[inverse]

        return self._scaler.inverse_transform(score_per_user(pairs, score))

    @classmethod
    def _import_scorer_class(cls) -> type:
        module, name = cls._scorer_path
        return getattr(importlib.import_module(module), name)

    def _train(self, train: Train, values: np.ndarray | None, **options: Any) -> Any:
        """Fit the scorer. LensKit indexes ids in sorted order, so its indices are our ids."""
        import pandas as pd
        from lenskit.data import from_interactions_df
        from lenskit.training import TrainingOptions

        # LensKit reads these once, when it starts its thread pools. The pools are never nested.
        os.environ["LK_NUM_THREADS"] = os.environ["LK_NUM_BACKEND_THREADS"] = str(train.threads)
        rows = pd.DataFrame({"user_id": train.users, "item_id": train.items})
        self._dataset = from_interactions_df(rows if values is None else rows.assign(rating=values))
        self._model = self._import_scorer_class()(**options)
        self._run_training(TrainingOptions(rng=train.seed, device="cpu"))
        return self._model

    def _run_training(self, options: Any) -> None:
        self._model.train(self._dataset, options)


class _Factorisation(_LensKit, FactorAdapter):
    embedding_size: int = param(64, Range(16, 128, log=True), at_least=1)

    def memory_needed(self, size: Size) -> int:
        return 2 * 4 * (size.users + size.items) * self.embedding_size

    def _extract_factors(self) -> Factors:
        return Factors(self._model.user_embeddings, self._model.item_embeddings)


class _EpochTrained(_Factorisation):
    """A scorer that is trained one epoch at a time, so that it supports early stopping."""

    def _run_training(self, options: Any) -> None:
        trainer = self._model.create_trainer(self._dataset, options)
        for _ in range(self._model.config.epochs):
            trainer.train_epoch()
            self.end_epoch(self._extract_factors)
        trainer.finalize()


class _Biased(_Factorisation):
    learns_from = "ratings"
    algorithm = "Biased MF"

    damping: float = param(5.0, Range(1, 30, log=True))

    def factorise(self, train: Train) -> Factors:
        self._scaler = RatingScaler.from_scale(train)
        self._train(train, self._scaler.transform(train.ratings), **get_library_params(self))
        return self._extract_factors()

    def _extract_factors(self) -> Factors:
        model = self._model
        biases = model.bias.global_bias + model.bias.user_biases, model.bias.item_biases
        return self._scaler.build_factors(model.user_embeddings, model.item_embeddings, biases)


class BiasedMF(_Biased, _EpochTrained):
    """Damped biases, and factors of the residuals by alternating least squares."""

    _scorer_path = ("lenskit.als", "BiasedMFScorer")
    _state_attributes: ClassVar = {"mean": "_mean"}

    regularization: float = param(0.1, Range(0.03, 1, log=True), at_least=EPSILON)
    epochs: int = param(10, Epochs(2, 50), at_least=1)

    def _extract_factors(self) -> Factors:
        self._mean = self._scaler.offset + self._scaler.unit * self._model.bias.global_bias
        return super()._extract_factors()

    def user_vectors(self, histories: Train) -> np.ndarray:
        items = self.fitted.items
        row_counts = np.bincount(histories.users)
        residuals = histories.ratings - items[histories.items, -1] - float(self._mean)
        biases = np.bincount(histories.users, residuals) / (row_counts + self.damping)
        residuals = residuals - biases[histories.users]
        ridges = self.regularization * row_counts[:, None]
        vectors = fold_in.solve_users(histories, items[:, :-2], residuals, ridges=ridges)
        return np.column_stack([vectors, self._mean + biases, np.ones(len(row_counts))])


class FunkSVD(_Biased):
    """Damped biases, and factors of the residuals by gradient descent, one factor at a time."""

    _scorer_path = ("lenskit.funksvd", "FunkSVDScorer")

    embedding_size: int = param(64, Range(8, 64, log=True), at_least=1)
    learning_rate: float = param(0.001, Range(0.0005, 0.005, log=True), at_least=EPSILON)
    regularization: float = param(0.015, Range(0.01, 0.3, log=True))
    epochs: int = param(100, at_least=1)


class ImplicitMF(_EpochTrained):
    """Weighted matrix factorisation by alternating least squares (Hu, Koren and Volinsky, 2008).

    `weight` is LensKit's own: a positive has a confidence of 1 + `weight` times its count,
    transformed as `counts` says.
    """

    _scorer_path = ("lenskit.als", "ImplicitMFScorer")
    algorithm = "Implicit ALS"

    embedding_size: int = param(64, Range(16, 192, log=True), at_least=1)
    regularization: float = param(0.1, Range(5, 200, log=True), at_least=EPSILON)
    weight: float = param(40.0, Range(0.5, 40, log=True))
    epochs: int = param(10, Epochs(2, 50), at_least=1)
    counts: Weight = "binary"

    def factorise(self, train: Train) -> Factors:
        options = get_library_params(self, "counts")
        self._train(train, train.weights(self.counts), use_ratings=True, **options)
        return self._extract_factors()

    def user_vectors(self, histories: Train) -> np.ndarray:
        return self._user_solver(histories, 1 + self.weight * histories.weights(self.counts))

    @cached_property
    def _user_solver(self) -> Callable[..., np.ndarray]:
        return fold_in.build_als_user_step(self.fitted.items, self.regularization)


class FlexMF(_EpochTrained):
    """Factorisation in PyTorch, with a logistic, pairwise (BPR) or WARP `loss`.

    With `convolution_layers` and the pairwise loss it is LightGCN. LensKit never uses the biases
    that it creates, and its WARP is a few hundred times slower than its other losses.
    """

    _scorer_path = ("lenskit.flexmf", "FlexMFImplicitScorer")
    imports = (*_LensKit.imports, "torch._dynamo")

    embedding_size: int = param(64, Range(32, 256, log=True), at_least=1)
    loss: Literal["logistic", "pairwise", "warp"] = "logistic"
    convolution_layers: int = 0
    negative_count: int = param(1, at_least=1)
    learning_rate: float = param(0.01, Range(0.003, 0.03, log=True), at_least=EPSILON)
    regularization: float = param(0.01, Range(0.01, 1, log=True))
    batch_size: int = param(8192, at_least=1)
    epochs: int = param(10, Epochs(8, 200), at_least=1)

    def repeats(self, threads: int) -> bool:
        return threads == 1

    def factorise(self, train: Train) -> Factors:
        os.environ["LK_TORCH_COMPILE"] = "0"  # compiling takes longer than most fits
        self._train(train, None, **get_library_params(self))
        return self._extract_factors()

    def _extract_factors(self) -> Factors:
        vectors, biases = [], []
        for prefix in "ui":  # LensKit's attribute prefixes for users and items
            embedding, layers, bias = (
                getattr(self._model.model, f"{prefix}_{suffix}")
                for suffix in ("embed", "layers", "bias")
            )
            embeddings = (embedding.weight if layers is None else layers.mean(0)).detach().numpy()
            vectors.append(embeddings)
            biases.append(
                np.zeros(len(embeddings)) if bias is None else bias.weight.detach().numpy()[:, 0]
            )
        return Factors.biased(*vectors, *biases)


class _KNN(_LensKit):
    """With implicit `feedback`, the model learns from positives and sums the similarities.

    Among neighbours that tie for the last place, LensKit's choice is arbitrary and may differ.
    """

    learns_from: Literal["likes", "ratings"] = "ratings"
    without_ratings: ClassVar = {"feedback": "implicit"}
    family = "neighbours"

    _user_based: ClassVar[bool]

    max_nbrs: int = param(20, Range(10, 200, log=True), at_least=1)
    min_nbrs: int = param(1, Range(1, 10, log=True), at_least=1)
    min_sim: float = param(1e-6, at_least=EPSILON)
    feedback: Literal["explicit", "implicit"] = "explicit"

    _state_attributes: ClassVar = {
        "scaler": "_scaler",
        "means": "_means",
        "neighbourhoods": "_neighbourhoods",
    }

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        if self.feedback == "implicit":
            self.learns_from = "likes"

    @classmethod
    def warm_up(cls) -> None:
        from recarena_adapters._numerics import neighbours

        super().warm_up()
        neighbours.warm_up()

    def validate(self) -> None:
        if self.min_nbrs > self.max_nbrs:
            raise ValueError(
                f"min_nbrs ({self.min_nbrs}) must not exceed max_nbrs ({self.max_nbrs})"
            )

    def fit(self, train: Train) -> None:
        from recarena_adapters._numerics.neighbours import Neighbourhoods

        is_explicit = self.feedback == "explicit"
        ratings = None
        if is_explicit:
            self._scaler = RatingScaler.from_scale(train)
            ratings = self._scaler.transform(train.ratings)
        model = self._train(train, ratings, **get_library_params(self))
        ids = train.users if self._user_based else train.items
        means = model.user_means if self._user_based else model.item_means
        self._means = means if is_explicit else np.zeros(ids.max() + 1)
        self._neighbourhoods = Neighbourhoods(
            self._get_similarities(),
            train.matrix(ratings - means[ids] if is_explicit else None),
            self._user_based,
            self.max_nbrs,
            self.min_nbrs,
            self.min_sim,
            average=is_explicit,
        )

    def score(self, users: np.ndarray) -> np.ndarray:
        means = self._means[users, None] if self._user_based else self._means
        return self._scaler.inverse_transform(means + self._neighbourhoods.score(users))

    def predict(self, pairs: Pairs) -> np.ndarray:
        means = self._means[pairs.users if self._user_based else pairs.items]
        return self._scaler.inverse_transform(means + self._neighbourhoods.predict(pairs))

    def _get_similarities(self) -> Any:
        """Return the similarity matrix, or an object that computes its rows when indexed."""
        raise NotImplementedError


class ItemKNN(_KNN):
    """The item's mean, adjusted by the user's ratings of the nearest items (centred cosine)."""

    _scorer_path = ("lenskit.knn", "ItemKNNScorer")
    _reads_history = True
    _user_based = False
    algorithm = "Item kNN"

    save_nbrs: int | None = param(None, at_least=1)

    def _get_similarities(self) -> Any:
        # LensKit's rows are the rated items. The matrix is symmetric unless they are truncated.
        matrix = self._model.sim_matrix.to_scipy()
        return matrix if self.save_nbrs is None else matrix.T.tocsr()

    def fold_in(self, histories: Train) -> Adapter:
        values = None
        if self.feedback == "explicit":
            values = self._scaler.transform(histories.ratings) - self._means[histories.items]
        neighbourhoods = self._neighbourhoods.replace_users(histories.matrix(values))
        return copy_with(self, _neighbourhoods=neighbourhoods)

    def item_similarities(self, items: np.ndarray) -> Any:
        return self._neighbourhoods.similarities[items]


@dataclass(frozen=True)
class _Cosines:
    """The user-user cosine matrix, whose rows are computed on demand."""

    vectors: Any
    transposed: Any

    def __getitem__(self, users: np.ndarray) -> Any:
        similarities = (self.vectors[users] @ self.transposed).tocoo()
        similarities.data[users[similarities.row] == similarities.col] = (
            0  # exclude self-similarity
        )
        return similarities


class UserKNN(_KNN):
    """The user's mean, adjusted by the nearest users' ratings of the item (centred cosine)."""

    _scorer_path = ("lenskit.knn", "UserKNNScorer")
    _user_based = True

    def _get_similarities(self) -> Any:
        return _Cosines(self._model.user_vectors, self._model.user_vectors.T.tocsr())


class EASE(_LensKit, ItemItemAdapter):
    """A ridge regression of each item on all the others, in closed form (Steck, 2019)."""

    _scorer_path = ("lenskit.knn", "EASEScorer")
    _reads_history = True
    algorithm = "EASE"

    regularization: float = param(1.0, Range(20, 5000, log=True), at_least=EPSILON)

    def memory_needed(self, size: Size) -> int:
        return 3 * 4 * size.items**2

    def similarities(self, train: Train) -> Any:
        return self._train(train, None, **get_library_params(self)).weights


class SLIM(_LensKit, ItemItemAdapter):
    """A sparse, non-negative regression of each item on the others (Ning and Karypis, 2011)."""

    _scorer_path = ("lenskit.knn", "SLIMScorer")
    _reads_history = True

    l1_reg: float = param(1.0, Range(0.1, 10, log=True), at_least=EPSILON)
    l2_reg: float = param(1.0, Range(1, 1000, log=True), at_least=EPSILON)
    max_iters: int = param(100, at_least=1)
    max_nbrs: int | None = param(None, at_least=1)

    def similarities(self, train: Train) -> Any:
        return self._train(train, None, **get_library_params(self)).weights

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        scores = super().library_scores(pairs)
        return np.where(scores == 0, np.nan, scores)  # its 0 means that no weight applies
