"""The view of an experiment's results that all sections and figures of a report read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError

from recarena._utils.text import format_count, join_names
from recarena.errors import InputError
from recarena.evaluation.comparison import EQUALITY_TOLERANCE
from recarena.report.styles import LibraryStyle, assign_library_styles
from recarena.results.manifest import Manifest, MetricRecord, ModelRecord, Record
from recarena.results.store import StoredResults


class SplitSettings(Record):
    method: str


class FilterSettings(Record):
    rated_only: bool
    min_rating: float | None = None
    min_user: int
    min_item: int


class TuneSettings(Record):
    trials: int
    seconds: float | None = None


class CandidateSettings(Record):
    items: str | None = None
    sample: int | None = None
    file: str | None = None


class Settings(Record):
    """The keys of the stored experiment that a report reads."""

    split: SplitSettings
    filter: FilterSettings
    tune: TuneSettings | Literal[False]
    train_on: str
    repeat_items: bool
    refit: bool = True
    candidates: CandidateSettings = CandidateSettings()
    seed: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class SliceTable:
    """The values of one metric on the slices of one dimension, such as user activity."""

    name: str
    metric: MetricRecord
    values: pd.DataFrame  # models x slices
    user_counts: pd.Series  # by slice

    @property
    def title(self) -> str:
        return (
            f"{self.metric.name} by {'warm and cold cases' if self.name == 'cases' else self.name}"
        )


@dataclass(frozen=True)
class LeaderboardView:
    """The leaderboard split into ranked and unranked models, and the values derived from it."""

    results: StoredResults
    settings: Settings
    metrics: list[MetricRecord]  # `rank_by` first
    ranked: pd.DataFrame  # the rows with status "ok", by model, plus `seconds` and `fallback`
    unranked: pd.DataFrame  # the rows with any other status
    styles: dict[str, LibraryStyle]  # by library

    @classmethod
    def from_results(cls, results: StoredResults) -> Self:
        manifest = results.manifest
        leaderboard = results.leaderboard
        error_prefix = f"{results.folder} is damaged"
        try:
            settings = Settings.model_validate(manifest.settings)
        except ValidationError as error:
            key_path = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(
                f"{error_prefix}: the experiment in manifest.json has an invalid {key_path}"
            ) from None
        if leaderboard["model"].duplicated().any():
            raise InputError(f"{error_prefix}: leaderboard.csv lists a model twice")
        metric_names = dict.fromkeys([manifest.rank_by, *manifest.metrics])
        leaderboard = leaderboard.set_index("model").replace([np.inf, -np.inf], np.nan)
        finished = leaderboard[leaderboard["status"] == "ok"]
        ranked = finished.assign(
            rank=finished["rank"].fillna(0),
            seconds=finished["fit_seconds"] + finished["score_seconds"],
            fallback=finished[["fallback_ratings", "fallback_lists"]].max(axis=1),
        ).fillna({"trials": 0, "capped": False, "repeats": True, "beats_baseline": True})
        metrics = list(map(manifest.get_metric, metric_names))
        unranked = leaderboard[leaderboard["status"] != "ok"]
        return cls(
            results,
            settings,
            metrics,
            ranked,
            unranked,
            assign_library_styles(set(leaderboard["library"])),
        )

    @property
    def manifest(self) -> Manifest:
        return self.results.manifest

    @property
    def models_without_context(self) -> list[str]:
        """The ranked models that did not use the data's context columns, if it has any."""
        if not self.manifest.data.context:
            return []
        return [model.name for model in self._fitted_models if not model.uses_context]

    @property
    def _fitted_models(self) -> list[ModelRecord]:
        """The records of the ranked models, except those whose output came from files."""
        ranked_names = self.ranked.index
        return [
            model for model in self.manifest.models if model.model and model.name in ranked_names
        ]

    @property
    def rank_by_metric(self) -> MetricRecord:
        return self.metrics[0]

    @cached_property
    def tied(self) -> pd.DataFrame:
        """The rows of the leader and of the models not shown to differ from it. Empty if no tie."""
        tied = self.ranked[self.ranked["ties_leader"].fillna(False)]
        return tied if len(tied) > 1 and not self.results.has_no_hit else tied[:0]

    @property
    def test_period(self) -> str:
        """The dates of the test rows, such as "2024-01-31 to 2024-03-01", under a split by time."""
        periods = [fold.test_period for fold in self.manifest.folds if fold.test_period]
        if len(periods) < len(self.manifest.folds):
            return ""
        first_time = min(start for start, _ in periods)
        last_time = max(end for _, end in periods)
        # Truncate the timestamp to minutes, or to the date for windows, which start at midnight.
        first_time = first_time[: 10 if self.manifest.split.has_windows else 16]
        return f"{first_time.replace('T', ' ').removesuffix(' 00:00')} to {last_time[:10]}"

    @cached_property
    def window_values(self) -> pd.DataFrame:
        """The `rank_by` values as ranked models x windows. Empty unless the folds are windows."""
        values = self.results.metrics[self.results.metrics["metric"] == self.manifest.rank_by]
        values = values[values["model"].isin(self.ranked.index) & self.manifest.split.has_windows]
        table = values.groupby(["model", "fold"])["value"].first().unstack()
        return table.reindex(self.ranked.index.intersection(table.index, sort=False))

    @property
    def unweighted_models(self) -> list[str]:
        """The ranked models that ignored event weights, if the data has any."""
        if not self.manifest.data.targets:
            return []
        return [model.name for model in self._fitted_models if not model.uses_weights]

    @property
    def has_intervals(self) -> bool:
        return any(self.ranked[f"{metric.name}_low"].notna().any() for metric in self.metrics)

    @property
    def tuned(self) -> pd.DataFrame:
        """The ranked rows of the models whose hyperparameters were searched."""
        is_untuned = self.ranked.index.isin(self.results.untuned_models)
        return self.ranked[(self.ranked["trials"] > 0) & ~is_untuned]

    @cached_property
    def untuned_note(self) -> str:
        """A sentence that names the models which were not searched, or "" if there are none."""
        if not (untuned := self.results.untuned_models):
            return ""
        if self.tuned.empty:
            return "No model was tuned: each ran with its defaults or with the parameters given."
        return f"Untuned, with no search or one of the epochs alone: {join_names(untuned)}."

    @cached_property
    def inference_caveat(self) -> str:
        """A sentence on the variance that the intervals and tests omit, or "" if they omit none."""
        ranked = self.ranked
        models_without_variance = ranked.index[ranked["seed_sd"].isna() | ranked["capped"]]
        if not self.has_intervals:
            return ""
        if len(models_without_variance):
            subject = (
                "the models"
                if len(models_without_variance) == len(ranked)
                else join_names(models_without_variance, 3)
            )
            return (
                "The intervals and tests hold for these fits only: they leave out how "
                f"{subject} would vary with another seed or search."
            )
        if self.settings.tune:
            return ""
        return "The intervals and tests hold for these untuned parameters only."

    @property
    def positive_thresholds(self) -> list[str]:
        """The distinct minimum ratings of a positive over the folds, formatted."""
        return sorted(
            {f"{fold.relevant:g}" for fold in self.manifest.folds if fold.relevant != "all"}
        )

    @cached_property
    def slice_tables(self) -> list[SliceTable]:
        """A table for each dimension with two slices or more, for the first sliced metric."""
        slices = self.results.slices
        slices = slices[slices["model"].isin(self.ranked.index) & np.isfinite(slices["value"])]
        metric = next(
            (candidate for candidate in self.metrics if (slices["metric"] == candidate.name).any()),
            self.rank_by_metric,
        )
        tables = []
        for name, rows in slices[slices["metric"] == metric.name].groupby("dimension", sort=False):
            user_counts = rows.groupby("slice", sort=False)["users"].max().fillna(0)
            if len(user_counts) > 1:
                values = rows.groupby(["model", "slice"])["value"].first().unstack()
                models = self.ranked.index.intersection(values.index, sort=False)
                tables.append(
                    SliceTable(name, metric, values.loc[models, user_counts.index], user_counts)
                )
        return tables

    @property
    def negatives_description(self) -> str:
        """A phrase for the negatives that test items were ranked among, or "" for all items."""
        candidates = self.settings.candidates
        if candidates.sample:
            return f"{format_count(candidates.sample, 'sampled negative')} for each user"
        return "each user's listed negatives" if candidates.file else ""

    def having(self, *columns: str) -> pd.DataFrame:
        """Return the ranked rows that have a value in all of `columns`."""
        return self.ranked.dropna(subset=list(columns))

    def get_comparisons(self, metric: MetricRecord) -> pd.DataFrame:
        """Return the pairwise tests of `metric` that have a result."""
        pairs = self.results.comparisons.dropna(subset="significant")
        return pairs[pairs["metric"] == metric.name]


def list_untuned_notes(views: Sequence[LeaderboardView]) -> list[str]:
    """List each distinct `untuned_note`, prefixed by its experiments' names unless all share it."""
    names_by_note: dict[str, list[str]] = {}
    for view in views:
        names_by_note.setdefault(view.untuned_note, []).append(view.manifest.name)
    return [
        note if len(names) == len(views) else f"{join_names(names)}: {note}"
        for note, names in names_by_note.items()
        if note
    ]


def rank_scores(scores: pd.DataFrame, tie_method: Literal["average", "min"]) -> pd.DataFrame:
    """Rank each column, highest first. Round to `EQUAL`, so that rounding errors break no tie."""
    return (scores / EQUALITY_TOLERANCE).round().rank(method=tie_method, ascending=False)
