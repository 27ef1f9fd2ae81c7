import numpy as np

from recarena_adapters import FactorAdapter, Factors, Range, Size, Train, Weight, param
from recarena_adapters._numerics.warmup import warm_up_kernels

# Up to this width Lanczos is no faster, and it restarts at random if it exhausts the rank.
MAX_DENSE_WIDTH = 100
MIN_NORM = 1e-6  # a user vector with a smaller norm is rounding error


class PureSVD(FactorAdapter):
    """Truncated SVD of the matrix of positives.

    score(u, i) = x_u Q q_i, where x_u is the user's row of that matrix, and the columns of Q are
    its leading right singular vectors. A user whose row is orthogonal to them gets no scores.
    """

    imports = ("scipy.sparse.linalg",)
    citation = (
        "Cremonesi, Koren and Turrin (2010). Performance of Recommender Algorithms on Top-N "
        "Recommendation Tasks. RecSys."
    )

    factors: int = param(16, Range(2, 256, log=True), at_least=1)
    weight: Weight = "binary"

    @classmethod
    def warm_up(cls) -> None:
        super().warm_up()
        warm_up_kernels(cls())

    def memory_needed(self, size: Size) -> int:
        # The Lanczos vectors, and the copies made to convert them to singular vectors.
        return 4 * 6 * min(self.factors, size.users, size.items) * (size.users + size.items)

    def factorise(self, train: Train) -> Factors:
        from scipy.sparse.linalg import svds

        positives = train.matrix(train.weights(self.weight))
        if max(self.factors, MAX_DENSE_WIDTH) < min(positives.shape):
            initial_vector = np.random.default_rng(train.seed).standard_normal(
                min(positives.shape), np.float32
            )
            _, _, right_vectors = svds(positives, self.factors, v0=initial_vector)
        else:
            _, _, right_vectors = np.linalg.svd(positives.toarray(), full_matrices=False)
        items = np.ascontiguousarray(right_vectors[: self.factors].T)
        return Factors(positives @ items, items)

    def user_vectors(self, histories: Train) -> np.ndarray:
        return histories.matrix(histories.weights(self.weight)) @ self.fitted.items

    def score(self, users: np.ndarray) -> np.ndarray:
        scores = super().score(users)
        scores[np.linalg.norm(self.fitted.users[users], axis=1) < MIN_NORM] = np.nan
        return scores
