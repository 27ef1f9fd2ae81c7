"""Migrating results of earlier formats to the current format as they are read."""

import json
from typing import Any

import pandas as pd

from recarena._utils.text import format_count, format_percent, join_names
from recarena.results.manifest import FORMAT, Manifest, MetricRecord, SplitRecord

# Format 1 stored only the names of its metrics and its split method, all of them built in. These
# tables are frozen, so that a change to a metric or a splitter cannot affect how it is read.
FORMAT_1_METRIC_DESCRIPTIONS = {
    "rmse": "The root mean squared error.",
    "mae": "The mean absolute error.",
    "ndcg": "Hits discounted by rank, over the best possible (Järvelin and Kekäläinen, 2002).",
    "precision": "The fraction of the top k that are test positives.",
    "recall": "The fraction of a user's test positives that are in the top k.",
    "map": "The sum of the precision at each hit, over the number of test positives.",
    "mrr": "The reciprocal rank of the first hit (Voorhees, 1999).",
    "hit": "The fraction of users with a test positive in the top k.",
    "auc": "The chance that a test positive ranks above another candidate (Rendle et al., 2009).",
    "coverage": "The fraction of the catalogue that is on some list.",
    "gini": "The inequality of items' exposure: 0 if it is even, and near 1 if one item has it "
    "all.",
    "novelty": "The mean self-information of the listed items, in bits (Zhou et al., 2010).",
    "diversity": "The mean cosine distance between the attributes of two listed items "
    "(Ziegler et al., 2005).",
    "popularity": "The mean fraction of training users who have a listed item.",
    "long_tail": "The fraction of a list outside the most popular fifth of the items.",
}
FORMAT_1_RATING_METRICS = {"rmse", "mae"}
FORMAT_1_RANKING_METRICS = {"ndcg", "precision", "recall", "map", "mrr", "hit", "auc"}
FORMAT_1_MINIMIZED_METRICS = {"rmse", "mae", "gini", "popularity"}
FORMAT_1_SPLIT_DESCRIPTIONS = {
    "holdout": "a random holdout of {share} of the interactions",
    "kfold": "{folds}-fold cross-validation",
    "user_holdout": "a random holdout of {share} of each user's interactions",
    "leave_last": "a holdout of each user's last {n}, with any others of the same time",
    "temporal": "a temporal split, which holds out the latest {share} of the interactions",
    "cold_users": "a holdout of all the interactions of a random {share} of the users",
    "cold_items": "a holdout of all the interactions of a random {share} of the items",
    "official": "the data set's own splits ({sets})",
    "given": "given training and test files",
}


def migrate_manifest(old: dict[str, Any]) -> dict[str, Any]:
    """Convert a manifest to the current format. Formats 3 and 4 added only optional fields.

    The protocol's and the adapters' versions stay None. `source`, a hash that covered recarena's
    own code, is ignored.
    """
    old = _migrate_format_1_manifest(old) if old["format"] == 1 else old
    return old | {"format": FORMAT} if old["format"] in (2, 3) else old


def _migrate_format_1_manifest(old: dict[str, Any]) -> dict[str, Any]:
    """Add the fields of format 2, whose values were implicit in format 1."""
    tune = old["experiment"].get("tune")
    implied = {"tune": tune or False, "repeat_items": False, "baseline": old["baseline"]}
    return old | {
        "format": 2,
        "experiment": old["experiment"] | implied,
        "tuner": "TPE" if tune else "",
        "metric_info": [*map(_describe_format_1_metric, old["metrics"])],
        "split": _describe_format_1_split(old["experiment"]["split"]),
        "folds": [
            fold | {"users_evaluated": fold["users_judged"], "held_out_rows": fold["test_rows"]}
            for fold in old["folds"]
        ],
    }


def _describe_format_1_metric(name: str) -> MetricRecord:
    stem = name.partition("@")[0].strip().lower()
    return MetricRecord(
        name=name,
        description=FORMAT_1_METRIC_DESCRIPTIONS[stem],
        sign=-1 if stem in FORMAT_1_MINIMIZED_METRICS else 1,
        of_ratings=stem in FORMAT_1_RATING_METRICS,
        accuracy=stem in FORMAT_1_RATING_METRICS | FORMAT_1_RANKING_METRICS,
    )


def _describe_format_1_split(split: dict[str, Any]) -> SplitRecord:
    method = split["method"]
    description = FORMAT_1_SPLIT_DESCRIPTIONS[method].format(
        share=format_percent(split.get("share") or 0.2),
        folds=split.get("folds", 5),
        n=format_count(split.get("n", 1), "interaction"),
        sets=join_names(split.get("sets", ["u1", "u2", "u3", "u4", "u5"])),
    )
    return SplitRecord(
        description="a temporal split at a given date" if split.get("date") else description,
        cold={"cold_users": "users", "cold_items": "items"}.get(method, ""),
        filters_training=method == "temporal",
        has_windows=False,
    )


def migrate_tables(
    tables: dict[str, pd.DataFrame], manifest: Manifest, version: int
) -> dict[str, pd.DataFrame]:
    """Convert the tables of format `version` to the current format."""
    if version == 1:
        return _migrate_format_1_tables(tables, manifest)
    if version < 4:  # `seed_sd` held the standard error of the mean over the seeds
        leaderboard = tables["leaderboard"]
        seed_sd = leaderboard["seed_sd"].astype(float) * manifest.seeds**0.5
        return tables | {"leaderboard": leaderboard.assign(seed_sd=seed_sd)}
    return tables


def _migrate_format_1_tables(
    old: dict[str, pd.DataFrame], manifest: Manifest
) -> dict[str, pd.DataFrame]:
    """Add the implicit columns: each fold had one search, for `rank_by`, shared by all seeds."""
    seed = manifest.experiment["seed"]
    objective = manifest.rank_by
    fits = [
        {"model": row.model, "objective": objective, "fold": fold, "seed": seed + offset}
        | {"replicate": 0, "fit_seed": seed + offset, "params": json.dumps(params)}
        for row in old["leaderboard"].itertuples()
        for fold, params in enumerate(json.loads(row.params or "[]"))
        for offset in range(manifest.seeds)
    ]
    return old | {
        "leaderboard": old["leaderboard"].assign(seed_sd=None),
        "fits": pd.DataFrame(fits),
        "trials": old["trials"].assign(objective=objective, seed=seed),
        "curves": pd.DataFrame(),
    }
