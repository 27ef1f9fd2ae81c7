from typing import ClassVar, Literal

import numpy as np

from recarena_adapters import Factors, Features, Range, Table, Train, param
from recarena_adapters._numerics.biases import DAMPING, fit_damped_biases
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.native.mf.attributes import (
    append_attributes,
    filter_features,
    predict_from_attributes,
)
from recarena_adapters.native.mf.rating_matrix import RatingCSR
from recarena_adapters.native.mf.solvers import (
    EPSILON,
    Factorisation,
    Penalty,
    Solution,
    fit_als,
    fit_sgd,
)

PRIOR_STRENGTH = 2.0  # the weight, in ratings, of the vector that the attributes predict
MAX_TABLE_SIZE = 30  # rows or columns of the table


class ContextualMF(Factorisation):
    """Factors of the ratings with attributes appended.

    r(u, i) = mean + b_u + b_i + p_u . q_i;  has(u, a) = p_u . q_a;  has(i, g) = p_g . q_i

    The rating matrix gains a column for each value a of a user attribute and a row for each value
    g of an item attribute, on the ratings' scale, and each such entry weighs `context_weight`
    ratings. This is a form of collective matrix factorisation (Singh and Gordon, 2008). Biases and
    vectors are also shrunk towards a regression on the attributes, and a cold id gets just that
    prediction. So context dominates for an id with few ratings, and fades with many. The `solver`
    is that of `native.rsvd`, or that of `native.als_wr`, which does best with twice the ridge.
    """

    citation = (
        "Singh and Gordon (2008). Relational Learning via Collective Matrix Factorization. KDD."
    )

    factors: int = param(64, Range(16, 160, log=True), at_least=1)
    context_weight: float = param(1.0, Range(0.2, 2, log=True), at_least=EPSILON)
    regularization: float = param(0.04, Range(0.01, 0.12, log=True))
    ridge: float = param(3.0, Range(0.5, 20, log=True))
    solver: Literal["sgd", "als"] = "sgd"
    learning_rate: float = param(0.07, at_least=EPSILON, when={"solver": "sgd"})
    epochs: int = param(15, at_least=1)

    _state_attributes: ClassVar = {"table": "_table"}

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls(epochs=1), cls(epochs=1, solver="als"))

    @property
    def scores_cold(self) -> bool:
        return True

    def factorise(self, train: Train) -> Factors:
        scaler = RatingScaler.from_moments(train)
        rng = np.random.default_rng(train.seed)
        ratings = RatingCSR.from_train(train, scaler)
        features = train.user_features, train.item_features
        counts = [rating_counts for rating_counts, _ in ratings.count_entries()]
        priors = _predict_prior_biases(train, ratings, counts)
        ratings.values[:] -= priors[0][train.users] + priors[1][train.items]

        users, items = (
            filter_features(table, rating_counts > 0)
            for table, rating_counts in zip(features, counts, strict=True)
        )
        matrix = append_attributes(ratings, users, items, self.context_weight, rng)
        solution = self._fit_solution(matrix, rng)
        (p, user_biases), (q, item_biases) = (
            _shrink_to_priors(
                table,
                vectors[: len(rating_counts)],
                biases[: len(rating_counts)] + prior,
                rating_counts,
            )
            for table, vectors, biases, prior, rating_counts in zip(
                features, solution.vectors, solution.biases, priors, counts, strict=True
            )
        )
        rows, user_means = _compute_group_means(users, p, counts[0])
        columns, item_means = _compute_group_means(items, q, counts[1])
        self._table = Table(rows, columns, scaler.unit * user_means @ item_means.T)
        return scaler.build_factors(p, q, (user_biases, item_biases))

    def tables(self) -> dict[str, Table]:
        """Tabulate the mean of p . q for each user attribute and each item attribute."""
        title = "Who likes what, in rating points beyond the biases"
        return {title: self._table} if self._table.values.size else {}

    def _fit_solution(self, matrix: RatingCSR, rng: np.random.Generator) -> Solution:
        solution = Solution.from_random(matrix, self.factors, rng)
        penalty = Penalty(self.regularization, self.ridge, biased=True)
        if self.solver == "als":
            fit_als(matrix, solution, penalty, self.epochs)
        else:
            fit_sgd(matrix, solution, penalty, self.epochs, self.learning_rate, rng)
        return solution


def _predict_prior_biases(
    train: Train, ratings: RatingCSR, counts: list[np.ndarray]
) -> list[np.ndarray]:
    """Predict each user's bias from their attributes, and each item's."""
    damped = fit_damped_biases(train.users, train.items, ratings.values, ratings.shape)
    entities = (train.user_features, damped.users), (train.item_features, damped.items)
    priors = []
    for (features, biases), rating_counts in zip(entities, counts, strict=True):
        # This is also the factor by which damping has scaled the bias.
        confidence = rating_counts / (rating_counts + DAMPING)
        undamped = biases / np.where(rating_counts > 0, confidence, 1)
        prior = predict_from_attributes(features, undamped[:, None], confidence)
        priors.append(prior[:, 0].astype(np.float32))
    return priors


def _shrink_to_priors(
    features: Features, vectors: np.ndarray, biases: np.ndarray, rating_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink the vectors of ids with few ratings towards what their attributes predict.

    An id with no rating gets that vector, and that bias too.
    """
    prior = predict_from_attributes(features, np.column_stack([vectors, biases]), rating_counts)
    prior = prior.astype(np.float32)
    shrinkage = (rating_counts == 0).astype(np.float32)
    shrinkage[features.owners] = PRIOR_STRENGTH / (rating_counts[features.owners] + PRIOR_STRENGTH)
    shrunk = vectors + shrinkage[:, None] * (prior[:, :-1] - vectors)
    return shrunk, np.where(rating_counts, biases, prior[:, -1])


def _compute_group_means(
    features: Features, vectors: np.ndarray, rating_counts: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Return the names and centred mean vectors of the most rated attribute values."""
    membership = features.matrix().T
    totals = membership @ rating_counts
    names = features.names
    top_columns = np.sort(np.argsort(-totals, kind="stable")[:MAX_TABLE_SIZE])
    weighted = rating_counts[:, None].astype(np.float32) * vectors
    means = membership[top_columns] @ weighted / totals[top_columns, None]
    overall_mean = weighted.sum(axis=0) / rating_counts.sum()
    return [names[column] for column in top_columns], means - overall_mean
