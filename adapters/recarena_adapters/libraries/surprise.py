"""Surprise's rating predictors.

For a pair with no neighbour, Surprise silently predicts a mean or a baseline. Here those
pairs are NaN, so that they get the fallback that every model shares and are counted.
"""

import os
import tempfile
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, Literal

import numpy as np

from recarena_adapters import (
    Adapter,
    Build,
    Choice,
    FactorAdapter,
    Factors,
    ModelError,
    Pairs,
    Range,
    Size,
    Train,
    Unsuited,
    param,
)
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters.arrays import find_row_starts
from recarena_adapters.libraries.common import get_library_params, score_per_user

Similarity = Literal["msd", "cosine", "pearson", "pearson_baseline"]

# How many dense n x n arrays each similarity allocates.
SQUARE_ARRAY_COUNTS = {"msd": 3, "cosine": 5, "pearson": 7, "pearson_baseline": 5}
BASELINE_OPTIONS = ("method", "n_epochs", "reg_u", "reg_i", "reg", "learning_rate")
NORMALISATION_ATTRIBUTES = ("means", "sigmas", "overall_sigma", "bu", "bi")
SIMILARITY_OPTIONS = ("name", "user_based", "min_support", "shrinkage")

# Conditions for `param(when=...)`.
BIASED = {"biased": True}
ALS = {"method": "als"}
SGD = {"method": "sgd"}
PEARSON_BASELINE = {"name": "pearson_baseline"}


def _import_surprise() -> Any:
    # Importing Surprise creates this directory, by default under the home directory.
    os.environ.setdefault("SURPRISE_DATA_FOLDER", tempfile.gettempdir())
    import surprise

    return surprise


def _group_rows(
    keys: np.ndarray, partner_ids: np.ndarray, ratings: np.ndarray, key_count: int
) -> dict:
    """Group the rows as a Trainset does: {key: [(partner_id, rating), ...]}.

    Equal tuples are interned, because a separate tuple for each row takes 130 bytes.
    """
    levels = np.unique(ratings)
    codes = partner_ids.astype(np.int64) * len(levels) + levels.searchsorted(ratings)
    unique_codes, inverse = np.unique(codes, return_inverse=True)
    ids, level_indices = np.divmod(unique_codes, len(levels))
    tuples = np.fromiter(zip(ids.tolist(), levels[level_indices].tolist(), strict=True), object)
    order = np.argsort(keys, kind="stable")
    rows = tuples[inverse[order]]
    bounds = pairwise(find_row_starts(keys[order], key_count).tolist())
    return {key: rows[start:stop].tolist() for key, (start, stop) in enumerate(bounds)}


class _Surprise(Adapter):
    learns_from = "ratings"
    requires = ("scikit-surprise==1.1.5",)
    build = Build(size="15 MB")
    imports = ("scipy.sparse",)
    citation = "Hug (2020). Surprise: A Python library for recommender systems. JOSS 5(52)."

    _truncates_ratings: ClassVar[bool] = (
        False  # whether the algorithm truncates ratings to integers
    )

    @classmethod
    def warm_up(cls) -> None:
        super().warm_up()
        _import_surprise()

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        ids = zip(pairs.users.tolist(), pairs.items.tolist(), strict=True)
        predictions = (self._model.predict(user, item, clip=False) for user, item in ids)
        scores = [
            np.nan if self._is_fallback(prediction) else prediction.est
            for prediction in predictions
        ]
        return self._scaler.inverse_transform(np.array(scores, float))

    def _is_fallback(self, prediction: Any) -> bool:
        return prediction.details["was_impossible"]

    def _train(self, algorithm: str, train: Train, **options: Any) -> Any:
        """Fit one of Surprise's classes, with our ids as its inner ids, on rescaled ratings."""
        surprise = _import_surprise()
        self._scaler = scaler = RatingScaler.from_scale(train)
        ratings = scaler.transform(train.ratings).astype(np.float64)
        if self._truncates_ratings:
            # Scale the ratings to 24-bit integers. Dividing by a power of two loses no precision.
            step = 2.0 ** (int(np.frexp(np.abs(ratings).max())[1]) - 24)
            self._scaler = replace(scaler, unit=scaler.unit * step)
            ratings = np.rint(ratings / step)
        trainset = surprise.Trainset(
            ur=_group_rows(train.users, train.items, ratings, train.n_users),
            ir=_group_rows(train.items, train.users, ratings, train.n_items),
            n_users=train.n_users,
            n_items=train.n_items,
            n_ratings=len(train),
            rating_scale=(ratings.min(), ratings.max()),
            raw2inner_id_users={user: user for user in range(train.n_users)},
            raw2inner_id_items={item: item for item in range(train.n_items)},
        )
        self._model = getattr(surprise, algorithm)(**options).fit(trainset)
        return self._model


