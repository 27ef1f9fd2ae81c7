"""LightFM's ranking models, from lightfm-next: a fork that supports current Python versions."""

from collections.abc import Callable, Iterator
from itertools import islice, repeat
from typing import Any, ClassVar, Literal

import numpy as np

from recarena_adapters import (
    Build,
    Epochs,
    FactorAdapter,
    Factors,
    ModelError,
    Pairs,
    Range,
    Size,
    Train,
    Weight,
    param,
)
from recarena_adapters.arrays import build_dense_index
from recarena_adapters.libraries.common import build_labelled_pairs, get_library_params
from recarena_adapters.pointwise import DesignMatrix

ADAGRAD = {"learning_schedule": "adagrad"}
ADADELTA = {"learning_schedule": "adadelta"}


class _LightFM(FactorAdapter):
    """With `features`, an id's vector and bias are its own plus those of its attributes."""

    requires = ("lightfm-next==1.19.0",)
    build = Build(size="60 MB", mend="LightFM may be built from source: install a C compiler")
    imports = ("lightfm",)
    citation = (
        "Kula (2015). Metadata Embeddings for User and Item Cold-start Recommendations. CBRecSys."
    )

    _loss: ClassVar[str]

    no_components: int = param(10, Range(10, 128, log=True), at_least=1)
    epochs: int = param(
        30, Epochs(8, 150), at_least=1, departure="LightFM's is 1, which barely starts the fit"
    )
    learning_schedule: Literal["adagrad", "adadelta"] = "adagrad"
    learning_rate: float = param(0.05, Range(0.015, 0.1, log=True), at_least=1e-9, when=ADAGRAD)
    rho: float = param(0.95, Range(0.7, 0.97), at_least=1e-9, when=ADADELTA)
    epsilon: float = param(1e-6, Range(1e-7, 1e-5, log=True), when=ADADELTA)
    item_alpha: float = param(0.0, Range(1e-6, 1e-3, log=True))
    user_alpha: float = param(0.0, Range(1e-6, 1e-3, log=True))
    features: bool = False

    def validate(self) -> None:
        if self.rho >= 1:
            raise ValueError(f"rho must be below 1, not {self.rho}")

    @property
    def scores_cold(self) -> bool:
        return self.features

    def repeats(self, threads: int) -> bool:
        return threads == 1

    def memory_needed(self, size: Size) -> int:
        return 5 * 4 * (size.users + size.items) * self.no_components  # with the optimiser's state

    def factorise(self, train: Train) -> Factors:
        from lightfm import LightFM
        from scipy.sparse import coo_matrix

        users = self._user_design = DesignMatrix.from_ids(
            train.users, train.user_features, self.features
        )
        items = self._item_design = DesignMatrix.from_ids(
            train.items, train.item_features, self.features
        )
        options = get_library_params(self, "epochs", "features", "weight", "negatives")
        model = self._model = LightFM(loss=self._loss, random_state=train.seed, **options)
        # Exclude cold ids, which would be sampled as negatives and so learn low scores.
        features = {
            "user_features": users.matrix[users.warm],
            "item_features": items.matrix[items.warm],
        }

        def build_matrices(pairs: Pairs, **values: np.ndarray) -> dict[str, Any]:
            """Build one COO matrix of warm users by warm items for each array in `values`."""
            cells = (
                build_dense_index(users.warm)[pairs.users],
                build_dense_index(items.warm)[pairs.items],
            )
            return {
                name: coo_matrix((entries, cells), copy=True) for name, entries in values.items()
            }

        def get_factors() -> Factors:
            user_bias, user_vectors = model.get_user_representations(users.matrix)
            item_bias, item_vectors = model.get_item_representations(items.matrix)
            return Factors.biased(user_vectors, item_vectors, user_bias, item_bias)

        for inputs in islice(self._iter_epoch_inputs(train, build_matrices), self.epochs):
            try:
                model.fit_partial(**inputs, **features, num_threads=train.threads)
            except ValueError as error:
                if "Not all estimated parameters are finite" not in str(error):
                    raise
                raise ModelError("diverged: try a lower learning rate or smaller alphas") from error
            self.end_epoch(get_factors)
        return get_factors()

    def library_scores(self, pairs: Pairs) -> np.ndarray:
        inputs = {
            "user_features": self._user_design.matrix,
            "item_features": self._item_design.matrix,
        }
        return self._model.predict(pairs.users, pairs.items, **inputs)

    def _iter_epoch_inputs(
        self, train: Train, build_matrices: Callable[..., dict]
    ) -> Iterator[dict[str, Any]]:
        """Yield each epoch's rows, as arguments of `fit_partial`."""
        rows = {"interactions": train.weights("binary")}
        if weight := get_library_params(self).get("weight"):
            rows["sample_weight"] = train.weights(weight)
        return repeat(build_matrices(Pairs(train.users, train.items), **rows))


class WARP(_LightFM):
    """Factorisation with the weighted approximate-rank pairwise loss (Weston et al., 2011)."""

    _loss = "warp"

    weight: Weight = "binary"
    max_sampled: int = param(10, at_least=1)


class WARPkOS(_LightFM):
    """WARP on the `k`th best of `n` sampled positives (Weston, Yee and Weiss, 2013)."""

    _loss = "warp-kos"

    k: int = param(5, Range(2, 10), at_least=1)
    n: int = param(10, at_least=1)
    max_sampled: int = param(10, at_least=1)


class BPR(_LightFM):
    """Bayesian personalised ranking (Rendle et al., 2009), with optional side features."""

    _loss = "bpr"
    algorithm = "BPR"

    weight: Weight = "binary"


class Logistic(_LightFM):
    """Factorisation with the logistic loss, of the positives against sampled negatives."""

    _loss = "logistic"

    weight: Weight = "binary"
    negatives: int = param(
        4,
        at_least=1,
        departure="LightFM samples none, and so would learn nothing from positives; this many are "
        "drawn uniformly for each of them, in each epoch",
    )

    def _iter_epoch_inputs(
        self, train: Train, build_matrices: Callable[..., dict]
    ) -> Iterator[dict[str, Any]]:
        rng = np.random.default_rng(train.seed)
        positive_weights = train.weights(self.weight)
        while True:
            pairs, labels = build_labelled_pairs(train, self.negatives, rng)
            weights = np.append(positive_weights, 1 - labels[len(positive_weights) :])
            yield build_matrices(pairs, interactions=2 * labels - 1, sample_weight=weights)
