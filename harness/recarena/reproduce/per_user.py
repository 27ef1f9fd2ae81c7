"""Each user's value of a metric, recomputed from a run's jobs."""

import numpy as np
import pandas as pd

from recarena.data.dataset import Dataset
from recarena.errors import InputError, format_unknown_name
from recarena.metrics.registry import normalize_metric_name
from recarena.reproduce.load_run import Consent, load_run
from recarena.reproduce.refit import refit
from recarena.results.store import StoredResults


def compute_per_user(
    results: StoredResults, name: str, consent: Consent, dataset: Dataset | None
) -> pd.DataFrame:
    """Compute the metric `name` as a frame of users by models."""
    names = {normalize_metric_name(stored): stored for stored in results.manifest.metrics}
    if normalize_metric_name(name) not in names:
        raise InputError(
            format_unknown_name("metric of these results", name, results.manifest.metrics)
        )
    name = names[normalize_metric_name(name)]
    run = load_run(results.folder, None, consent, dataset=dataset)
    metric = next(metric for metric in run.prepared.metrics if metric.name == name)
    if metric.pooled or not metric.per_user:
        raise InputError(f"{name} is not a mean over users, so it has no per-user values")
    models = [model for model in run.finished if model.supports_metric(metric)]
    users = run.prepared.encoded.users
    columns = {}
    for result in refit(run, models, name):
        totals, weights = np.zeros((2, len(users)))
        for sums in (scores.sums[name] for fold in result.collect_scores(name) for scores in fold):
            # Codes from len(users) upward belong to anonymous rows.
            totals += np.bincount(sums.units.users, sums.totals, len(users))[: len(users)]
            weights += np.bincount(sums.units.users, sums.weights, len(users))[: len(users)]
        columns[result.name] = metric.transform(totals / np.where(weights > 0, weights, np.nan))
    frame = pd.DataFrame(columns, users.values.rename("user")).rename_axis(columns="model")
    return frame.iloc[users.text.argsort()].dropna(how="all")
