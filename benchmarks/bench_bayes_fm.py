"""The Bayesian factorization machine on MovieLens 1M, against myFM.

Both models have the same factors, sweeps and blocks, and are timed from fit to predictions. myFM
gets grouped priors and its relation blocks, whose construction is not timed. Neither model uses
timestamps, which some copies of the data lack.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import hstack, identity

from benchmarks.common import Finding, check_speedup, compute_rmse, load_holdout_fold, time_call
from recarena.protocol.fold import Fold
from recarena_adapters._ranking.query import PairQuery
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters._ranking.view import build_model_view
from recarena_adapters.native.bayes_fm.blocks import build_feature_blocks
from recarena_adapters.native.bayes_fm.model import BayesFM

BURN_IN = 10

Result = tuple[float, float]  # seconds, and RMSE


def measure() -> Iterator[Finding]:
    fold = load_holdout_fold("movielens-1m")
    BayesFM.warm_up()
    for variant, use_blocks, factors, samples, target in (
        ("ids alone", False, 32, 40, 8),
        ("features and implicit sets", True, 24, 80, 2),
    ):
        switches = {"features": use_blocks, "implicit": use_blocks, "time": False}
        model = BayesFM(factors=factors, samples=samples, burn_in=BURN_IN, **switches)
        seconds, error = _measure_native(fold, model)
        peer_seconds, peer_error = _measure_myfm(fold, model)
        work = f"`native.bayes_fm` on MovieLens 1M, {variant}, {factors} factors, {samples} samples"
        note = f"RMSE {error:.4f} against {peer_error:.4f}"
        finding = check_speedup(work, seconds, "myFM", peer_seconds, target, note)
        yield replace(finding, met=bool(finding.met and error <= peer_error))


def _measure_native(fold: Fold, model: BayesFM) -> Result:
    scorer = Scorer(model, fold.train_data())

    def fit_and_predict() -> np.ndarray:
        scorer.fit()
        return scorer.predict(PairQuery(fold.pairs))

    seconds, predictions = time_call(fit_and_predict)
    return seconds, compute_rmse(fold, predictions)


def _measure_myfm(fold: Fold, model: BayesFM) -> Result:
    from myfm import MyFMRegressor, RelationBlock

    view = build_model_view(model, fold.train_data(), seed=0, threads=1)
    train = view.train
    test = view.user_index[fold.test.users], view.item_index[fold.test.items]
    is_warm = (test[0] >= 0) & (test[1] >= 0)
    entity_blocks = [
        [identity(entity.interacted.shape[0]), *entity.blocks]
        for entity in build_feature_blocks(train, model.features, model.implicit)
    ]
    tables = [hstack(blocks, format="csr", dtype=float) for blocks in entity_blocks]
    train_relations = list(map(RelationBlock, (train.users, train.items), tables, strict=True))
    test_relations = list(map(RelationBlock, (ids[is_warm] for ids in test), tables, strict=True))

    def fit_and_predict() -> np.ndarray:
        regressor = MyFMRegressor(rank=model.factors, random_seed=0).fit(
            None,
            train.ratings,
            X_rel=train_relations,
            n_iter=model.burn_in + model.samples,
            n_kept_samples=model.samples,
            group_shapes=[block.shape[1] for blocks in entity_blocks for block in blocks],
        )
        return regressor.predict(None, test_relations)

    predictions = np.full(len(is_warm), np.nan)
    seconds, predictions[is_warm] = time_call(fit_and_predict)
    return seconds, compute_rmse(fold, predictions)
