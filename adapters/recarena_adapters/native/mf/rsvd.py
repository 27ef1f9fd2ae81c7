import numpy as np

from recarena_adapters import Factors, Range, Train, param
from recarena_adapters._numerics.scaling import RatingScaler
from recarena_adapters._numerics.warmup import warm_up_kernels
from recarena_adapters.native.mf.rating_matrix import RatingCSR
from recarena_adapters.native.mf.solvers import EPSILON, Factorisation, Penalty, Solution, fit_sgd


class RSVD(Factorisation):
    """Regularised SVD by stochastic gradient descent.

    r(u, i) = mean + b_u + b_i + p_u . q_i

    With `biased` this is Paterek's improved regularised SVD (2007); without, it is Funk's, with
    all the factors trained at once. The vector of an id with n ratings has the penalty
    (regularization n + ridge) |v|^2. Ratings are standardised first, so the settings suit any
    scale, and the learning rate falls to 0 over the epochs.
    """

    algorithm = "Biased MF"
    citation = (
        "Paterek (2007). Improving Regularized Singular Value Decomposition for Collaborative "
        "Filtering. KDD Cup and Workshop."
    )

    factors: int = param(64, Range(16, 160, log=True), at_least=1)
    regularization: float = param(0.04, Range(0.01, 0.12, log=True))
    ridge: float = param(2.5, Range(0.3, 15, log=True))
    learning_rate: float = param(0.07, Range(0.025, 0.12, log=True), at_least=EPSILON)
    epochs: int = param(15, at_least=1)
    biased: bool = True

    @classmethod
    def warm_up(cls) -> None:
        warm_up_kernels(cls(epochs=1))

    def factorise(self, train: Train) -> Factors:
        scaler = RatingScaler.from_moments(train)
        rng = np.random.default_rng(train.seed)
        matrix = RatingCSR.from_train(train, scaler)
        solution = Solution.from_random(matrix, self.factors, rng)
        penalty = Penalty(self.regularization, self.ridge, self.biased)
        fit_sgd(matrix, solution, penalty, self.epochs, self.learning_rate, rng)
        return scaler.build_factors(*solution.vectors, solution.biases)
