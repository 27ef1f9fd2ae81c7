"""The built-in models pass the conformance checks, and faulty adapters fail them."""

import numpy as np
import pytest

from builtin_models import ADAPTERS, FAST_PARAMS, build_model_case
from recarena.testing import check_adapter
from recarena_adapters import Adapter, Epochs, FactorAdapter, Factors, param
from recarena_adapters.conformance import CHECKS, Nonconforming, NotApplicable
from recarena_adapters.native.baselines import Bias
from recarena_adapters.native.rp3beta import RP3Beta
from recarena_adapters.registry import BUILT_IN

LIBRARY_CHECK = "scores equal the library's own"
STRUCTURE_CHECK = "planted structure is found"
MARKOV_CHAIN_CHECK = "a planted Markov chain is followed"
EARLY_STOPPING_CHECK = "stopping early equals fewer epochs"
FOLD_IN_CHECK = "a user's own history gives nearly their scores"

VARIANTS = [
    ("surprise.svd", {"biased": False}),
    ("surprise.nmf", {"biased": True}),
    ("surprise.baseline", {"method": "sgd"}),
    ("surprise.knn_basic", {"user_based": False, "name": "cosine", "k": 10}),
    ("surprise.knn_means", {"user_based": False, "name": "pearson", "min_support": 3}),
    ("surprise.knn_zscore", {"user_based": False, "k": 5}),
    ("surprise.knn_baseline", {"user_based": False, "name": "pearson_baseline", "min_k": 3}),
    ("implicit.item_knn", {"similarity": "tfidf"}),
    ("implicit.item_knn", {"similarity": "bm25", "K": 50}),
    ("lightfm.warp", {"features": True}),
    ("lightfm.bpr", {"features": True, "learning_schedule": "adadelta"}),
    ("xlearn.linear", {"features": True, "opt": "ftrl"}),
    ("xlearn.fm", {"features": True, "opt": "sgd"}),
    ("xlearn.fm", {"opt": "ftrl", "k": 6}),
    ("xlearn.ffm", {"opt": "ftrl", "k": 6}),
    ("xlearn.ffm", {"features": False, "opt": "sgd"}),
    ("xlearn.linear", {"task": "binary"}),
    ("xlearn.fm", {"task": "binary"}),
    ("xlearn.fm", {"task": "binary", "features": True, "opt": "ftrl"}),
    ("xlearn.ffm", {"task": "binary"}),
    ("lenskit.item_knn", {"feedback": "implicit"}),
    ("lenskit.item_knn", {"save_nbrs": 40, "max_nbrs": 5, "min_nbrs": 2}),
    ("lenskit.user_knn", {"feedback": "implicit"}),
    ("lenskit.flex_mf", {"loss": "pairwise", "convolution_layers": 2}),
    ("native.factor_knn", {"user_based": False}),
]


@pytest.mark.slow
@pytest.mark.processes  # only a worker calls `warm_up`
@pytest.mark.parametrize(
    ("name", "params"),
    [
        build_model_case(*case)
        for case in (*((n, {}) for n in BUILT_IN if n != "native.stack"), *VARIANTS)
    ],
    ids=str,
)
def test_built_in_model_conforms(name, params):
    findings = check_adapter(name, FAST_PARAMS.get(name, {}) | params)
    assert [finding for finding in findings if finding.status == "failed"] == []
    passed = {finding.check for finding in findings if finding.status == "passed"}
    # These models have no library scoring function to compare with.
    assert LIBRARY_CHECK in passed or name.startswith(("native.", "torchfm.", "lightgbm."))
    assert STRUCTURE_CHECK in passed or ADAPTERS[name].by_chance
    assert MARKOV_CHAIN_CHECK in passed or ADAPTERS[name].family != "sequential"


class Popularity(Adapter):
    power: float = 1.0

    def fit(self, train):
        self._scores = np.bincount(train.items, minlength=train.n_items) ** self.power

    def score(self, users):
        return np.tile(self._scores, (len(users), 1))


class Spectral(FactorAdapter):
    def factorise(self, train):
        users, values, items = np.linalg.svd(train.matrix().toarray(), full_matrices=False)
        return Factors(users[:, :2] * values[:2], items[:2].T)


class Content(FactorAdapter):
    scores_cold = True

    def factorise(self, train):
        item_features = train.item_features.matrix()
        return Factors((train.matrix() @ item_features).toarray(), item_features.toarray())


