"""Experiments whose correct verdict is known in advance."""

import numpy as np
import pandas as pd
import pytest

import recarena
from recarena.protocol.filters import Filter
from recarena.protocol.splitters import Holdout, KFold
from support import build_folds, generate_ratings

GIVEN_SPLIT = {"method": "given", "train": "train.csv", "test": "test.csv"}


def write_csv(name, rows, columns=("user", "item", "rating")):
    pd.DataFrame(rows, columns=list(columns)).to_csv(name, index=False)


def run_cli_experiment(project, **keys):
    project.write_experiment(**keys)
    return " ".join(project.run_cli("run", "trial.yaml").stdout.split())


def test_users_without_test_positive_are_not_resampled(project):
    popularity_rows = [(f"fan{n}", f"i{item}", 5) for n in range(40) for item in range(40 - n)]
    write_csv("train.csv", popularity_rows + [(f"u{n}", "i39", 5) for n in range(203)])
    p_values = []
    for negative_user_count in (0, 200):
        write_csv(
            "test.csv", [(f"u{n}", "i0", 5 if n < 3 else 1) for n in range(3 + negative_user_count)]
        )
        models = ["native.popular", "native.random"]
        keys = {"dataset": {"scale": [1, 5]}, "metrics": ["hit@1"], "models": models}
        p_values.append(project.run(split=GIVEN_SPLIT, **keys).comparisons["p"].item())
    assert p_values == [0.25, 0.25]


def make_long_tail_log(user_count=1500, item_count=200, items_per_user=12):
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(1, item_count + 1)
    user_items = [
        rng.choice(item_count, items_per_user, False, weights / weights.sum())
        for _ in range(user_count)
    ]
    user = np.repeat(np.arange(user_count), items_per_user)
    return pd.DataFrame(
        {"user": user, "item": np.concatenate(user_items), "time": 1.6e9 + user * 600}
    )


def test_random_lists_score_at_chance_for_new_users(project):
    make_long_tail_log().to_csv("log.csv", index=False)
    keys = {"dataset": "log.csv", "split": "temporal", "metrics": ["precision@10"]}
    row = project.run(models=["native.random"], **keys).leaderboard.iloc[0]
    assert row["precision@10"] == pytest.approx(12 / 200, abs=0.015)
    assert row["fallback_lists"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_uninformed_lists_score_at_chance_for_cold_items(project, seed):
    make_long_tail_log().to_csv("log.csv", index=False)
    write_csv("items.csv", [(n, f"kind {n % 2}") for n in range(100)], ("item", "kind"))
    keys = {"dataset": {"path": "log.csv", "items": "items.csv"}, "split": "cold_items"}
    models = ["native.random", "native.popular"]
    results = project.run(models=models, metrics=["recall@10", "auc"], seed=seed, **keys)
    np.testing.assert_allclose(results.leaderboard["recall@10"], 10 / 40, atol=0.03)
    np.testing.assert_allclose(results.leaderboard["auc"], 0.5, atol=0.03)


@pytest.mark.parametrize("name", ["native.recent", "native.bias"])
def test_non_personalised_model_ranks_for_new_users(name):
    frame = generate_ratings()
    frame.loc[frame["item"] == "i59", ["rating", "time"]] = 5, 1_700_000_000
    model = recarena.model(name).fit(frame)
    lists = model.recommend(["newcomer", "u1"], k=60).groupby("user")["item"].agg(list)
    assert lists["newcomer"][0] == "i59"
    assert [item for item in lists["newcomer"] if item in lists["u1"]] == lists["u1"]


@pytest.mark.parametrize(
    ("levels", "outliers", "threshold"),
    [
        (range(1, 6), [np.nan] * 100, 4),
        (range(1, 6), [6], 4),
        (range(1, 6), [6, 7, 0], 4),
        (range(1, 11), [0], 8),
        (np.linspace(0, 100, 1001), [150], 70),
    ],
)
def test_outlier_ratings_do_not_change_threshold(levels, outliers, threshold):
    frame = generate_ratings(130, 100).assign(
        rating=lambda rows: np.resize(levels, len(rows)).astype(float)
    )
    frame.loc[: len(outliers) - 1, "rating"] = outliers
    _, folds = build_folds(frame, KFold())
    assert len({fold.relevant for fold in folds}) == 1
    assert folds[0].relevant == pytest.approx(threshold, abs=0.2)


@pytest.mark.parametrize(("rated_only", "threshold"), [(False, "all"), (True, 8)])
def test_book_crossing_threshold_depends_on_rated_only(rated_only, threshold):
    frame = (
        generate_ratings().drop(columns="time").set_axis(["User-ID", "ISBN", "Book-Rating"], axis=1)
    )
    frame["Book-Rating"] = np.arange(len(frame)) % 11
    _, (fold,) = build_folds(frame, Holdout(), Filter(rated_only=rated_only))
    assert fold.relevant == threshold


@pytest.mark.parametrize("later_than", ["all training rows", "the user's training rows"])
def test_later_test_file_selects_temporal_validation(project, later_than):
    # Each day has its own bestsellers, so only a short window predicts the next rows.
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(10), 2000)
    frame = pd.DataFrame({"user": rng.integers(500, size=len(day)), "day": day})
    frame["item"] = np.minimum(day, 6) * 20 + rng.integers(20, size=len(day))
    frame["time"] = 1.6e9 + day * 86_400 + rng.integers(86_400, size=len(day))
    frame = frame.drop(columns="day").drop_duplicates(["user", "item"]).sort_values("time")
    latest = frame.groupby("user").tail(1) if "user" in later_than else frame.tail(800)
    latest.to_csv("test.csv", index=False)
    frame.drop(latest.index).to_csv("train.csv", index=False)
    models = [{"model": "native.recent", "search": {"share": [0.05]}}]
    results = project.run(dataset=None, split=GIVEN_SPLIT, models=models, tune={"trials": 1})
    assert results.trials["value"].item() > 0.6 * results.leaderboard["ndcg@10"].item()


