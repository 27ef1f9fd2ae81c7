"""Finding the ranked models that had no hyperparameter search, which every report names."""

import pandas as pd

from recarena.results.manifest import Manifest, ModelRecord

# These have no parameter whose choice could improve them.
NOTHING_TO_TUNE = ("native.popular", "native.random", "native.click_rate", "surprise.slope_one")


def find_untuned_models(
    manifest: Manifest, leaderboard: pd.DataFrame, trials: pd.DataFrame
) -> list[str]:
    """List the fitted models for which no search compared two settings, best first.

    A single trial does not count as a search, even if early stopping chose its epochs.
    """
    records = {record.name: record for record in manifest.models}
    ranked = leaderboard[leaderboard["status"] == "ok"]
    return [
        name
        for name, trial_count in zip(ranked["model"], ranked["trials"].fillna(0), strict=True)
        if _is_tunable(records.get(name)) and not _was_searched(name, trial_count, trials)
    ]


def _is_tunable(record: ModelRecord | None) -> bool:
    return record is not None and record.model not in ("", *NOTHING_TO_TUNE)


def _was_searched(name: str, trial_count: int, trials: pd.DataFrame) -> bool:
    """Whether any one search of the model, or of its members, had more than one trial."""
    # `trial_count` adds up the searches of a model's members, which may have one trial each.
    member_trials = trials.loc[trials["model"].str.startswith(f"{name}: "), "trial"]
    return trial_count > 1 and (member_trials.empty or member_trials.max() > 0)