class _Factorisation(_Surprise, FactorAdapter):
    def memory_needed(self, size: Size) -> int:
        return 3 * 8 * (size.users + size.items) * get_library_params(self)["n_factors"]

    def _extract_factors(self, users: np.ndarray, biased: bool) -> Factors:
        model = self._model
        biases = (model.trainset.global_mean + model.bu, model.bi) if biased else ()
        return self._scaler.build_factors(users, model.qi, biases)


class _GradientDescent(_Factorisation):
    n_epochs: int = param(20, Range(15, 60, log=True), at_least=1)
    init_mean: float = param(0.0, at_least=None)
    init_std_dev: float = param(0.1, Range(0.005, 0.1, log=True))
    lr_all: float = param(0.005, Range(0.003, 0.02, log=True))
    reg_all: float = param(0.02, Range(0.02, 0.3, log=True))
    lr_bu: float | None = param(None)
    lr_bi: float | None = param(None)
    lr_pu: float | None = param(None)
    lr_qi: float | None = param(None)
    reg_bu: float | None = param(None)
    reg_bi: float | None = param(None)
    reg_pu: float | None = param(None)
    reg_qi: float | None = param(None)


class SVD(_GradientDescent):
    """Matrix factorisation by stochastic gradient descent.

    r(u, i) = mean + b_u + b_i + p_u . q_i, or the product alone unless `biased`
    """

    algorithm = "Biased MF"

    n_factors: int = param(100, Range(16, 160, log=True), at_least=1)
    biased: bool = True
    lr_bu: float | None = param(None, when=BIASED)
    lr_bi: float | None = param(None, when=BIASED)
    reg_bu: float | None = param(None, when=BIASED)
    reg_bi: float | None = param(None, when=BIASED)

    def factorise(self, train: Train) -> Factors:
        model = self._train("SVD", train, random_state=train.seed, **get_library_params(self))
        return self._extract_factors(model.pu, self.biased)


class SVDpp(_GradientDescent):
    """SVD++: biased matrix factorisation that also learns from which items a user rated.

    r(u, i) = mean + b_u + b_i + q_i . (p_u + sum(y_j for j in I_u) / sqrt(|I_u|))
    """

    # This is the slowest model, so the search never exceeds the default `n_factors` or `n_epochs`.
    n_factors: int = param(20, Range(8, 20), at_least=1)
    n_epochs: int = param(20, at_least=1)
    lr_all: float = param(0.007, Range(0.003, 0.02, log=True))
    reg_all: float = param(0.02, Range(0.01, 0.2, log=True))
    lr_yj: float | None = param(None)
    reg_yj: float | None = param(None)

    def factorise(self, train: Train) -> Factors:
        # `cache_ratings` avoids a memory leak, and does not change the fit.
        options = get_library_params(self) | {"cache_ratings": True}
        model = self._train("SVDpp", train, random_state=train.seed, **options)
        weights = np.bincount(train.users)[train.users] ** -0.5
        return self._extract_factors(model.pu + train.matrix(weights) @ model.yj, biased=True)


class NMF(_Factorisation):
    """Non-negative matrix factorisation by multiplicative updates."""

    n_factors: int = param(15, Range(5, 60, log=True), at_least=1)
    n_epochs: int = param(50, Range(25, 100, log=True), at_least=1)
    biased: bool = False
    reg_pu: float = param(0.06, Range(0.03, 0.5, log=True))
    reg_qi: float = param(0.06, Range(0.03, 0.5, log=True))
    reg_bu: float = param(0.02, when=BIASED)
    reg_bi: float = param(0.02, when=BIASED)
    lr_bu: float = param(0.005, when=BIASED)
    lr_bi: float = param(0.005, when=BIASED)
    init_low: float = param(0.0)
    init_high: float = param(1.0)

    def factorise(self, train: Train) -> Factors:
        if train.ratings.min() < 0:
            raise Unsuited("non-negative factors cannot fit negative ratings")
        model = self._train("NMF", train, random_state=train.seed, **get_library_params(self))
        return self._extract_factors(model.pu, self.biased)


class CoClustering(_Surprise, FactorAdapter):
    """The mean rating of a user-item co-cluster, adjusted by the user's and the item's means."""

    _truncates_ratings = True

    n_cltr_u: int = param(3, Range(2, 10), at_least=1)
    n_cltr_i: int = param(3, Range(2, 10), at_least=1)
    n_epochs: int = param(20, at_least=1)

    def factorise(self, train: Train) -> Factors:
        model = self._train(
            "CoClustering", train, random_state=train.seed, **get_library_params(self)
        )
        users = model.avg_cocltr[model.cltr_u]
        items = np.eye(self.n_cltr_i)[model.cltr_i]
        user_bias = model.user_mean - model.avg_cltr_u[model.cltr_u]
        item_bias = model.item_mean - model.avg_cltr_i[model.cltr_i]
        return self._scaler.build_factors(users, items, (user_bias, item_bias))


