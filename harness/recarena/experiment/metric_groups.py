"""Assigning metrics to tasks, and dividing them among a model's fits."""

from recarena.experiment.records import MetricGroup
from recarena.metrics.base import Metric
from recarena.protocol.fold import Fold
from recarena.protocol.tasks import TOP_K, EvaluationTask, get_prediction_task


def find_task(metric: Metric, fold: Fold) -> EvaluationTask:
    return get_prediction_task(fold) if metric.of_ratings else TOP_K


def build_metric_group(objective: Metric, metrics: list[Metric], fold: Fold) -> MetricGroup:
    tasks = dict.fromkeys(find_task(metric, fold) for metric in (objective, *metrics))
    return MetricGroup(objective, metrics, list(tasks))


def group_metrics(
    metrics: list[Metric], rank_by: Metric, fold: Fold, by_task: bool
) -> list[MetricGroup]:
    """Divide `metrics` into groups, starting with the group of `rank_by`.

    Parameters that are tuned for top-k lists spoil predicted ratings, and the other way round. So
    with `by_task`, each task that has an accuracy metric gets a group, and a search, of its own.
    """
    main_task = find_task(rank_by, fold)
    other_metrics = [metric for metric in metrics if find_task(metric, fold) is not main_task]
    other_objective = next((metric for metric in other_metrics if metric.accuracy), None)
    if not (by_task and other_objective):
        return [build_metric_group(rank_by, metrics, fold)]
    main_metrics = [metric for metric in metrics if metric not in other_metrics]
    return [
        build_metric_group(rank_by, main_metrics, fold),
        build_metric_group(other_objective, other_metrics, fold),
    ]
