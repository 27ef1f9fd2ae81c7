import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from recarena.evaluation import bootstrap
from recarena.evaluation.evaluator import Evaluator
from recarena.evaluation.slices import SliceDefinition
from recarena.metrics.registry import parse_metric
from recarena.protocol.outputs import Output
from recarena.protocol.splitters import Holdout
from support import build_folds

METRICS = [*map(parse_metric, ["logloss", "roc_auc", "gauc"])]


def make_click_fold(seed, row_count=400, user_count=12):
    rng = np.random.default_rng(seed)
    columns = {"user": user_count, "item": 9, "click": 2}
    frame = pd.DataFrame(
        {name: rng.integers(value_count, size=row_count) for name, value_count in columns.items()}
    )
    return build_folds(frame, Holdout(share=0.5), columns={"label": "click"})[1][0], rng


def compute_with_sklearn(labels, predicted, users):
    groups = pd.DataFrame({"label": labels, "predicted": predicted}).groupby(users)
    aucs = [
        roc_auc_score(*user_rows.T.to_numpy())
        for _, user_rows in groups
        if user_rows["label"].nunique() == 2
    ]
    return [log_loss(labels, predicted), roc_auc_score(labels, predicted), np.mean(aucs)]


@pytest.mark.parametrize(("seed", "level_count"), [(0, 1), (1, 2), (2, 5), (3, 10**6)])
def test_click_metrics_match_sklearn_per_slice(seed, level_count):
    fold, rng = make_click_fold(seed)
    predicted = (rng.integers(level_count, size=len(fold.test)) + 0.5) / level_count
    halves = SliceDefinition("half", ("a", "b"), rng.integers(2, size=len(predicted)))
    scores = Evaluator(fold, [halves]).score(Output(predicted), METRICS)
    columns = fold.test.ratings, predicted, fold.test.users
    assert [*scores.values.values()] == pytest.approx(compute_with_sklearn(*columns), abs=1e-9)
    for index, label in enumerate(halves.labels):
        expected = compute_with_sklearn(
            *(column[halves.label_indices == index] for column in columns)
        )
        actual = [score.value for score in scores.slices if score.label == label]
        assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
def test_roc_auc_standard_error_matches_full_bootstrap():
    fold, rng = make_click_fold(0, row_count=6000, user_count=150)
    labels, users = fold.test.ratings, fold.test.users
    skill = rng.normal(1, 1.5, 150)[users]  # so that a user's rows are not independent
    predicted = 1 / (1 + np.exp(-(skill * (labels - 0.5) + rng.normal(size=len(labels)))))
    sums = Evaluator(fold).score(Output(predicted), METRICS).sums["roc_auc"]
    weights = rng.multinomial(150, np.ones(150) / 150, 300)[:, users]
    reference_aucs = [
        roc_auc_score(labels, predicted, sample_weight=row_weights) for row_weights in weights
    ]
    assert bootstrap.resample([[sums]], 0)[0].std() == pytest.approx(
        np.std(reference_aucs), rel=0.12
    )


def test_missing_prediction_uses_training_click_rate():
    fold, _ = make_click_fold(1)
    final = Evaluator(fold).finalize_predictions(np.full(len(fold.test), np.nan))
    assert final[0] == pytest.approx(fold.select_train_rows().ratings.mean())


def test_click_probabilities_are_clipped_to_open_interval():
    fold, _ = make_click_fold(1)
    final = Evaluator(fold).finalize_predictions(np.resize([np.nan, -3.0, 1.0], len(fold.test)))
    assert 0 < final.min() < 1e-6
    assert 1 - 1e-6 < final.max() < 1
