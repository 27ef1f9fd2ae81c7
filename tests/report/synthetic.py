"""Synthetic results with chosen values, written to disk and read back like real results."""

import json
from itertools import combinations

from recarena._utils.files import to_safe_file_name
from recarena.config.schema import Experiment
from recarena.metrics.registry import is_built_in, parse_metric
from recarena.protocol.splitters import find_splitter
from recarena.results.manifest import Manifest, MetricRecord, SplitRecord
from recarena.results.store import COLUMNS, StoredResults, write_results

# Has markup of HTML, Markdown, LaTeX and mathtext, and non-Latin scripts.
SPECIAL_TEXT = "<script>alert(1)</script> $a_b$ 5%|*x* [l](u) 推薦 Модель & #{}\\^~"
MARGIN = 0.01  # half the width of every interval, and the smallest significant difference


def build_row(name, value=None, **overrides):
    """Build a leaderboard row. Without a `value`, the model has failed."""
    row = {"model": name, "library": name.partition(".")[0] if "." in name else "custom"}
    if value is None:
        return row | {"status": "failed", "reason": "it diverged"} | overrides
    defaults = {
        "status": "ok",
        "value": value,
        "params": '[{"k": 5}]',
        "fit_seconds": 1.0,
        "score_seconds": 0.0,
        "peak_mb": 50,
        "fallback_lists": 0.0,
        "seed_sd": 0.001,
        "trials": 0,
        "capped": False,
        "repeats": True,
        "beats_baseline": True,
    }
    return row | defaults | overrides


def build_results(parent, models, metric="ndcg@10", tested=True, tables=None, **manifest):
    """Write and read results under `parent`. `models` are leaderboard rows, best first.

    `tested` adds intervals and pairwise tests. `tables` and `manifest` override the defaults.
    """
    ranked = [row for row in models if row["status"] == "ok"]
    pairs = [_build_comparison(metric, a, b) for a, b in combinations(ranked, 2)] if tested else []
    leaderboard = [dict(row) for row in models]
    for rank, row in enumerate(leaderboard[: len(ranked)], 1):
        row |= {metric: row["value"], "rank": rank}
        if tested:
            row[f"{metric}_low"] = row["value"] - MARGIN
            row[f"{metric}_high"] = row["value"] + MARGIN
            row["ties_leader"] = abs(row["value"] - ranked[0]["value"]) < MARGIN
    default_tables = {name: [] for name in COLUMNS}
    default_tables["fits"] = [
        {"model": row["model"], "objective": metric, "replicate": 0, "params": row["params"][1:-1]}
        for row in ranked
    ]
    record = _build_manifest(models, metric, manifest)
    write_results(
        parent,
        record,
        default_tables | {"leaderboard": leaderboard, "comparisons": pairs} | (tables or {}),
        {},
    )
    return StoredResults.read(parent / to_safe_file_name(record.name))


def build_full_results(parent, model_count=6, text="plain"):
    """Build results that fill every section, with `text` in every user-supplied string."""
    libraries = ["surprise", "implicit", "lenskit", text]
    models = [
        build_row(
            f"{text} {index}",
            0.4 - 0.008 * index,
            library=libraries[index % 4],
            fit_seconds=(index * 7 % model_count + 1) / 4,
            trials=3,
            params=json.dumps([{text: text}]),
            algorithm=text,
            **{"coverage@10": 0.1 + index % 5 / 10},
        )
        for index in range(model_count)
    ]
    names = [row["model"] for row in models]
    tables = {
        "trials": [
            {
                "model": name,
                "objective": "ndcg@10",
                "fold": 0,
                "seed": 0,
                "trial": trial,
                "chosen": trial == 2,
                "value": 0.2 + trial / 50 - index / 500,
            }
            for index, name in enumerate(names)
            for trial in range(3)
        ],
        "curves": [
            {"model": name, "objective": "ndcg@10", "fold": 0, "seed": 0, "trial": trial}
            | {"epoch": epoch, "value": 0.2 + trial / 50 - 0.1 / epoch}
            for name in names[:4]
            for trial in range(3)
            for epoch in (2, 5, 30)
        ],
        "slices": [
            {"model": name, "metric": "ndcg@10", "dimension": text, "slice": label}
            | {"value": value, "users": 20, "rows": 90}
            for name in names
            for label, value in ((text, 0.3), ("other", 0.2))
        ],
        "overlap": [
            {"model_a": a, "model_b": b, "k": 10, "overlap": 0.5} for a, b in combinations(names, 2)
        ],
        "tables": [
            {"model": names[0], "table": text, "row": row, "column": column, "value": len(row) - 2}
            for row in (text, "b")
            for column in (text, "b")
        ],
    }
    return build_results(
        parent,
        [*models, build_row(f"{text} broken", reason=text, library="surprise", log=text)],
        tables=tables,
        name=text,
        metrics=["ndcg@10", "coverage@10"],
        experiment={"name": text, "tune": {"trials": 3}, "slices": [f"{text}\n```\n# out"]},
        machine={text: text},
        text=text,
    )


def _build_comparison(metric, a, b):
    difference = a["value"] - b["value"]
    pair = {"metric": metric, "model_a": a["model"], "model_b": b["model"]}
    p = 0.01 if abs(difference) >= MARGIN else 0.3
    pair |= {"low": difference - MARGIN, "high": difference + MARGIN, "p": p, "p_holm": p}
    return pair | {"difference": difference, "significant": abs(difference) >= MARGIN}


def _build_manifest(models, metric, overrides):
    text = overrides.get("text", "shop")
    data = dict.fromkeys(["name", "hash", "edition", "citation"], text) | {
        "notes": [text],
        "input_rows": 1030,
        "steps": [{"reason": f"dropped: {text}", "rows": 30}],
        "users": 100,
        "items": 50,
        "interactions": 1000,
        "pairs": 1000,
        "ratings": 1000,
        "mean_rating": 3.5,
        "rating_counts": [(2, 250), (4, 750)],
        "item_popularity": [(1, 90), (10, 30), (50, 1)],
        "user_activity": [(1, 40), (100, 2)],
    }
    fold = {"steps": [], "train_rows": 800, "test_rows": 200, "scale": (1, 5), "relevant": 4}
    fold |= {
        "held_out_rows": 200,
        "users_evaluated": 80,
        "users_left_out": 5,
        "catalogue": 49,
        "mean_candidates": 41.0,
    }
    defaults = {
        "recarena": "0.1.0",
        "name": "trial",
        "metrics": [metric],
        "rank_by": metric,
        "baseline": "native.popular",
        "seeds": 1,
        "threads": 1,
        "resamples": 1000,
        "tuner": text,
        "data": data,
        "folds": [fold],
        "models": [row | {"name": row["model"]} for row in models],
        "environments": {},
        "machine": {"cores": 2},
    }
    settings = {"name": "trial", "models": ["native.bias"], "repeat_items": False}
    settings |= overrides.get("experiment", {})
    experiment = overrides.get("experiment", {}) | Experiment.model_validate(settings).as_document()
    options = dict(experiment["split"])
    split = SplitRecord.from_splitter(find_splitter(options.pop("method"))(**options))
    metric_info = [build_metric_record(name) for name in (defaults | overrides)["metrics"]]
    derived = {"experiment": experiment, "split": split, "metric_info": metric_info}
    return Manifest.model_validate(defaults | overrides | derived)


def build_metric_record(name):
    if is_built_in(name):
        return MetricRecord.from_metric(parse_metric(name))
    return MetricRecord(name=name, description=name, sign=1, of_ratings=False, accuracy=False)
