"""scikit-learn's decompositions, of the matrix of users by items."""

from typing import Literal

import numpy as np

from recarena_adapters import (
    Build,
    Epochs,
    FactorAdapter,
    Factors,
    Pairs,
    Range,
    Size,
    Train,
    Weight,
    param,
)
from recarena_adapters.libraries.common import get_library_params


class _Decomposition(FactorAdapter):
    requires = ("scikit-learn==1.10.0",)
    build = Build(size="40 MB")
    imports = ("sklearn.decomposition",)
    citation = "Pedregosa et al. (2011). Scikit-learn: Machine Learning in Python. JMLR 12."

    n_components: int = param(10, Range(8, 128, log=True), at_least=1)
    weight: Weight = "binary"

    def memory_needed(self, size: Size) -> int:
        return 4 * 8 * (size.users + size.items) * self.n_components


class LDA(_Decomposition):
    """Latent Dirichlet allocation (Blei, Ng and Jordan, 2003), of users as documents of items.

    It learns by online variational Bayes, which unlike the batch method can be stopped early.
    """

    doc_topic_prior: float | None = param(None, Range(0.05, 1, log=True), at_least=1e-9)
    topic_word_prior: float | None = param(None, Range(0.01, 1, log=True), at_least=1e-9)
    max_iter: int = param(10, Epochs(3, 60), at_least=1)

    def validate(self) -> None:
        for name in ("doc_topic_prior", "topic_word_prior"):
            prior = getattr(self, name)
            if prior is not None and prior > 1:
                raise ValueError(f"{name} must be at most 1, not {prior}")

    def factorise(self, train: Train) -> Factors:
        from sklearn.decomposition import LatentDirichletAllocation

        counts = train.matrix(train.weights(self.weight))
        options = get_library_params(self, "weight")
        options |= {"total_samples": train.n_users, "random_state": train.seed}
        model = LatentDirichletAllocation(**options)
        self._model = model
        self._counts = counts

        def get_factors() -> Factors:
            return Factors(model.transform(counts), self._normalise_topics().T.copy())

        for _ in range(self.max_iter):
            model.partial_fit(counts)
            self.end_epoch(get_factors)
        return get_factors()

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        mixtures = self._model.transform(self._counts[pairs.users])
        return (mixtures @ self._normalise_topics())[np.arange(len(pairs)), pairs.items]

    def _normalise_topics(self) -> np.ndarray:
        return self._model.components_ / self._model.components_.sum(axis=1, keepdims=True)


class NMF(_Decomposition):
    """Non-negative factors of the positives, with every other pair as 0 (Lee and Seung, 1999)."""

    n_components: int = param(
        10, Range(8, 128, log=True), at_least=1, departure="scikit-learn's is one for each item"
    )
    beta_loss: Literal["frobenius", "kullback-leibler"] = "frobenius"
    alpha_W: float = param(0.0, Range(1e-5, 1e-2, log=True))
    max_iter: int = param(200, at_least=1)

    def factorise(self, train: Train) -> Factors:
        from sklearn import decomposition

        solver = "cd" if self.beta_loss == "frobenius" else "mu"
        options = get_library_params(self, "weight") | {
            "solver": solver,
            "random_state": train.seed,
        }
        model = self._model = decomposition.NMF(**options)
        users = model.fit_transform(train.matrix(train.weights(self.weight)))
        return Factors(users, model.components_.T.copy())

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        return self._model.inverse_transform(self.fitted.users)[pairs.users, pairs.items]
