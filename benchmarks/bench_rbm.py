"""The RBM's accuracy, and its time beside Surprise's NMF."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import surprise

from benchmarks.common import Finding, compute_rmse, load_holdout_fold, time_call
from recarena.protocol.fold import Fold
from recarena_adapters._ranking.query import PairQuery
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters.native.rbm.model import RBM

MAX_RMSE = {"item": 0.854, "user": 0.881}  # as Sedhain et al. (2015, AutoRec) report them
MAX_TIME_RATIO = 4  # relative to NMF's time


def measure() -> Iterator[Finding]:
    fold = load_holdout_fold("movielens-1m")
    peer_seconds, peer_rmse = _measure_nmf(fold)
    RBM.warm_up()
    for case, max_rmse in MAX_RMSE.items():
        scorer = Scorer(RBM(user_based=case == "user"), fold.train_data())
        seconds, _ = time_call(scorer.fit, repeats=2)
        error = compute_rmse(fold, scorer.predict(PairQuery(fold.pairs)))
        yield Finding(
            f"{case.capitalize()}-based RBM, ML-1M",
            f"{seconds / peer_seconds:.2f} of the time of Surprise's NMF ({seconds:.3g} s against "
            f"{peer_seconds:.3g} s; RMSE {error:.4f} against {peer_rmse:.4f})",
            f"RMSE {max_rmse} within {MAX_TIME_RATIO}x the time",
            error <= min(max_rmse, peer_rmse) and seconds <= MAX_TIME_RATIO * peer_seconds,
        )


def _measure_nmf(fold: Fold) -> tuple[float, float]:
    """Return the seconds and RMSE at Surprise's defaults. Building its Trainset is not timed."""
    train_data = fold.train_data()
    frame = pd.DataFrame(
        {"user": train_data.users, "item": train_data.items, "rating": train_data.ratings}
    )
    reader = surprise.Reader(rating_scale=train_data.scale)
    rows = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    seconds, model = time_call(lambda: surprise.NMF(random_state=0).fit(rows), repeats=2)
    estimates = map(
        model.predict, fold.pairs.users.tolist(), fold.pairs.items.tolist(), strict=True
    )
    predictions = [
        np.nan if estimate.details["was_impossible"] else estimate.est for estimate in estimates
    ]
    return seconds, compute_rmse(fold, np.array(predictions))
