"""A pipeline to fit: one model, or a reranker over the lists of its members."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from recarena.execution.environments import EnvironmentSpec
from recarena.metrics.base import Metric
from recarena.models.registry import AdapterInfo
from recarena_adapters import Choice, Range


@dataclass(frozen=True)
class ModelConfig:
    """An adapter with its fixed parameters and its search space."""

    name: str
    adapter: AdapterInfo
    spec: EnvironmentSpec
    params: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, Range | Choice] = field(default_factory=dict)
    user_search_keys: Collection[str] = ()  # the keys of `space` that the experiment file gives
    members: tuple[ModelConfig, ...] = ()  # a reranker's candidate models
    versions: Mapping[str, str] = field(default_factory=dict)  # of packages, if they are recorded

    @cached_property
    def predicts_ratings(self) -> bool:
        return self.adapter.describe(self.params).learns_from == "ratings"

    @property
    def candidate_models(self) -> tuple[ModelConfig, ...]:
        """The first stage: this model, or its members renamed to "RERANKER: MEMBER"."""
        members = (replace(m, name=f"{self.name}: {m.name}") for m in self.members)
        return tuple(members) or (self,)

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Fix every parameter. A reranker's `params` hold those of its members."""
        entries = params["members"] if self.members else ()
        members = zip(self.members, entries, strict=True)
        fixed_members = tuple(member.with_params(entry["params"]) for member, entry in members)
        return replace(self, params=params, space={}, user_search_keys=(), members=fixed_members)

    def with_event_weights(self) -> Self:
        """Enable each weight parameter that is neither fixed nor searched."""
        weights = {
            name: weight
            for name, weight in self.adapter.event_weights.items()
            if name not in self.space
        }
        members = tuple(member.with_event_weights() for member in self.members)
        return replace(self, params={**weights, **self.params}, members=members)

    def with_click_defaults(self) -> Self:
        """Apply the defaults and the search space that the adapter declares for clicks."""
        adapter = self.adapter.with_click_defaults()
        fixed_names = {*self.params, *self.user_search_keys}
        space = {name: values for name, values in adapter.space.items() if name not in fixed_names}
        space |= {name: self.space[name] for name in self.user_search_keys}
        return replace(self, adapter=adapter, space=space)

    def complete_params(
        self, tuned_params: Mapping[str, Mapping[str, Any]], *, for_ratings: bool
    ) -> dict[str, Any]:
        """Merge default, fixed and tuned values. `tuned_params` is keyed by candidate model."""
        params = {**self.params, **tuned_params.get(self.name, {})}
        if self.members:
            params["members"] = [
                {
                    "model": member.adapter.label,
                    "params": member.complete_params(tuned_params, for_ratings=False),
                }
                for member in self.candidate_models
            ]
        return self.adapter.apply_defaults(params, for_ratings=for_ratings)

    def supports_metric(self, metric: Metric) -> bool:
        return self.predicts_ratings or not metric.of_ratings
