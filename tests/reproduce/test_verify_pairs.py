"""Which changes to a pair's p-value `verify` reports."""

import pandas as pd
import pytest

from recarena.reproduce.verify import _iter_comparison_changes

PAIR = {"model_a": ["a"], "model_b": ["b"]}


def build_tables(p):
    test = {"metric": "novelty@10", "difference": 2.2, "low": 2.1, "high": 2.3, "p": p}
    return {
        "comparisons": pd.DataFrame(PAIR | test),
        "overlap": pd.DataFrame(PAIR | {"k": 10, "overlap": 0.5}),
        "leaderboard": pd.DataFrame({"model": ["a", "b"], "beats_baseline": [True, False]}),
    }


@pytest.mark.parametrize(
    ("recorded_p", "recomputed_p", "inexact_models", "is_reported"),
    [
        (1e-59, 1e-17, {"a"}, False),
        (1e-59, 1e-17, set(), True),
        (1e-59, 0.2, {"a"}, True),
        (0.2, 1e-59, {"a"}, True),
    ],
)
def test_tiny_p_values_are_tolerated_only_for_inexact_significant_pairs(
    recorded_p, recomputed_p, inexact_models, is_reported
):
    problems = list(
        _iter_comparison_changes(
            build_tables(recorded_p), build_tables(recomputed_p), inexact_models
        )
    )
    assert bool(problems) == is_reported