class SlopeOne(_Surprise):
    """The user's mean, plus how far this item is usually rated above those that the user rated."""

    family = "neighbours"
    _truncates_ratings = True
    _state_attributes: ClassVar = {
        "scaler": "_scaler",
        "co_rated": "_co_rated",
        "deviations": "_deviations",
        "means": "_means",
        "rated": "_rated",
    }

    def memory_needed(self, size: Size) -> int:
        return (2 * 8 + 1) * size.items**2

    def fit(self, train: Train) -> None:
        model = self._train("SlopeOne", train)
        # Modify these items x items arrays in place. Surprise reads no deviation whose count is 0.
        self._co_rated = np.minimum(model.freq, 1, out=model.freq)
        np.copyto(model.dev, 0, where=self._co_rated == 0)
        self._deviations = model.dev
        self._means = np.array(model.user_mean)
        self._rated = train.matrix(np.ones(len(train), self._co_rated.dtype))

    def score(self, users: np.ndarray) -> np.ndarray:
        rated = self._rated[users]
        sums = -(rated @ self._deviations)  # dev.T is -dev
        return self._compute_ratings(self._means[users, None], sums, rated @ self._co_rated)

    def predict(self, pairs: Pairs) -> np.ndarray:
        def predict_user(user: int, items: np.ndarray) -> np.ndarray:
            block = np.ix_(items, self._get_rated_items(user))
            sums = self._deviations[block].sum(axis=1)
            counts = self._co_rated[block].sum(axis=1)
            return self._compute_ratings(self._means[user], sums, counts)

        return score_per_user(pairs, predict_user)

    def _compute_ratings(
        self, means: np.ndarray, sums: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        return self._scaler.inverse_transform(means + sums / np.where(counts, counts, np.nan))

    def _get_rated_items(self, user: int) -> np.ndarray:
        return self._rated.indices[self._rated.indptr[user] : self._rated.indptr[user + 1]]

    def _is_fallback(self, prediction: Any) -> bool:
        return not self._co_rated[prediction.iid, self._get_rated_items(prediction.uid)].any()


class _WithBaselines(_Surprise):
    """A model that takes Surprise's `bsl_options`."""

    method: Literal["als", "sgd"] = "als"
    n_epochs: int | None = param(None, at_least=1)  # 10 for ALS, 20 for SGD
    reg_u: float = param(15.0, when=ALS)
    reg_i: float = param(10.0, when=ALS)
    reg: float = param(0.02, when=SGD)
    learning_rate: float = param(0.005, when=SGD)

    def _collect_options(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class Baseline(_WithBaselines, FactorAdapter):
    """The global mean plus regularised biases: r(u, i) = mean + b_u + b_i"""

    family = "baselines"
    reg_u: float = param(15.0, Range(0.5, 50, log=True), when=ALS)
    reg_i: float = param(10.0, Range(0.5, 50, log=True), when=ALS)
    reg: float = param(0.02, Range(0.005, 0.2, log=True), when=SGD)
    learning_rate: float = param(0.005, Range(0.002, 0.02, log=True), when=SGD)

    def factorise(self, train: Train) -> Factors:
        options = self._collect_options(BASELINE_OPTIONS)
        model = self._train("BaselineOnly", train, bsl_options=options, verbose=False)
        users, items = np.empty((train.n_users, 0)), np.empty((train.n_items, 0))
        return self._scaler.build_factors(
            users, items, (model.trainset.global_mean + model.bu, model.bi)
        )


class _KNN(_WithBaselines):
    """r(u, i) = centre + spread * the neighbours' weighted mean of (rating - centre) / spread"""

    family = "neighbours"
    _class_name: ClassVar[str]

    k: int = param(40, Range(10, 100, log=True), at_least=1)
    min_k: int = param(1, Range(1, 10, log=True), at_least=1)
    name: Similarity = param("msd", Choice("msd", "pearson_baseline"))
    user_based: bool = param(True, Choice(True, False))
    min_support: int = param(1, at_least=1)
    shrinkage: float = param(100.0, when=PEARSON_BASELINE)

    _state_attributes: ClassVar = {
        "scaler": "_scaler",
        "statistics": "_statistics",
        "neighbourhoods": "_neighbourhoods",
    }

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.algorithm = "" if self.user_based else "Item kNN"

    @classmethod
    def warm_up(cls) -> None:
        from recarena_adapters._numerics import neighbours

        super().warm_up()
        neighbours.warm_up()

    def validate(self) -> None:
        if self.min_k > self.k:
            raise ValueError(f"min_k ({self.min_k}) must not exceed k ({self.k})")

    def memory_needed(self, size: Size) -> int:
        return (
            SQUARE_ARRAY_COUNTS[self.name]
            * 8
            * (size.users if self.user_based else size.items) ** 2
        )

    def fit(self, train: Train) -> None:
        from recarena_adapters._numerics.neighbours import Neighbourhoods

        try:
            model = self._train(
                self._class_name,
                train,
                k=self.k,
                min_k=self.min_k,
                sim_options=self._collect_options(SIMILARITY_OPTIONS),
                bsl_options=self._collect_options(BASELINE_OPTIONS),
                verbose=False,
            )
        except ZeroDivisionError as error:
            raise ModelError(
                f"the {self.name} similarity divides by zero where shared ratings are all 0 "
                "or never vary; set name to msd or pearson"
            ) from error
        self._statistics: dict[str, Any] = {
            name: getattr(model, name, None) for name in NORMALISATION_ATTRIBUTES
        }
        self._statistics["global_mean"] = model.trainset.global_mean
        centre, spread = self._get_centre_and_spread(train.users, train.items)
        residuals = train.matrix((self._scaler.transform(train.ratings) - centre) / spread)
        self._neighbourhoods = Neighbourhoods(
            model.sim, residuals, self.user_based, self.k, self.min_k
        )

    def score(self, users: np.ndarray) -> np.ndarray:
        centre, spread = self._get_centre_and_spread(
            users[:, None], np.arange(self._neighbourhoods.values.shape[1])
        )
        return self._scaler.inverse_transform(centre + spread * self._neighbourhoods.score(users))

    def predict(self, pairs: Pairs) -> np.ndarray:
        centre, spread = self._get_centre_and_spread(pairs.users, pairs.items)
        return self._scaler.inverse_transform(centre + spread * self._neighbourhoods.predict(pairs))

    def _get_centre_and_spread(self, users: np.ndarray, items: np.ndarray) -> tuple[Any, Any]:
        """Return the centre and the spread of these pairs' ratings."""
        return 0.0, 1.0

    def _is_fallback(self, prediction: Any) -> bool:
        return prediction.details.get("actual_k", 0) < self.min_k


class _PlainKNN(_KNN):
    """A kNN that fits baselines only if its similarity needs them."""

    method: Literal["als", "sgd"] = param("als", when=PEARSON_BASELINE)
    n_epochs: int | None = param(None, at_least=1, when=PEARSON_BASELINE)
    reg_u: float = param(15.0, when=PEARSON_BASELINE | ALS)
    reg_i: float = param(10.0, when=PEARSON_BASELINE | ALS)
    reg: float = param(0.02, when=PEARSON_BASELINE | SGD)
    learning_rate: float = param(0.005, when=PEARSON_BASELINE | SGD)


class KNNBasic(_PlainKNN):
    """The weighted mean rating of the k nearest users, or items."""

    _class_name = "KNNBasic"


class KNNMeans(_PlainKNN):
    """Nearest neighbours, on ratings centred by each user's (or item's) mean."""

    _class_name = "KNNWithMeans"

    def _get_centre_and_spread(self, users: np.ndarray, items: np.ndarray) -> tuple[Any, Any]:
        return self._statistics["means"][users if self.user_based else items], 1.0


class KNNZScore(_PlainKNN):
    """Nearest neighbours, on each user's (or item's) z-scores."""

    _class_name = "KNNWithZScore"

    def _get_centre_and_spread(self, users: np.ndarray, items: np.ndarray) -> tuple[Any, Any]:
        ids = users if self.user_based else items
        # The spread is 0 only if all ratings are the same, and then any non-zero value works.
        spread = self._statistics["sigmas"][ids] if self._statistics["overall_sigma"] else 1.0
        return self._statistics["means"][ids], spread


class KNNBaseline(_KNN):
    """Nearest neighbours, on the residuals of the global mean and the user and item biases."""

    _class_name = "KNNBaseline"

    def _get_centre_and_spread(self, users: np.ndarray, items: np.ndarray) -> tuple[Any, Any]:
        mean = self._statistics["global_mean"]
        user_biases = self._statistics["bu"]
        item_biases = self._statistics["bi"]
        if not (np.isfinite(user_biases).all() and np.isfinite(item_biases).all()):
            raise ModelError("diverged: its biases are not finite; try a lower learning rate")
        return mean + user_biases[users] + item_biases[items], 1.0
