"""The form that shows the significance test of any two models."""

import numpy as np

from recarena.report.page import Block, PairPicker
from recarena.report.view import LeaderboardView

STATISTIC_COLUMNS = ["difference", "low", "high", "p", "p_holm"]


def build_pair_picker(view: LeaderboardView) -> list[Block]:
    models = view.ranked.index
    pairs = view.results.comparisons
    pairs = pairs[pairs["model_a"].isin(models) & pairs["model_b"].isin(models)]
    metric_names = [
        metric.name for metric in view.metrics if (pairs["metric"] == metric.name).any()
    ]
    rows = pairs[["metric", "model_a", "model_b", *STATISTIC_COLUMNS]].to_numpy()
    tests = [
        [
            metric_names.index(metric),
            models.get_loc(model_a),
            models.get_loc(model_b),
            *map(_round_for_json, statistics),
        ]
        for metric, model_a, model_b, *statistics in rows
        if metric in metric_names
    ]
    return [PairPicker(metric_names, [*models], tests)] if tests else []


def _round_for_json(value: float) -> float | None:
    """Round to six significant digits. JSON has no NaN or infinity, so those become None."""
    return float(f"{value:.6g}") if np.isfinite(value) else None
