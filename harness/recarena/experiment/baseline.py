"""Choosing the model that every other is tested against."""

from recarena.config.plan import UNLISTED_BASELINE, AnyModel, Plan
from recarena.experiment.metric_groups import find_task
from recarena.metrics.base import Metric
from recarena.models import registry
from recarena.models.config import ModelConfig
from recarena.protocol.fold import Fold


def choose_baseline(plan: Plan, metric: Metric, fold: Fold) -> AnyModel | None:
    """Find the baseline among the experiment's models, or else configure it to run unlisted."""
    name = plan.experiment.baseline
    for model in plan.models:
        if model.name == name:
            return model
    if not (name or metric.accuracy):
        return None
    adapter = registry.find(name or find_task(metric, fold).choose_baseline(fold))
    unlisted = ModelConfig(
        UNLISTED_BASELINE, adapter, adapter.build_environment_spec(), {}, adapter.space
    )
    if not unlisted.supports_metric(metric):
        raise plan.build_error("baseline", f"{name} cannot give {metric.name}")
    configs = (model for model in plan.models if isinstance(model, ModelConfig))
    return next((c for c in configs if (c.adapter.ref, c.params) == (adapter.ref, {})), unlisted)


def get_public_name(baseline: AnyModel) -> str:
    """Return the name to record: for an unlisted baseline, its adapter's label."""
    if isinstance(baseline, ModelConfig) and baseline.name == UNLISTED_BASELINE:
        return baseline.adapter.label
    return baseline.name