def test_given_validation_file_is_used_for_tuning(project):
    write_csv(
        "train.csv",
        [(f"u{n}", f"i{m}") for n in range(12) for m in range(12 - n)],
        ("user", "item"),
    )
    write_csv(
        "valid.csv", [(f"v{n}", "i0" if n < 2 else "i11") for n in range(8)], ("user", "item")
    )
    write_csv("test.csv", [("u11", "i1")], ("user", "item"))
    models = [{"model": "native.popular"}, "native.rp3beta"]
    keys = {"dataset": None, "metrics": ["hit@1"], "tune": {"trials": 1}, "models": models}
    results = project.run(split=GIVEN_SPLIT | {"validation": "valid.csv"}, **keys)
    assert results.trials["value"].tolist() == [2 / 8]
    assert results.manifest.folds[0].train_rows == 78 + 8


@pytest.mark.slow
def test_top_k_tuning_does_not_change_rmse(project):
    keys = {"models": ["native.bias"], "tune": {"trials": 4}}
    combined = project.run(metrics=["ndcg@10", "rmse"], **keys)
    for metric in ("ndcg@10", "rmse"):
        single = project.run(metrics=[metric], **keys).leaderboard
        assert combined.leaderboard[metric].item() == single[metric].item()
    assert combined.fits.query("replicate == 0")["params"].nunique() == 2


@pytest.mark.slow
def test_zero_hits_give_no_winner(project):
    rows = [(f"u{n}", f"old{m}", f"2023-0{m + 1}-01") for n in range(8) for m in range(4)]
    rows += [(f"u{n}", f"new{n}", "2024-01-01") for n in range(8)]
    write_csv("ratings.csv", rows, ("user", "item", "date"))
    text = run_cli_experiment(project, split="temporal", models=["native.popular", "native.random"])
    assert "no winner" in text
    assert "has the best" not in text
    assert recarena.Results.read("results/trial").leaderboard["rank"].tolist() == [1, 1]
    assert "no winner" in project.run_cli("recommend", "results/trial", status=2).stderr


@pytest.mark.slow
def test_verdict_reports_unscored_test_rows(project):
    rows = [(u, i, f"2023-01-0{1 + i}") for u in range(10) for i in range(6) if i != u % 6]
    rows += [(u, i, "2023-03-05") for u in range(10) for i in (u % 6, (u + 1) % 6, (u + 2) % 6)]
    write_csv("ratings.csv", rows, ("user", "item", "date"))
    split = {"method": "temporal", "share": 30 / 80}
    text = run_cli_experiment(project, split=split, models=["native.popular", "native.random"])
    assert "66.7% of the test rows were not scored, because they repeat" in text
    report = (project.directory / "reports/trial/README.md").read_text()
    assert "2023-03-05" in report
    assert "| Users | Items | Interactions | Distinct pairs | Sparsity |" in report
    assert "| 10 | 6 | 80 | 60 | 0.00% |" in report
