from functools import partial
from typing import ClassVar

import numpy as np

from recarena_adapters import Epochs, Factors, Range, Train, param
from recarena_adapters._numerics import fold_in
from recarena_adapters._numerics.biases import DAMPING
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.native.mf.rating_matrix import RatingCSR
from recarena_adapters.native.mf.solvers import CG_STEPS, Factorisation, Penalty, Solution, fit_als


class ALSWR(Factorisation):
    """Weighted-lambda alternating least squares.

    r(u, i) = mean + b_u + b_i + p_u . q_i

    The vector of an id with n ratings has the penalty (regularization n + ridge) |v|^2. Zhou et al.
    (2008) have neither the biases nor the ridge, which lets one setting suit small and large data.
    Each regression takes `cg_steps` of conjugate gradients from its previous solution; one more
    step than there are factors makes it exact. Ratings are standardised first.
    """

    algorithm = "Biased MF"
    citation = (
        "Zhou, Wilkinson, Schreiber and Pan (2008). Large-Scale Parallel Collaborative Filtering "
        "for the Netflix Prize. AAIM."
    )

    factors: int = param(32, Range(8, 96, log=True), at_least=1)
    regularization: float = param(0.03, Range(0.005, 0.15, log=True))
    ridge: float = param(8.0, Range(1, 30, log=True))
    epochs: int = param(10, Epochs(2, 50), at_least=1)
    cg_steps: int = param(CG_STEPS, at_least=1)
    biased: bool = True

    _state_attributes: ClassVar = {"scaler": "_scaler"}

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls(epochs=1))

    def factorise(self, train: Train) -> Factors:
        self._scaler = scaler = RatingScaler.from_moments(train)
        matrix = RatingCSR.from_train(train, scaler)
        solution = Solution.from_random(matrix, self.factors, np.random.default_rng(train.seed))
        penalty = Penalty(self.regularization, self.ridge, self.biased)

        def build_factors() -> Factors:
            return scaler.build_factors(*solution.vectors, solution.biases)

        on_epoch = partial(self.end_epoch, build_factors)
        fit_als(matrix, solution, penalty, self.epochs, self.cg_steps, on_epoch)
        return build_factors()

    def user_vectors(self, histories: Train) -> np.ndarray:
        items = self.fitted.items
        rating_counts = np.bincount(histories.users)
        residuals = histories.ratings - items[histories.items, -1] - self._scaler.offset
        ridges = np.repeat(
            (self.regularization * rating_counts + self.ridge)[:, None] + 1e-9,
            items.shape[1] - 1,
            1,
        )
        ridges[:, -1] = DAMPING if self.biased else np.inf
        vectors = fold_in.solve_users(
            histories, items[:, :-1], residuals.astype(float), ridges=ridges
        )
        vectors[:, -1] += self._scaler.offset
        return np.column_stack([vectors, np.ones(len(rating_counts))])
