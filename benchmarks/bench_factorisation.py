"""Matrix factorisation on MovieLens 1M, against Cornac's SGD and LensKit's ALS.

All models have the same number of factors. The native models use their defaults (15 epochs), Cornac
30 epochs, and LensKit its default of 10. Building the peers' data structures is not timed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import Finding, check_speedup, compute_rmse, load_holdout_fold, time_call
from recarena.protocol.fold import Fold
from recarena_adapters import Adapter, Pairs
from recarena_adapters._ranking.query import PairQuery
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters.native.mf.als_wr import ALSWR
from recarena_adapters.native.mf.pmf import PMF
from recarena_adapters.native.mf.rsvd import RSVD

TARGET_SPEEDUP = 2
REPEATS = 3

Result = tuple[float, float]  # seconds to fit, and RMSE


def measure() -> Iterator[Finding]:
    fold = load_holdout_fold("movielens-1m")
    for factors in (32, 64):
        sgd = _measure_cornac(fold, factors)
        als = _measure_lenskit(fold, factors)
        for name, model, peer, (peer_seconds, peer_error) in (
            ("rsvd", RSVD, "Cornac's MF at 30 epochs", sgd),
            ("pmf", PMF, "Cornac's MF at 30 epochs", sgd),
            ("als_wr", ALSWR, "LensKit's ALS", als),
        ):
            seconds, error = _measure_native(fold, model(factors=factors))
            work = f"Fit `native.{name}` to MovieLens 1M, {factors} factors"
            note = f"RMSE {error:.4f} against {peer_error:.4f}"
            finding = check_speedup(work, seconds, peer, peer_seconds, TARGET_SPEEDUP, note)
            yield replace(finding, met=bool(finding.met and error <= peer_error))


def _measure_native(fold: Fold, model: Adapter) -> Result:
    model.warm_up()
    scorer = Scorer(model, fold.train_data())
    seconds, _ = time_call(scorer.fit, REPEATS)
    return seconds, compute_rmse(
        fold, scorer.predict(PairQuery(Pairs(fold.test.users, fold.test.items)))
    )


def _measure_cornac(fold: Fold, factors: int) -> Result:
    from cornac.data import Dataset
    from cornac.models import MF

    train_data = fold.train_data()
    ids = ({id_: id_ for id_ in range(count)} for count in (train_data.n_users, train_data.n_items))
    rows = (
        train_data.users.astype(int),
        train_data.items.astype(int),
        train_data.ratings.astype(float),
    )
    data = Dataset(train_data.n_users, train_data.n_items, *ids, rows, seed=0)
    settings = {"max_iter": 30, "learning_rate": 0.01, "lambda_reg": 0.04}
    seconds, model = time_call(lambda: MF(k=factors, seed=0, **settings).fit(data), REPEATS)
    biases = model.global_mean + model.u_biases, model.i_biases
    return seconds, _compute_peer_rmse(fold, model.u_factors, model.i_factors, *biases)


def _measure_lenskit(fold: Fold, factors: int) -> Result:
    import pandas as pd
    from lenskit.als import BiasedMFScorer
    from lenskit.data import DatasetBuilder
    from lenskit.training import TrainingOptions

    train_data = fold.train_data()
    builder = DatasetBuilder()
    builder.add_entities("user", np.arange(train_data.n_users, dtype=np.int32))
    builder.add_entities("item", np.arange(train_data.n_items, dtype=np.int32))
    rows = {"user_id": train_data.users, "item_id": train_data.items, "rating": train_data.ratings}
    builder.add_interactions("rating", pd.DataFrame(rows), entities=["user", "item"])
    data = builder.build()
    model = BiasedMFScorer(embedding_size=factors, regularization=0.075)
    seconds, _ = time_call(lambda: model.train(data, TrainingOptions(rng=0, device="cpu")), REPEATS)
    biases = model.bias.global_bias + model.bias.user_biases, model.bias.item_biases
    return seconds, _compute_peer_rmse(fold, model.user_embeddings, model.item_embeddings, *biases)


def _compute_peer_rmse(
    fold: Fold,
    user_factors: np.ndarray,
    item_factors: np.ndarray,
    user_biases: np.ndarray,
    item_biases: np.ndarray,
) -> float:
    """Score a peer's factors, with recarena's fallback for items that have no training row."""
    users, items = fold.test.users, fold.test.items
    predictions = (
        user_biases[users]
        + item_biases[items]
        + (user_factors[users] * item_factors[items]).sum(axis=1)
    )
    return compute_rmse(
        fold, np.where(fold.train_data().popularity[items] > 0, predictions, np.nan)
    )
