"""Events, repeat purchases and rolling windows, against reference code in pandas."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import recarena
from recarena import InputError
from recarena.config.plan import load_plan
from recarena.experiment.prepare import prepare_experiment
from recarena.protocol.config import ProtocolConfig
from recarena.protocol.filters import Filter
from recarena.protocol.folds import build_validation_fold
from recarena.protocol.splitters import LeaveLast, Temporal
from recarena.report.sections.verdict import build_verdict
from recarena.report.write import write_report
from support import Project, build_folds, decode_pairs

START = pd.Timestamp("2024-01-01")
DAY = pd.Timedelta(days=1)
WINDOWS = {"method": "temporal", "windows": 3, "days": 7}
SHOP = {"path": "log.csv", "columns": {"value": "price"}}


def generate_log(seed=0, row_count=6000, user_count=60, item_count=50, day_count=70):
    """Generate events, 40% of which involve one of four preferred items per user."""
    rng = np.random.default_rng(seed)
    user = rng.integers(user_count, size=row_count)
    preferred_item = (user * 7 + rng.integers(4, size=row_count)) % item_count
    item = np.where(
        rng.random(row_count) < 0.4, preferred_item, rng.integers(item_count, size=row_count)
    )
    return pd.DataFrame(
        {
            "user": [f"u{n}" for n in user],
            "item": [f"i{n}" for n in item],
            "event": rng.choice(
                ["view", "Add to cart", "purchase"], row_count, p=[0.6, 0.15, 0.25]
            ),
            "quantity": rng.integers(1, 4, row_count),
            "price": 1 + item % 5 * 2.5,
            "time": START + pd.to_timedelta(rng.integers(day_count * 24, size=row_count), "h"),
        }
    )


@pytest.fixture
def shop(project):
    project.log = generate_log()
    project.log.to_csv("log.csv", index=False)
    return project


def compute_reference_metrics(purchases, lists, k):
    values = purchases.assign(value=purchases["price"] * purchases["quantity"])
    values = values.groupby(["user", "item"])["value"].sum().reset_index()
    hits = values.merge(lists[lists["rank"] <= k], on=["user", "item"])
    sizes = values.groupby("user").size()
    gain = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum().reindex(sizes.index)
    ideal = sizes.map(lambda n: (1 / np.log2(np.arange(min(n, k)) + 2)).sum())
    return {
        f"ndcg@{k}": (gain.fillna(0) / ideal).mean(),
        f"recall@{k}": (hits.groupby("user").size().reindex(sizes.index).fillna(0) / sizes).mean(),
        f"revenue@{k}": hits["value"].sum() / values["value"].sum(),
    }


@pytest.mark.parametrize("repeat_items", [True, False])
@pytest.mark.slow
def test_window_metrics_match_reference_implementation(shop, repeat_items):
    stock = [f"i{n}" for n in range(45)]
    shop.write_file("stock.txt", "\n".join(stock))
    keys = {"split": WINDOWS, "repeat_items": repeat_items, "candidates": {"items": "stock.txt"}}
    metrics = ["ndcg@5", "recall@5", "revenue@5"]
    results = shop.run(dataset=SHOP, models=["native.rp3beta"], metrics=metrics, **keys)
    shop.run_cli("export", results.folder, "--to", "out")
    purchases = shop.log[(shop.log["event"] == "purchase") & shop.log["item"].isin(stock)]
    for fold in range(3):
        start = START + (49 + 7 * fold) * DAY
        earlier_pairs = purchases[purchases["time"] < start].set_index(["user", "item"]).index
        test = purchases[purchases["time"].between(start, start + 7 * DAY, inclusive="left")]
        lists = pd.read_csv(f"out/fold-{fold}/native.rp3beta/recommendations.csv")
        assert lists["item"].isin(stock).all()
        assert lists.set_index(["user", "item"]).index.isin(earlier_pairs).any() == repeat_items
        if not repeat_items:
            test = test[~test.set_index(["user", "item"]).index.isin(earlier_pairs)]
        actual = results.metrics[results.metrics["fold"] == fold].set_index("metric")["value"]
        assert actual.to_dict() == pytest.approx(
            compute_reference_metrics(test, lists, 5), abs=1e-12
        )
    assert ({"repeat", "new"} <= set(results.slices["slice"])) == repeat_items


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(1, 4), st.sampled_from([1, 3.5, 7]), st.integers(1, 3))
@pytest.mark.slow
def test_windows_use_only_earlier_rows(seed, windows, days, min_user):
    frame = generate_log(seed, row_count=1500)
    split = Temporal(windows=windows, days=days)
    encoded, folds = build_folds(frame, split, Filter(min_user=min_user))
    end = (START + 70 * DAY).timestamp()
    length = days * 86_400
    for fold_index, fold in enumerate(folds):
        start = end - (windows - fold_index) * length
        validation = build_validation_fold(
            encoded, fold, ProtocolConfig(split, Filter(min_user=min_user))
        )
        for current_fold, test_start in ((fold, start), (validation, start - length)):
            data = current_fold.train_data()
            assert (
                max(data.times.max(), data.event_times.max())
                < test_start
                <= current_fold.test.times.min()
            )
            assert current_fold.test.times.max() < test_start + length
        if min_user == 1:
            assert (
                len(fold.unmerged_train()) == (frame["time"] < pd.Timestamp(start, unit="s")).sum()
            )


@pytest.mark.slow
def test_last_window_does_not_affect_tuning(shop):
    keys = {"dataset": "log.csv", "split": WINDOWS, "tune": {"trials": 3}}
    first = shop.run(models=["native.buy_again"], **keys)
    is_last_window = shop.log["time"] >= START + 63 * DAY
    shop.log.loc[is_last_window, "item"] = shop.log.loc[is_last_window, "item"].to_numpy()[::-1]
    shop.log.to_csv("log.csv", index=False)
    second = shop.run(models=["native.buy_again"], **keys)
    pd.testing.assert_frame_equal(*(r.trials.drop(columns="seconds") for r in (first, second)))
    assert first.leaderboard["ndcg@10"][0] != second.leaderboard["ndcg@10"][0]


@pytest.mark.parametrize("split", [Temporal(date=START + 5 * DAY), LeaveLast()])
def test_purchase_of_viewed_item_is_only_target(split):
    steps = [(0, "view", 0), (9, "purchase", 0), (10, "view", 0), (10, "view", 1)]
    rows = [
        (f"u{n}", f"i{(n + item_offset) % 20}", event, START + day * DAY)
        for n in range(200)
        for day, event, item_offset in steps
    ]
    frame = pd.DataFrame(rows, columns=["user", "item", "event", "time"])
    encoded, (fold,) = build_folds(frame, split)
    assert sorted(decode_pairs(encoded, fold.test)) == sorted(
        (f"u{n}", f"i{n % 20}") for n in range(200)
    )
    assert (fold.repeat_items, fold.unscored, fold.held_out_count) == (False, (), 200)
    assert (fold.stats.candidates == 20).all()


def resolve_defaults(shop, **keys):
    """Return the resolved `repeat_items` and `baseline` of an experiment on log.csv."""
    experiment_file = shop.write_experiment(dataset="log.csv", models=["native.popular"], **keys)
    experiment = prepare_experiment(load_plan(experiment_file)).experiment
    return experiment.repeat_items, experiment.baseline


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"split": "temporal"}, (True, "native.buy_again")),
        ({"split": "leave_last"}, (True, "native.buy_again")),
        ({"split": "temporal", "repeat_items": False}, (False, "native.recent")),
        ({"split": "holdout"}, (False, "native.popular")),
    ],
)
def test_repeat_defaults_depend_on_split(shop, keys, expected):
    assert resolve_defaults(shop, **keys) == expected


def test_repeat_items_defaults_to_false_without_repeats(shop):
    shop.log.drop_duplicates(["user", "item"]).to_csv("log.csv", index=False)
    assert resolve_defaults(shop, split="temporal") == (False, "native.recent")


def test_repeat_items_defaults_to_false_with_ratings(shop):
    rated_rows = shop.log.drop(columns="event").assign(rating=shop.log["quantity"])
    rated_rows.to_csv("log.csv", index=False)
    assert resolve_defaults(shop, split="temporal") == (False, "native.recent")


def test_repeat_items_with_random_split_raises(shop):
    with pytest.raises(InputError, match="tests no repeat"):
        resolve_defaults(shop, split="holdout", repeat_items=True)


@pytest.fixture(scope="module")
def window_results(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    models = ["native.rp3beta", "native.buy_again", "native.popular"]
    metrics = ["ndcg@10", "precision@10", "coverage@10"]
    keys = {"split": WINDOWS, "metrics": metrics, "baseline": "native.popular"}
    with chdir(project.directory):
        generate_log().to_csv("log.csv", index=False)
        return project.run(dataset="log.csv", models=models, **keys)


def test_models_receive_event_weights(window_results):
    leaderboard = window_results.leaderboard.set_index("model")
    assert '"weight": "log"' in leaderboard.at["native.rp3beta", "params"]


@pytest.mark.slow
def test_report_describes_event_log_protocol(window_results, tmp_path):
    page = write_report(window_results, tmp_path / "report").read_text()
    assert "These use no weights of events: native.buy_again." in page
    assert "2024-02-19 to 2024-02-25" in page


def test_verdict_summarises_windows(window_results):
    verdict = build_verdict(window_results)
    hits = (1000 * window_results.leaderboard.set_index("model")["precision@10"]).round()
    for phrase in (
        "It is the best in all 3 windows",
        "the best on 2024-02-19 to 2024-03-10 was native.buy_again: what the user buys most often",
        f"{hits.iloc[0]:.0f} hits for each 100 evaluated users",
        f"users, against {hits['native.popular']:.0f} for",
        "of the catalogue",
        "had before counts as a hit",
    ):
        assert phrase in verdict


def test_interval_includes_variance_between_windows(shop):
    test = shop.log[(shop.log["event"] == "purchase") & (shop.log["time"] >= START + 63 * DAY)]
    other_user_rows = shop.log[~shop.log["user"].isin(test["user"])].drop_duplicates("user")
    lists = pd.concat([test, other_user_rows])[["user", "item"]].assign(served_at=START)
    lists.to_csv("last-week.csv", index=False)
    models = [{"outputs": "last-week.csv"}, "native.popular"]
    results = shop.run(dataset="log.csv", split=WINDOWS, models=models, metrics=["ndcg@10"])
    by_window = results.metrics.pivot(index="fold", columns="model", values="value")
    (pair,) = results.comparisons.itertuples()
    error = stats.sem(by_window["last-week"] - by_window["native.popular"])
    assert (pair.high - pair.low) / 2 == pytest.approx(stats.t.ppf(0.975, 2) * error, rel=0.05)
    assert not pair.significant


def test_empty_window_error_names_date_range(shop):
    with pytest.raises(InputError, match="runs from 2024-01-01 to 2024-03-10"):
        shop.run(dataset="log.csv", split=WINDOWS | {"end": "2024-06-01"})


@pytest.fixture(scope="module")
def compare_run(tmp_path_factory):
    """The project and the CLI output of `compare` on an event log with item titles."""
    project = Project(tmp_path_factory.mktemp("project"))
    frame = generate_log(user_count=150, row_count=40_000, day_count=90)
    with chdir(project.directory):
        frame.assign(Description="The " + frame["item"]).to_csv("log.csv", index=False)
        process = project.run_cli("compare", "log.csv", "--models", "native.rp3beta", "--trials", 2)
    return project, process.stdout


@pytest.mark.slow
def test_compare_infers_protocol_for_event_log(compare_run):
    shop, output = compare_run
    assert "as is usual for these names. A hit is purchase." in " ".join(output.split())
    manifest = recarena.Results.read(shop.directory / "results/log").manifest
    assert manifest.experiment["split"] == {"method": "temporal", "windows": 4, "days": 7}
    assert (manifest.baseline, manifest.metrics[-1]) == ("native.buy_again", "revenue@10")


@pytest.mark.slow
def test_recommend_shows_titles_without_storing_them(compare_run, monkeypatch):
    shop, _ = compare_run
    monkeypatch.chdir(shop.directory)
    recommend_output = shop.run_cli("recommend", "results/log", "--show", 2, "-k", 3).stdout
    assert recommend_output.count("Recommended:") == 2
    assert recommend_output.count("(again)") == 6
    lists = pd.read_csv("recommendations.csv")
    assert (lists["title"] == "The " + lists["item"]).all()
    assert not any("The i" in file.read_text() for file in shop.directory.glob("results/log/*.*"))


def run_with_stock(shop):
    shop.write_file("stock.txt", "i1\ni2\ni3")
    keys = {"split": WINDOWS, "candidates": {"items": "stock.txt"}, "models": ["native.buy_again"]}
    shop.run(dataset={"path": "log.csv", "items": "items.csv"}, **keys)


@pytest.mark.slow
def test_recommend_rereads_candidates_file(shop):
    run_with_stock(shop)
    shop.write_file("stock.txt", "i1\ni4\ni70")  # i70 has no interactions
    assert "candidates" in shop.run_cli("export", "results/trial", "--to", "folds", status=2).stderr
    shop.run_cli("recommend", "results/trial")
    assert set(pd.read_csv("recommendations.csv")["item"]) == {"i1", "i4"}


@pytest.mark.slow
def test_saved_model_is_not_limited_to_candidates(shop):
    run_with_stock(shop)
    shop.run_cli("fit", "results/trial", "--to", "model")
    assert len(recarena.load_model("model").recommend("u1", 50)) == 50