class NegatedScores(Popularity):
    def score(self, users):
        return -super().score(users)


class ShuffledItems(Spectral):
    def score(self, users):
        return np.roll(super().score(users), 1, axis=1)


class WrongUserIndices(Spectral):
    def score(self, users):
        return super().score(np.where(users % 3 == 1, users - 1, users))


class Transposed(Spectral):
    def score(self, users):
        return super().score(users).T


class Unseeded(Popularity):
    def fit(self, train):
        super().fit(train)
        self._scores += np.random.default_rng().random(train.n_items)


class BatchNormalised(Spectral):
    def score(self, users):
        scores = super().score(users)
        return scores / scores.max()


class MutatesInput(Popularity):
    def fit(self, train):
        super().fit(train)
        train.ratings[:] = 1


class LibraryMismatch(Popularity):
    def library_scores(self, pairs):
        return self._scores[pairs.items] + 0.5


class RatingWeighted(Popularity):
    def fit(self, train):
        self._scores = np.bincount(train.items, train.ratings)


class WrongColdFactors(Content):
    def factorise(self, train):
        factors = super().factorise(train)
        cold = np.bincount(train.items, None, train.n_items) == 0
        factors.items[cold] = factors.items[cold][::-1]
        return factors


class Clipping(Bias):
    def predict(self, pairs):
        return super().predict(pairs).clip(2.5, 3.5)


class Centred(Bias):
    def score(self, users):
        return super().score(users) - 3

    predict = Adapter.predict


class Truncating(Bias):
    def factorise(self, train):
        np.floor(train.ratings, out=train.ratings)
        return super().factorise(train)


class UnregularisedUser(Bias):
    def factorise(self, train):
        factors = super().factorise(train)
        factors.users[np.bincount(train.users) == 1] *= 100
        return factors


@pytest.mark.parametrize("adapter", [Popularity, Spectral, Content])
def test_valid_adapter_passes_conformance(adapter):
    skipped = []
    for title, check in CHECKS.items():
        try:
            check(adapter)
        except NotApplicable:
            skipped.append(title)
    no_fold_in = [FOLD_IN_CHECK] if adapter is Popularity else []
    assert skipped == [
        LIBRARY_CHECK,
        "predict agrees with score",
        EARLY_STOPPING_CHECK,
        *no_fold_in,
        MARKOV_CHAIN_CHECK,
    ]


class EpochDependentSchedule(Popularity):
    epochs: int = param(5, Epochs(1, 10))

    def fit(self, train):
        super().fit(train)
        for epoch in range(self.epochs):
            self.progress = epoch / self.epochs
            self.end_epoch()

    def score(self, users):
        return super().score(users) * self.progress


class IgnoresOrder(RP3Beta):
    family = "sequential"


class NeverEndsEpoch(Popularity):
    epochs: int = param(5, Epochs(1, 10))


@pytest.mark.parametrize(
    ("adapter", "title", "message"),
    [
        (NegatedScores, STRUCTURE_CHECK, "higher must mean better"),
        (ShuffledItems, STRUCTURE_CHECK, "own group"),
        (WrongUserIndices, STRUCTURE_CHECK, "own group"),
        (Transposed, STRUCTURE_CHECK, "shape"),
        (Centred, STRUCTURE_CHECK, "mean added back"),
        (Unseeded, "the same seed repeats", "train.seed"),
        (BatchNormalised, "a batch equals single calls", "who else"),
        (MutatesInput, "fit leaves its input unchanged", "train.ratings"),
        (LibraryMismatch, LIBRARY_CHECK, "formula"),
        (RatingWeighted, "a 1-10 scale with unrated rows", "NaN"),
        (WrongColdFactors, "cold users and items", "cold items"),
        (Clipping, "predict agrees with score", "unclipped"),
        (Truncating, "half stars", "integers"),
        (EpochDependentSchedule, EARLY_STOPPING_CHECK, "course of training"),
        (IgnoresOrder, MARKOV_CHAIN_CHECK, "oldest first"),
        (NeverEndsEpoch, EARLY_STOPPING_CHECK, "0 times"),
        (UnregularisedUser, "a user with one row", "regularise"),
    ],
)
def test_faulty_adapter_fails_its_check_with_a_hint(adapter, title, message):
    with pytest.raises(Nonconforming, match=message):
        CHECKS[title](adapter)
