"""Finding a metric by its built-in name, entry point or file."""

import re
from collections.abc import Iterable
from copy import copy

from recarena._utils import plugins
from recarena.errors import InputError, format_unknown_name
from recarena.metrics import beyond_accuracy, clicks, ranking, rating
from recarena.metrics.base import Metric
from recarena.protocol.outputs import JobRequest

MAX_K = 1000
ENTRY_POINT_GROUP = "recarena.metrics"
BUILT_IN: dict[str, type[Metric]] = {
    "rmse": rating.RMSE,
    "mae": rating.MAE,
    "logloss": clicks.LogLoss,
    "roc_auc": clicks.ROCAUC,
    "gauc": clicks.GAUC,
    "ndcg": ranking.NDCG,
    "precision": ranking.Precision,
    "recall": ranking.Recall,
    "capped_recall": ranking.CappedRecall,
    "map": ranking.MAP,
    "mrr": ranking.MRR,
    "hit": ranking.HitRate,
    "auc": ranking.AUC,
    "revenue": ranking.Revenue,
    "coverage": beyond_accuracy.Coverage,
    "gini": beyond_accuracy.Gini,
    "novelty": beyond_accuracy.Novelty,
    "diversity": beyond_accuracy.Diversity,
    "popularity": beyond_accuracy.Popularity,
    "long_tail": beyond_accuracy.LongTail,
}
ALIASES = {name.replace("_", ""): name for name in BUILT_IN} | {
    **dict.fromkeys(["hr", "hits", "hitrate", "hitratio"], "hit"),
    **dict.fromkeys(["p", "prec"], "precision"),
    **dict.fromkeys(["r", "rec"], "recall"),
    "ap": "map",
    "rr": "mrr",
}
SAMPLED_PREFIX = "sampled "  # marks a metric that ranks among sampled negatives, not all items


def split_cutoff(reference: str) -> tuple[str, str | None]:
    """Split `ndcg@10` or `./mine.py:Mine@10` into the metric and its cut-off, if it has one."""
    stem, separator, cutoff = reference.rpartition("@")
    if separator and ":" not in cutoff:  # with a colon after it, the @ is part of a file path
        return stem.strip(), cutoff.strip()
    return reference.strip(), None


def find_built_in_name(reference: str) -> str | None:
    """Return the key of `BUILT_IN` for a reference such as `HR@10`, or None."""
    return ALIASES.get(re.sub("[-_]", "", split_cutoff(reference)[0].lower()))


def is_built_in(reference: str) -> bool:
    return find_built_in_name(reference) is not None


def normalize_metric_name(name: str) -> str:
    """Resolve aliases, and strip `SAMPLED_PREFIX` and the cut-off's leading zeros."""
    name = name.removeprefix(SAMPLED_PREFIX)
    stem, cutoff = split_cutoff(name)
    return (find_built_in_name(name) or stem) + (f"@{cutoff.lstrip('0')}" if cutoff else "")


def as_sampled(metric: Metric) -> Metric:
    """Copy `metric`, prefixing a top-k name so that it differs from the full-catalogue metric's."""
    labelled = copy(metric)
    labelled.name = metric.name if metric.of_ratings else SAMPLED_PREFIX + metric.name
    return labelled


def parse_metric(reference: str) -> Metric:
    """Instantiate the metric that `reference` names. Its name is `reference` without any path."""
    stem, cutoff = split_cutoff(reference)
    name = reference.rpartition(":")[2]
    if built_in_name := find_built_in_name(reference):
        stem = built_in_name
        metric = BUILT_IN[stem]
    elif ref := plugins.locate_class(stem, ENTRY_POINT_GROUP):
        metric = plugins.load_subclass(ref, Metric)
    else:
        k = cutoff or "".join(re.findall(r"\d+$", stem)) or "10"
        choices = [f"{key}@{k}" if cls.needs == "lists" else key for key, cls in BUILT_IN.items()]
        choices += plugins.list_entry_point_names(ENTRY_POINT_GROUP)
        raise InputError(format_unknown_name("metric", name, choices))
    if metric.needs not in ("ratings", "lists", "ranks"):
        raise InputError(f"{name}: needs should be 'lists' or 'ratings', not {metric.needs!r}")
    if metric.needs != "lists":
        if cutoff is not None:
            raise InputError(f"{name!r} takes no cut-off; write {stem!r}")
        return metric(name=name)
    if not (cutoff and re.fullmatch(r"[0-9]{1,9}", cutoff) and 1 <= int(cutoff) <= MAX_K):
        raise InputError(f"{name!r} needs a cut-off from 1 to {MAX_K}, as in '{stem}@10'")
    return metric(int(cutoff), name)


def build_job_request(metrics: Iterable[Metric]) -> JobRequest:
    """Build the request for every job output that `metrics` need."""
    metrics = list(metrics)
    needs = {metric.needs for metric in metrics}
    needs_ranks = "ranks" in needs
    k = max((metric.k for metric in metrics), default=0)
    if needs_ranks and not k:
        k = 1  # a job computes ranks only together with top-k lists
    return JobRequest("ratings" in needs, k, needs_ranks)
