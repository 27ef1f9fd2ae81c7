from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from recarena_adapters import Factors, Pairs, Range, Train, param
from recarena_adapters._numerics import fold_in
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.native.mf.rating_matrix import RatingCSR
from recarena_adapters.native.mf.solvers import EPSILON, Factorisation, Penalty, Solution, fit_sgd

LINEAR_LINK_OFFSET = 1.0  # standard deviations from the linear link's zero up to the mean rating


class PMF(Factorisation):
    """Probabilistic matrix factorisation, no biases.

    r(u, i) ~ Normal(link(p_u . q_i), sigma^2), with Gaussian priors on the vectors

    Stochastic gradient descent finds the MAP estimate (Salakhutdinov and Mnih, 2007).
    The prior's penalty applies once for each rating. The `linear` link starts a standard deviation
    below the mean rating, which leaves a factor to do the work of biases; the `logistic` one spans
    the rating scale. If `constrained`, p_u = y_u + the mean of w_k over the items k that u rated,
    which helps users with few ratings.
    """

    citation = "Salakhutdinov and Mnih (2007). Probabilistic Matrix Factorization. NIPS."

    factors: int = param(64, Range(16, 160, log=True), at_least=1)
    regularization: float = param(0.045, Range(0.025, 0.2, log=True))
    learning_rate: float = param(0.05, Range(0.015, 0.08, log=True), at_least=EPSILON)
    epochs: int = param(15, at_least=1)
    link: Literal["linear", "logistic"] = "linear"
    constrained: bool = False

    _state_attributes: ClassVar = {"scaler": "_scaler"}

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls(epochs=1), cls(epochs=1, constrained=True))

    def factorise(self, train: Train) -> Factors:
        is_logistic = self.link == "logistic"
        self._scaler = _build_logistic_scaler(train) if is_logistic else _build_linear_scaler(train)
        matrix = RatingCSR.from_train(train, self._scaler)
        rng = np.random.default_rng(train.seed)
        solution = Solution.from_random(matrix, self.factors, rng)
        p, q = solution.vectors
        # Start near the mean rating, which an id with few ratings would be slow to reach.
        mean = matrix.values.mean(dtype=float)
        p[:, 0], q[:, 0] = np.sqrt(abs(mean)), np.sign(mean) * np.sqrt(abs(mean))

        constraints = np.zeros_like(q) if self.constrained else None
        penalty = Penalty(self.regularization, ridge=0, biased=False)
        schedule = self.epochs, self.learning_rate
        fit_sgd(
            matrix, solution, penalty, *schedule, rng, logistic=is_logistic, constraints=constraints
        )
        if constraints is not None:
            inverse_counts = 1 / np.diff(matrix.starts).astype(np.float32)[train.users]
            p += train.matrix(inverse_counts) @ constraints
        return Factors(p, q)

    def score(self, users: np.ndarray) -> np.ndarray:
        return self._to_ratings(super().score(users))

    def predict(self, pairs: Pairs) -> np.ndarray:
        return self._to_ratings(super().predict(pairs))

    @cached_property
    def _fold_in_function(self) -> Callable[..., np.ndarray]:
        train = self._to_products(self._training_set())
        rule = fold_in.fit_posterior_mean(self.fitted.users, self.fitted.items, train)
        return lambda histories: rule(self._to_products(histories))

    def _to_products(self, rows: Train) -> Train:
        """Invert `_to_ratings`, clipping where the inverse logistic link would be infinite."""
        scaled = self._scaler.transform(rows.ratings)
        if self.link == "logistic":
            scaled = 2 * np.arctanh(scaled.clip(-1.7, 1.7) / 2)
        return replace(rows, ratings=scaled)

    def _to_ratings(self, products: np.ndarray) -> np.ndarray:
        """Map dot products through the link function to the rating scale."""
        return self._scaler.inverse_transform(
            2 * np.tanh(products / 2) if self.link == "logistic" else products
        )


def _build_linear_scaler(train: Train) -> RatingScaler:
    standard = RatingScaler.from_moments(train)
    return RatingScaler(standard.offset - LINEAR_LINK_OFFSET * standard.unit, standard.unit)


def _build_logistic_scaler(train: Train) -> RatingScaler:
    """Map the scale to -2 to 2, the range of the link 2 tanh(x / 2), whose slope at 0 is 1."""
    low, high = train.scale or (train.ratings.min(), train.ratings.max())
    return RatingScaler(float(low + high) / 2, float(high - low) / 4)
