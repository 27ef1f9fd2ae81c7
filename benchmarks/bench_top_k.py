"""The native top-k models against their fastest peers, on the validation rows of three data sets.

Each peer fits the same model: its parameters are translated from the native model's.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.common import Finding, check_speedup, time_call
from recarena.config.plan import load_plan
from recarena.evaluation.evaluator import Evaluator
from recarena.experiment.prepare import prepare_experiment
from recarena.metrics.registry import parse_metric
from recarena.protocol.outputs import Output
from recarena_adapters import Adapter, FactorAdapter, Factors, ItemItemAdapter
from recarena_adapters._ranking.query import Query
from recarena_adapters._ranking.scorer import Scorer
from recarena_adapters.native.ease.model import EASE
from recarena_adapters.native.ials.model import IALS
from recarena_adapters.native.rp3beta import RP3Beta

TARGET_SPEEDUP = 2
K = 20
MIN_NDCG_RATIO = 0.99  # relative to the peer's ndcg; 1% is the variation between seeds
FACTORS = 128
EPOCHS = 8
UNOBSERVED = 0.15
REGULARIZATION = 7.0
MAX_DENSE_ITEMS = 20_000
HELD_OUT = {"split": "user_holdout"}
DATA = {
    "ML-1M": HELD_OUT | {"dataset": "movielens-1m"},
    "Book-Crossing": HELD_OUT
    | {"dataset": "book-crossing", "filter": {"min_user": 10, "min_item": 10}},
    "Gowalla": {"benchmark": "gowalla"},
}
Result = tuple[float, float]  # seconds, and ndcg


def measure() -> Iterator[Finding]:
    for name, settings in DATA.items():
        prepared = prepare_experiment(load_plan(settings | {"models": "native.popular"}))
        evaluator = prepared.validation_evaluator(0)
        for model, compare in (
            ("ials", _compare_ials),
            ("ease", _compare_ease),
            ("rp3beta", _compare_rp3beta),
        ):
            for peer, (seconds, ndcg), (peer_seconds, peer_ndcg) in compare(evaluator):
                note = f"ndcg@{K} {ndcg:.4f} against {peer_ndcg:.4f}"
                finding = check_speedup(
                    f"{name}: `{model}`", seconds, peer, peer_seconds, TARGET_SPEEDUP, note
                )
                yield replace(finding, met=bool(finding.met and ndcg >= MIN_NDCG_RATIO * peer_ndcg))


def _compute_ndcg(evaluator: Evaluator, lists: np.ndarray) -> float:
    return evaluator.score(Output(items=lists), [parse_metric(f"ndcg@{K}")]).values[f"ndcg@{K}"]


def _measure_fit(evaluator: Evaluator, model: Adapter) -> Result:
    model.warm_up()
    scorer = Scorer(model, evaluator.fold.train_data())
    with redirect_stdout(io.StringIO()):  # irspack draws a progress bar
        seconds, _ = time_call(scorer.fit, 2)
    return seconds, _compute_ndcg(
        evaluator, scorer.recommend(Query(evaluator.fold.test_users, K)).items
    )


def _measure_peer(evaluator: Evaluator, base: type[Adapter], fit: Callable[[Any], Any]) -> Result:
    """Measure a peer's `fit(matrix)` as the training method of a `base` adapter."""
    model = base()
    model.factorise = model.similarities = lambda train: fit(train.matrix())
    return _measure_fit(evaluator, model)


def _compare_ials(evaluator: Evaluator) -> Iterator[tuple[str, Result, Result]]:
    from implicit.cpu.als import AlternatingLeastSquares
    from irspack import IALSRecommender

    def fit_irspack(matrix: Any) -> Factors:
        options = {"alpha0": UNOBSERVED, "reg": REGULARIZATION, "nu": 0, "nu_star": 0}
        model = IALSRecommender(
            matrix, FACTORS, train_epochs=EPOCHS, n_threads=1, **options
        ).learn()
        return Factors(model.get_user_embedding(), model.get_item_embedding())

    def fit_implicit(matrix: Any) -> Factors:
        options = {"regularization": REGULARIZATION / UNOBSERVED, "alpha": 1 + 1 / UNOBSERVED}
        model = AlternatingLeastSquares(
            FACTORS, iterations=EPOCHS, num_threads=1, random_state=0, **options
        )
        model.fit(matrix, show_progress=False)
        return Factors(model.user_factors, model.item_factors)

    options = {"unobserved": UNOBSERVED, "regularization": REGULARIZATION, "scaling": 0}
    native_result = _measure_fit(evaluator, IALS(factors=FACTORS, epochs=EPOCHS, **options))
    yield "irspack", native_result, _measure_peer(evaluator, FactorAdapter, fit_irspack)
    yield "implicit", native_result, _measure_peer(evaluator, FactorAdapter, fit_implicit)


def _compare_ease(evaluator: Evaluator) -> Iterator[tuple[str, Result, Result]]:
    from irspack import DenseSLIMRecommender

    from recarena_adapters.libraries import lenskit

    def fit_irspack(matrix: Any) -> np.ndarray:
        return DenseSLIMRecommender(matrix, reg=300).learn().W

    if evaluator.fold.stats.n_items > MAX_DENSE_ITEMS:  # the peers have only the dense form
        return
    native_result = _measure_fit(
        evaluator, EASE(regularization=300, dropout=0, user_power=0, discount=0, low_ratings=0)
    )
    yield "irspack", native_result, _measure_peer(evaluator, ItemItemAdapter, fit_irspack)
    yield "LensKit", native_result, _measure_fit(evaluator, lenskit.EASE(regularization=300))


def _compare_rp3beta(evaluator: Evaluator) -> Iterator[tuple[str, Result, Result]]:
    """Time the fit together with the ranking for all test users."""
    import similaripy

    users = evaluator.fold.test_users
    data = evaluator.fold.train_data()
    scorer = Scorer(RP3Beta(alpha=1, beta=0.3, neighbours=100), data)
    peer_options = {"verbose": False, "num_threads": 1, "format_output": "csr"}
    matrix = scorer.view.train.matrix()
    rows = scorer.view.user_index[users]

    def run_native() -> np.ndarray:
        scorer.fit()
        return scorer.recommend(Query(users, K)).items

    def run_similaripy() -> Any:
        weights = similaripy.rp3beta(matrix.T.tocsr(), alpha=1, beta=0.3, k=100, **peer_options)
        return similaripy.dot_product(
            matrix, weights, k=K, target_rows=rows[rows >= 0], filter_cols=matrix, **peer_options
        )

    RP3Beta.warm_up()
    seconds, lists = time_call(run_native, 3)
    peer_seconds, scores = time_call(run_similaripy, 3)
    precomputed = Adapter()
    vars(precomputed)["score"] = scores.__getitem__
    peer_lists = Scorer(precomputed, data).recommend(Query(users, K)).items
    yield (
        "similaripy",
        (seconds, _compute_ndcg(evaluator, lists)),
        (peer_seconds, _compute_ndcg(evaluator, peer_lists)),
    )
